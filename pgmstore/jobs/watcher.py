"""One thread that follows every job that anyone in this process is waiting for.

PostgreSQL tells it which tasks have ended, and a slow poll stands behind that. SQLite it polls briskly.
"""

import itertools
import logging
import selectors
import socket
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Final

from pgmstore.database.connection import Database
from pgmstore.database.job_records import Ending, missing_jobs, read_endings
from pgmstore.database.notifications import Listener
from pgmstore.database.workers import is_any_alive
from pgmstore.errors import UnavailableError
from pgmstore.jobs.crew import Crew
from pgmstore.jobs.keys import NoSuchJobError

NO_WORKER: Final = "No worker is running: start one with `pgmstore worker`."

_SLOW_POLL: Final = 1.0
_BRISK_POLL: Final = 0.02
_WARN_AFTER: Final = 2.0
_IDLE_LIFE: Final = 30.0
_MOST_TO_HELP_WITH: Final = 1_000

log: Final = logging.getLogger("pgmstore")


class Wait(Future[None]):
    """Done when all of its jobs have ended. Cancel it to stop waiting."""

    def __init__(self, tasks: dict[str, int]) -> None:
        super().__init__()
        self.tasks = tasks  # by job
        self.endings: dict[str, Ending] = {}
        self.since = time.monotonic()


class Watcher:
    """With a `crew` there is no broker, and the crew runs the jobs that are waited for."""

    def __init__(self, database: Database, crew: Crew | None) -> None:
        self._database = database
        self._crew = crew
        self._lock = threading.Lock()
        self._waits: dict[int, set[tuple[str, Wait]]] = {}  # by task, with the job
        self._suspects: set[int] = set()  # the tasks that may have ended
        self._bell: socket.socket | None = None  # while the thread lives
        self._is_closed = False
        self._has_warned = False

    def watch(self, tasks: dict[str, int]) -> Wait:
        """Start following some jobs, given with their tasks."""
        wait = Wait(tasks)
        with self._lock:
            if self._is_closed:
                raise UnavailableError("The store was closed.")
            for job, task in tasks.items():
                self._waits.setdefault(task, set()).add((job, wait))
            if self._bell is None:
                self._bell, ear = socket.socketpair()
                self._bell.setblocking(False)
                threading.Thread(target=self._run, args=[ear], name="pgmstore-watcher", daemon=True).start()
        wait.add_done_callback(lambda _: self._forget(wait, tasks.keys() - wait.endings.keys()))
        self.look_at(tasks.values())
        return wait

    def look_at(self, tasks: Iterable[int]) -> None:
        """Have the thread see whether the jobs of these tasks have ended."""
        with self._lock:
            if self._bell:
                self._suspects.update(tasks)
                with suppress(BlockingIOError):
                    self._bell.send(b"!")

    def explain_delay(self) -> str:
        """A sentence for a caller whose time is up."""
        try:
            if self._crew is None and not is_any_alive(self._database):
                return NO_WORKER
        except UnavailableError as error:
            return str(error)
        return "Waiting again is safe, and `cancel` stops the work."

    def close(self) -> None:
        self._is_closed = True
        self._fail_all(UnavailableError("The store was closed while this call was waiting."))
        self.look_at([])

    def _forget(self, wait: Wait, jobs: Iterable[str]) -> None:
        with self._lock:
            for job in jobs:
                waits = self._waits.get(wait.tasks[job], set())
                waits.discard((job, wait))
                if not waits:
                    self._waits.pop(wait.tasks[job], None)

    def _watched(self, tasks: Iterable[int] | None = None) -> list[tuple[str, Wait]]:
        with self._lock:
            return [
                pair
                for task in (self._waits if tasks is None else tasks)
                for pair in self._waits.get(task, ())
            ]

    def _fail_all(self, error: Exception) -> None:
        for wait in {wait for _, wait in self._watched()}:
            with suppress(InvalidStateError):
                wait.set_exception(error)

    def _run(self, ear: socket.socket) -> None:
        listener: Listener | None = None
        is_sqlite, last_needed = self._database.is_sqlite, time.monotonic()
        next_poll = next_round = 0.0
        with ear, selectors.DefaultSelector() as selector:
            selector.register(ear, selectors.EVENT_READ)
            while self._is_needed(last_needed):
                try:
                    patience = next_poll - time.monotonic() if self._waits else _SLOW_POLL
                    ready = [key.fileobj for key, _ in selector.select(patience)]
                    if ear in ready:
                        ear.recv(65536)
                    with self._lock:
                        suspects, self._suspects = self._suspects, set()
                    if listener and listener in ready:
                        suspects.update(listener.read())
                    if not self._waits:
                        continue
                    start = last_needed = time.monotonic()
                    if self._crew:
                        self._crew.help_with(self._oldest_tasks)
                    if start < next_poll:
                        self._settle(self._watched(suspects))
                        continue
                    next_poll = start + _SLOW_POLL
                    if not (listener or is_sqlite):
                        listener = Listener(self._database)
                        selector.register(listener, selectors.EVENT_READ)
                    polled = time.monotonic()
                    self._settle(self._watched())
                    spent = time.monotonic() - polled
                    next_poll = start + max(_BRISK_POLL if is_sqlite else _SLOW_POLL, 10 * spent)
                    if start > next_round:
                        next_round = start + _SLOW_POLL
                        self._make_round()
                except UnavailableError:  # the next poll finds whatever is missed until then
                    if listener:
                        selector.unregister(listener)
                        listener.close()
                    listener, next_poll = None, time.monotonic() + _SLOW_POLL / 4
                except Exception as error:
                    self._fail_all(error)
        if listener:
            listener.close()

    def _is_needed(self, last_needed: float) -> bool:
        with self._lock:
            if (
                self._bell
                and not self._waits
                and (self._is_closed or time.monotonic() > last_needed + _IDLE_LIFE)
            ):
                self._bell.close()
                self._bell = None
            return self._bell is not None

    def _oldest_tasks(self) -> list[int]:
        with self._lock:
            return list(itertools.islice(self._waits, _MOST_TO_HELP_WITH))

    def _settle(self, watched: list[tuple[str, Wait]]) -> None:
        endings = read_endings(self._database, [job for job, _ in watched])
        ended: dict[Wait, dict[str, Ending]] = {}
        for job, wait in watched:
            if job in endings:
                ended.setdefault(wait, {})[job] = endings[job]
        for wait, new in ended.items():
            self._forget(wait, new)
            wait.endings.update(new)
            if len(wait.endings) == len(wait.tasks):
                with suppress(InvalidStateError):
                    wait.set_result(None)

    def _make_round(self) -> None:
        """Look for the reasons why a wait might never end."""
        if self._crew:
            self._crew.sweep()
        long_ago = time.monotonic() - _WARN_AFTER
        slow = {wait: job for job, wait in self._watched() if wait.since < long_ago}
        if not slow:
            return
        missing = missing_jobs(self._database, list(slow.values()))
        for wait, job in slow.items():
            if job in missing:
                with suppress(InvalidStateError):
                    wait.set_exception(NoSuchJobError(job))
        is_stalled = self._crew is None and not is_any_alive(self._database)
        if is_stalled and not self._has_warned:
            log.warning("Still waiting. %s", NO_WORKER)
        self._has_warned = is_stalled
