"""How kernels are compiled, and kept on disk so that only the first run after installing waits."""

import hashlib
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Words: TypeAlias = NDArray[np.uint64]

at = np.uintp
"""Marks an index as not negative, which spares Numba's test for counting from the end in an inner loop."""


def _cache_folder() -> Path:
    """Numba misses a change to a callee in another file, so the folder is named for all the sources."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root, "pgmstore", hashlib.sha256(sources).hexdigest()[:16])


_FOLDER = _cache_folder()
_CONFIGURING = threading.Lock()


def _compiler(**options: Any) -> Callable[[Function], Function]:
    return numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)  # type: ignore[no-any-return]


def kernel(function: Function) -> Function:
    """A compiled function that Python may call, and that may allocate. It releases the GIL, and is kept on disk."""
    compiled = _compiler()(function)
    with _CONFIGURING:  # the folder is a global setting, which is read once, here
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_FOLDER)
        with suppress(RuntimeError):  # nowhere to write: compile in every process
            compiled.enable_caching()  # type: ignore[attr-defined]
        numba.config.CACHE_DIR = usual
    return compiled


inner = _compiler(no_cpython_wrapper=True, _nrt=False)
"""A compiled function that allocates nothing, and so need not count references to its arrays.

Only compiled code may call it, and it must not return an array: the caller would free that twice.
"""

inner_sum = _compiler(no_cpython_wrapper=True, _nrt=False, fastmath={"reassoc", "contract", "nsz", "nnan"})
"""The same, and free to add and compare in any order, which lets it use vector instructions."""

view = _compiler(inline="always")
"""A function that returns part of an array. It is written into its callers, as `inner` ones cannot return that."""


@inner
def lowest_bit(bits: np.uint64) -> int:
    """The position of the lowest bit that is set."""
    return np.int64(trailing_zeros(bits))  # type: ignore[return-value]


def compiled_for(function: Function, *examples: Any) -> Function:
    """A kernel for arguments of exactly these types. It does not check them, which saves a small query 4 µs."""
    return function.compile(tuple(map(numba.typeof, examples)))  # type: ignore[attr-defined,no-any-return]


class _Notice(event.Listener):  # type: ignore[misc]
    """Says, once, why the first query waits."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.said = True
            logging.getLogger("pgmstore").warning("Compiling the numeric kernels. This happens once after installing.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
