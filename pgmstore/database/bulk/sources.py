"""Reading cases from another database: one statement, in a transaction that cannot write."""

import marshal
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
from sqlalchemy import URL

from pgmstore.database.engines import parse_url
from pgmstore.errors import InvalidQueryError, NotFoundError, TooExpensiveError, UnavailableError, suggest
from pgmstore.inference.budget import Budget
from pgmstore.settings import source_key, source_urls
from pgmstore.tables.reading import checked_columns
from pgmstore.tables.stream import Stream

_CELLS_PER_FETCH: Final = 2**18

# Any other type is read as the text that PostgreSQL prints for it, which loses nothing.
_POSTGRESQL_TYPES: Final = {
    "bool": pa.bool_(),
    "int2": pa.int64(),
    "int4": pa.int64(),
    "int8": pa.int64(),
    "float4": pa.float64(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_SQLITE_READING: Final = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


@contextmanager
def select(source: str, text: str, budget: Budget, only_columns: bool = False) -> Iterator[Stream]:
    """The rows of a SELECT on a source. Stopping the budget interrupts it."""
    urls, key = source_urls(), source_key(source)
    if key not in urls:
        raise NotFoundError(
            f"There is no source {source!r}: set PGMSTORE_SOURCE_{key.upper()} to its URL wherever jobs run. "
            + (suggest(key, urls) if urls else "")
        )
    url = parse_url(urls[key])
    read = _read_sqlite if url.drivername == "sqlite" else _read_postgresql
    with ExitStack() as stack:
        with _explaining(source, budget):
            stream = checked_columns(read(url, text.strip().rstrip(";"), budget, stack, only_columns))

        def batches() -> Iterator[pa.RecordBatch]:
            with _explaining(source, budget):
                yield from stream.batches

        yield stream._replace(batches=batches())


def _read_postgresql(url: URL, text: str, budget: Budget, stack: ExitStack, only_columns: bool) -> Stream:
    """Declaring a cursor takes one prepared query, and nothing that writes, and reads no row yet."""
    import psycopg
    from psycopg.types.string import TextLoader

    arguments: dict[str, Any] = {**url.translate_connect_args(username="user", database="dbname"), **url.query}
    connection = stack.enter_context(closing(psycopg.connect(**arguments)))
    connection.read_only = True
    stack.enter_context(_interrupting(connection.cancel_safe, budget))
    milliseconds = min(int(budget.seconds * 1000) + 1, 2**31 - 1)
    connection.execute("SELECT set_config('statement_timeout', %s, true)", [str(milliseconds)])
    cursor = connection.cursor("cases")
    stack.callback(_close_cursor, cursor)
    cursor.execute(text.encode())
    native = {psycopg.postgres.types[name].oid: kind for name, kind in _POSTGRESQL_TYPES.items()}
    columns = cursor.description or []
    for oid in {column.type_code for column in columns} - native.keys():
        cursor.adapters.register_loader(oid, TextLoader)
    schema = pa.schema((column.name, native.get(column.type_code, pa.string())) for column in columns)
    return Stream(schema, (pa.record_batch(block, schema=schema) for block in _blocks(cursor)))


def _close_cursor(cursor: Any) -> None:
    with suppress(Exception):  # the connection may be what failed
        cursor.close()


def _read_sqlite(url: URL, text: str, budget: Budget, stack: ExitStack, only_columns: bool) -> Stream:
    """A column of SQLite has no type of its own, so the rows wait in a file until all have been seen."""
    connection = sqlite3.connect(f"{Path(str(url.database)).as_uri()}?mode=ro", uri=True, timeout=60)
    stack.enter_context(closing(connection))
    connection.set_authorizer(
        lambda action, *_: sqlite3.SQLITE_OK if action in _SQLITE_READING else sqlite3.SQLITE_DENY
    )
    stack.enter_context(_interrupting(connection.interrupt, budget))
    cursor = connection.execute(text)
    names = [column[0] for column in cursor.description or ()]
    seen: list[set[type]] = [set() for _ in names]
    waiting, sizes = stack.enter_context(tempfile.TemporaryFile()), []  # noqa: SIM115
    for block in () if only_columns else _blocks(cursor):
        for types, cells in zip(seen, block, strict=True):
            types.update(map(type, cells))
        sizes.append(waiting.write(marshal.dumps(block)))
    waiting.seek(0)
    kinds = [types - {type(None)} for types in seen]
    arrow = {int: pa.int64(), float: pa.float64(), bytes: pa.binary()}
    schema = pa.schema(
        (name, arrow.get(*types, pa.string()) if len(types) == 1 else pa.string())  # type: ignore[call-overload]
        for name, types in zip(names, kinds, strict=True)
    )

    def batches() -> Iterator[pa.RecordBatch]:
        for size in sizes:
            block = zip(marshal.loads(waiting.read(size)), kinds, strict=True)
            columns = [cells if len(types) < 2 else _as_text(cells) for cells, types in block]
            yield pa.record_batch(columns, schema=schema)

    return Stream(schema, batches())


def _as_text(cells: Sequence[object]) -> list[str | None]:
    return [None if cell is None else str(cell) for cell in cells]


def _blocks(cursor: Any) -> Iterator[list[tuple[Any, ...]]]:
    """The rows, some thousands at a time, as columns."""
    size = 1 + _CELLS_PER_FETCH // max(len(cursor.description or ()), 1)
    while rows := cursor.fetchmany(size):
        yield list(zip(*rows, strict=True))


@contextmanager
def _interrupting(interrupt: Callable[[], None], budget: Budget) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            if budget.stopped_by is not None:
                with suppress(Exception):  # then the statement's own timeout ends it
                    interrupt()

    thread = threading.Thread(target=watch, name="pgmstore-source", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def _explaining(source: str, budget: Budget) -> Iterator[None]:
    """Tell a source that is down, which is worth trying again, from a SELECT that is wrong."""
    import psycopg

    try:
        yield
    except (psycopg.Error, sqlite3.Error, pa.ArrowException) as error:
        budget.check()
        cause = str(error).partition("\n")[0].rpartition("failed: ")[2].strip(" .")
        if getattr(error, "sqlstate", None) == "57014":
            raise TooExpensiveError(f"The SELECT on {source!r} ran out of time: {cause}.") from None
        is_down = getattr(error, "sqlite_errorname", None) in ("SQLITE_CANTOPEN", "SQLITE_BUSY")
        if is_down or isinstance(error, psycopg.OperationalError):
            raise UnavailableError(f"Cannot read the source {source!r}: {cause}.") from None
        raise InvalidQueryError(f"The SELECT on {source!r} failed: {cause}.") from None
