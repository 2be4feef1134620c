"""What the requests to one server share, and what a handler is told of its own."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Final, TypeVar

from fastapi import Request

from pgmstore.database.tokens import Holder, Role
from pgmstore.jobs.job import Job
from pgmstore.store import Store
from pgmstore.web.limits import Limits, QueueQuota
from pgmstore.web.metrics import Metrics
from pgmstore.web.problems import Refusal
from pgmstore.web.threads import Threads

Value = TypeVar("Value")

# Together they stay within the Store's pool of connections.
_QUICK_THREADS: Final = 8
_SLOW_THREADS: Final = 4


class Service:
    """The Store blocks, so it is called in threads. Slow work has its own, and cannot hold up the rest."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self.store = store
        self.limits = limits
        self.quota = QueueQuota(limits.queued, store.queued_jobs)
        self.metrics = Metrics(store)
        self._quick = Threads(_QUICK_THREADS, "pgmstore-web")
        self._slow = Threads(_SLOW_THREADS, "pgmstore-web-slow")
        self._waits: set[asyncio.Timeout] = set()
        self._is_stopping = False

    def in_thread(self, work: Callable[..., Value], *values: Any, slow: bool = False) -> "asyncio.Future[Value]":
        return (self._slow if slow else self._quick).run(work, *values)

    async def wait_for(self, jobs: Iterable[Job[Any]], seconds: float) -> None:
        """Return when the jobs have ended or the time is up. This holds no thread and no connection."""
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._is_stopping else seconds) as wait:
                self._waits.add(wait)
                try:
                    for job in jobs:
                        await job.finished()
                finally:
                    self._waits.discard(wait)

    def end_waits(self) -> None:
        """Have every waiting request answered with its jobs as they stand, so that the server can stop."""
        self._is_stopping = True
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)


@dataclass(slots=True)
class Call:
    """One request."""

    service: Service
    request: Request
    holder: Holder | None = None
    fields: dict[str, str] = field(default_factory=dict)
    """Of a page's link or form."""

    @property
    def store(self) -> Store:
        return self.service.store

    @property
    def author(self) -> str:
        assert self.holder
        return self.holder.name

    def may(self, role: Role) -> bool:
        return self.holder is not None and self.holder.may(role)

    def require(self, role: Role, what: str = "This") -> None:
        assert self.holder
        if not self.holder.may(role):
            name, has = self.holder
            raise Refusal(403, f"{what} needs the role {role!r}, and the token {name!r} has {has!r}.")
