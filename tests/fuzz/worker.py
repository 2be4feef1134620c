"""One fuzzing process: `python -m tests.fuzz.worker PARSER [libFuzzer's arguments]`."""

import sys
import warnings
from functools import partial
from importlib import import_module

import atheris

if __name__ == "__main__":
    name = sys.argv.pop(1)
    with atheris.instrument_imports(include=["pgmstore"]):
        from tests.fuzz.targets import check

        import_module(f"pgmstore.formats.{name}")
    warnings.simplefilter("error")
    atheris.Setup(sys.argv, partial(check, name))
    atheris.Fuzz()
