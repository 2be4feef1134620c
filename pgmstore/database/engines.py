"""Reading a database's URL, and configuring its driver.

Drivers run in autocommit, and `Database` says BEGIN itself. So one pool serves both transactions and
single statements, and SQLite's writers can take their lock at the start.
"""

import sqlite3
from pathlib import Path
from typing import Any, Final

from sqlalchemy import URL, Engine, QueuePool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from pgmstore.database.statements import sqlite_now
from pgmstore.errors import UnavailableError

SQLITE_BUSY_SECONDS: Final = 120
_OLDEST_SQLITE: Final = (3, 35)  # the first that has RETURNING

# Without these, a server that has vanished is waited for during many minutes. The URL may override them.
_POSTGRESQL_DEFAULTS: Final = {
    "application_name": "pgmstore",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_EXAMPLES: Final = "Write it like postgresql://user:password@host/database or sqlite:///path/to/file.db."


def parse_url(text: str) -> URL:
    """The URL, with our driver and an absolute path. No error quotes it, since it may hold a password."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise UnavailableError(f"The database URL is malformed. {_EXAMPLES}") from None
    backend = url.get_backend_name().lower()
    if backend == "sqlite":
        if url.host or url.username or url.database in (None, "", ":memory:"):
            raise UnavailableError(f"An SQLite URL must name a file, after three slashes. {_EXAMPLES}")
        return URL.create("sqlite", database=str(Path(str(url.database)).expanduser().absolute()))
    if backend not in ("postgresql", "postgres"):
        raise UnavailableError(f"pgmstore works on PostgreSQL and SQLite, not on {backend!r}. {_EXAMPLES}")
    if "@" in f"{url.host}{url.database}" or (url.password and "@" in "".join(url.query)):
        raise UnavailableError("The database URL has a stray '@'. In a password, write it as %40.")
    return url.set(drivername="postgresql+psycopg", query=_POSTGRESQL_DEFAULTS | dict(url.query))


def describe_url(url: URL) -> str:
    """Where the database is, without any password."""
    if url.drivername == "sqlite":
        return str(url.database)
    return URL.create("postgresql", url.username, None, url.host, url.port, url.database).render_as_string()


def driver_options(url: URL) -> dict[str, Any]:
    """What every connection is opened with, besides its URL."""
    if url.drivername == "sqlite":
        return {"isolation_level": None, "timeout": SQLITE_BUSY_SECONDS, "check_same_thread": False}
    return {"autocommit": True}


def make_engine(url: URL) -> Engine:
    """An engine that has not connected yet."""
    pool: dict[str, Any] = {"poolclass": QueuePool, "pool_size": 8, "pool_use_lifo": True}
    options = pool | {"connect_args": driver_options(url), "hide_parameters": True}
    if url.drivername != "sqlite":
        engine = create_engine(url, max_overflow=12, use_native_hstore=False, **options)
        event.listen(engine, "connect", _configure_postgresql)
        return engine
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise UnavailableError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and a store needs "
            f"{'.'.join(map(str, _OLDEST_SQLITE))} or later. Use another Python, or PostgreSQL."
        )
    engine = create_engine(url, max_overflow=-1, **options)
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_postgresql(connection: Any, record: object) -> None:
    """Keep the planner to the indexes.

    A plan is kept until the next ANALYZE, and by then a burst of jobs may have made an empty table large.
    A scan that was cheapest at first, even in a foreign key's check, would make the burst quadratic.
    """
    connection.execute("SET enable_seqscan = off; SET enable_bitmapscan = off; SET random_page_cost = 1; SET jit = off")


def _configure_sqlite(connection: sqlite3.Connection, record: object) -> None:
    connection.create_function("pgm_now", 1, sqlite_now)
    connection.execute("PRAGMA foreign_keys = ON")
