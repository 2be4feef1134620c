"""Telling waiters in other processes that tasks have ended. SQLite cannot, so there they only poll."""

from collections.abc import Sequence
from typing import Final

import sqlalchemy as sa

from pgmstore.database.connection import Database
from pgmstore.errors import UnavailableError

_CHANNEL: Final = "pgm_tasks"
_NOTIFY: Final = sa.select(sa.func.pg_notify(_CHANNEL, sa.bindparam("ids", type_=sa.Text)))


def notify(connection: sa.Connection, ids: Sequence[int]) -> None:
    """It is sent at commit. A notice holds 8,000 bytes, which is 400 ids at their longest."""
    if connection.dialect.name == "postgresql":
        connection.execute(_NOTIFY, {"ids": " ".join(map(str, ids))})


class Listener:
    """A PostgreSQL connection that becomes readable when a task has ended."""

    def __init__(self, database: Database) -> None:
        import psycopg

        self._driver_error = psycopg.Error
        self._connection = database.connect()
        try:
            self._socket: int = self._connection.fileno()
            self._connection.execute(f"LISTEN {_CHANNEL}")
        except psycopg.Error as error:
            self.close()
            raise UnavailableError(f"Cannot listen to the database {database.location}.") from error

    def fileno(self) -> int:
        return self._socket

    def read(self) -> list[int]:
        """The ids that have arrived."""
        connection, ids = self._connection.pgconn, list[int]()
        try:
            connection.consume_input()
        except self._driver_error as error:
            raise UnavailableError("The database has closed the connection.") from error
        while notice := connection.notifies():
            ids += map(int, notice.extra.split())
        return ids

    def close(self) -> None:
        self._connection.close()
