"""Keeping a pool of connections sound when the process forks, as Gunicorn and multiprocessing do.

A child must not use its parent's PostgreSQL sockets, so it forgets them. For SQLite that is not enough:
a child that inherits an open file believes that it holds locks which only the parent holds, and its
commits can be lost. So a fork waits for SQLite's connections to come back, and closes them first.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Final, TypeVar

from sqlalchemy import Engine

Checkout = TypeVar("Checkout")

_WAIT_SECONDS: Final = 10  # bounded, because the thread that forks may itself hold a connection

_engines: Final[weakref.WeakSet[Engine]] = weakref.WeakSet()
_gate: Final = threading.RLock()  # held during a fork


def guard(engine: Engine) -> None:
    """Look after this engine at every later fork."""
    with _gate:
        _engines.add(engine)


def between_forks(checkout: Callable[[], Checkout]) -> Checkout:
    """Take an SQLite connection from its pool, at a moment when no fork is under way."""
    with _gate:
        return checkout()


def _before_fork() -> None:
    _gate.acquire()
    deadline = time.monotonic() + _WAIT_SECONDS
    for engine in list(_engines):
        if engine.dialect.name == "sqlite":
            while engine.pool.checkedout() and time.monotonic() < deadline:  # type: ignore[attr-defined]
                time.sleep(0.001)
            engine.dispose()


def _in_child() -> None:
    _gate.release()
    for engine in list(_engines):
        engine.dispose(close=False)


os.register_at_fork(before=_before_fork, after_in_parent=_gate.release, after_in_child=_in_child)
