"""One pool of connections for each database, shared by the Stores of a process that are open on it.

So a Store may live for just one request: it opens no connection and compiles no statement of its own.
"""

import os
import weakref
from contextlib import suppress
from functools import lru_cache

from sqlalchemy import URL

from pgmstore.database import forks
from pgmstore.database.engines import make_engine


class Pool:
    def __init__(self, url: URL) -> None:
        self.engine = make_engine(url)
        self._users: set[int] = set()
        self._file: tuple[int, int] | None = None
        forks.guard(self.engine)

    def join(self, user: object) -> "weakref.finalize[[int], object]":
        """Returns what to call on leaving, which also happens when the user is collected."""
        self._users.add(id(user))
        if self.engine.dialect.name == "sqlite":
            self._drop_connections_to_another_file()
        return weakref.finalize(user, self._leave, id(user))

    def _leave(self, user: int) -> None:
        self._users.discard(user)
        if not self._users:
            self.engine.dispose()

    def _drop_connections_to_another_file(self) -> None:
        """An open connection would go on using a file that has been deleted or replaced."""
        file = None
        with suppress(OSError):
            status = os.stat(str(self.engine.url.database))  # noqa: PTH116
            file = status.st_dev, status.st_ino
        if file is None or file != self._file:
            self._file = file
            self.engine.dispose()


@lru_cache(maxsize=32)
def shared_pool(url: URL) -> Pool:
    return Pool(url)
