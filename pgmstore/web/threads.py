"""Threads that do blocking work for the event loop.

`run_in_executor` would do, but its two chained futures cost more than a cached answer's own Python does.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

Value = TypeVar("Value")


class Threads:
    """They live as long as the process, and do not keep it from ending."""

    def __init__(self, count: int, name: str) -> None:
        self._queue: SimpleQueue[tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]] = SimpleQueue()
        for _ in range(count):
            threading.Thread(target=self._serve, name=name, daemon=True).start()

    def run(self, work: Callable[..., Value], *values: Any) -> "asyncio.Future[Value]":
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._queue.put((future, work, values))
        return future

    def _serve(self) -> None:
        while True:
            _do(*self._queue.get())


def _do(future: "asyncio.Future[Any]", work: Callable[..., Any], values: tuple[Any, ...]) -> None:
    if future.cancelled():
        return
    try:
        settle, outcome = future.set_result, work(*values)
    except BaseException as error:
        settle, outcome = future.set_exception, error
    with suppress(RuntimeError):  # the loop has closed
        future.get_loop().call_soon_threadsafe(lambda: future.cancelled() or settle(outcome))
