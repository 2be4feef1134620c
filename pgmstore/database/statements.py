"""Pieces of SQL that the two databases spell differently, and statements that are compiled only once."""

import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Any, Final, NamedTuple, Protocol

import msgspec
from sqlalchemy import ColumnElement, Connection, Dialect, Float, Table, Text, TypeDecorator, bindparam, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.pool import PoolProxiedConnection
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from pgmstore.database.schema import UtcTime
from pgmstore.errors import InvalidQueryError
from pgmstore.model.variables import UNSTORABLE
from pgmstore.settings import default_author

MAX_AUTHOR: Final = 200

# A cursor knows its statement's types the second time. It also holds its last values, so only a brief one is kept.
_BRIEF_SECONDS: Final = 0.002


class _Now(FunctionElement[datetime]):
    type = UtcTime()
    inherit_cache = True


@compiles(_Now, "postgresql")
def _now_on_postgresql(element: _Now, compiler: SQLCompiler, **options: Any) -> str:
    return f"(clock_timestamp() + make_interval(secs => {compiler.process(element.clauses, **options)}))"


@compiles(_Now)
def _now_on_sqlite(element: _Now, compiler: SQLCompiler, **options: Any) -> str:
    return f"pgm_now({compiler.process(element.clauses, **options)})"


def now(seconds: float | ColumnElement[Any] = 0.0) -> ColumnElement[datetime]:
    """The database's clock, plus some seconds. It keeps running during a transaction."""
    return _Now(seconds)


def sqlite_now(seconds: float) -> str:
    """The SQL function `pgm_now`. SQLite's own clock counts only milliseconds."""
    return (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%d %H:%M:%S.%f")


class JsonList(TypeDecorator[Iterable[Any]]):
    """Any number of values as one parameter."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Iterable[Any] | None, dialect: Dialect) -> str:
        return msgspec.json.encode(list(value or ())).decode()


class _Among(FunctionElement[bool]):
    inherit_cache = True


@compiles(_Among, "postgresql")
def _among_on_postgresql(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    item_type = next(iter(element.clauses)).type.compile(compiler.dialect)
    return f"({column} = ANY(ARRAY(SELECT json_array_elements_text({values}::json)::{item_type})))"


@compiles(_Among)
def _among_on_sqlite(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({column} IN (SELECT value FROM json_each({values})))"


def among(column: ColumnElement[Any], values: Iterable[int] | Iterable[str] | str) -> ColumnElement[bool]:
    """`column IN values` with one parameter, however many they are. A string names that parameter."""
    if isinstance(values, str):
        return _Among(column, bindparam(values, type_=JsonList()))
    return _Among(column, bindparam(None, list(values), type_=JsonList()))


class _JsonArray(FunctionElement[str]):
    type = Text()
    inherit_cache = True


@compiles(_JsonArray, "postgresql")
def _json_array_on_postgresql(element: _JsonArray, compiler: SQLCompiler, **options: Any) -> str:
    return f"array_to_json(ARRAY{compiler.process(element.clauses, **options)})::text"


@compiles(_JsonArray)
def _json_array_on_sqlite(element: _JsonArray, compiler: SQLCompiler, **options: Any) -> str:
    return f"(SELECT json_group_array(item) FROM {compiler.process(element.clauses, **options)})"


def json_array(column: ColumnElement[Any], where: ColumnElement[bool], order: ColumnElement[Any]) -> ColumnElement[str]:
    """A column of other rows as one JSON array, which is read much faster than the rows themselves."""
    return _JsonArray(select(column.label("item")).where(where).order_by(order).scalar_subquery())


def upsert(dialect: str, table: Table) -> Any:
    """An INSERT that has the `on_conflict_...` methods."""
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table)


def insert_new(connection: Connection, table: Table) -> Any:
    """An INSERT that skips rows whose key is taken."""
    return upsert(connection.dialect.name, table).on_conflict_do_nothing()


def insert_rows(connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """Insert any number of rows, each with a value for every column in order."""
    if rows:
        names = table.c.keys()
        connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])


def checked_text(text: object, what: str, limit: int) -> str:
    """Refuse text that either database would refuse, so that both hold the same."""
    if not isinstance(text, str):
        raise InvalidQueryError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text) > limit:
        raise InvalidQueryError(f"The {what} has {len(text):,} characters, and the limit is {limit:,}.")
    if UNSTORABLE.search(text):
        raise InvalidQueryError(f"The {what} must be Unicode text without NUL characters.")
    return text


def checked_author(author: str | None) -> str:
    """Who to put on record: the author that a call names, or else the default one."""
    return checked_text(author or default_author(), "author", MAX_AUTHOR)


class _Compiled(NamedTuple):
    sql: str
    order: list[str] | None  # of the parameters, for a driver that takes them by position
    constants: dict[str, Any]
    encoders: dict[str, Callable[[Any], Any]]
    decoders: list[tuple[int, Callable[[Any], Any]]]  # with the position of their column


class Prepared:
    """A statement for `Database.fetch` or `execute`, whose values are named by `bindparam`.

    It runs on the bare driver, since SQLAlchemy's own work would take longer than the query.
    """

    def __init__(self, statement: Any) -> None:
        self.statement = statement
        self._compiled: dict[str, _Compiled] = {}
        self._returns_rows = False

    def run(self, connection: PoolProxiedConnection, dialect: Dialect, parameters: dict[str, Any]) -> list[Any]:
        """The rows, as tuples."""
        sql, order, constants, encoders, decoders = self._compiled.get(dialect.name) or self._compile(dialect)
        values = constants | parameters
        for name, encode in encoders.items():
            values[name] = encode(values[name])
        cursor: Any = connection.info.pop(self, None) or connection.cursor()
        start = time.perf_counter()
        cursor.execute(sql, values if order is None else [values[name] for name in order])
        rows = cursor.fetchall() if self._returns_rows else []
        if time.perf_counter() - start < _BRIEF_SECONDS:
            connection.info[self] = cursor
        if not decoders:
            return rows
        rows = [list(row) for row in rows]
        for position, decode in decoders:
            for row in rows:
                row[position] = decode(row[position])
        return list(map(tuple, rows))

    def _compile(self, dialect: Dialect) -> _Compiled:
        compiled = self.statement.compile(dialect=dialect)
        self._returns_rows = len(self.statement.exported_columns) > 0
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        encoders = {name: bind.type.dialect_impl(dialect).bind_processor(dialect) for name, bind in binds.items()}
        decoders = [
            None
            if isinstance(column.type, Float)
            else column.type.dialect_impl(dialect).result_processor(dialect, None)
            for column in self.statement.exported_columns
        ]
        self._compiled[dialect.name] = _Compiled(
            compiled.string,
            compiled.positiontup,
            {name: bind.effective_value for name, bind in binds.items() if not bind.required},
            {name: encode for name, encode in encoders.items() if encode},
            [(position, decode) for position, decode in enumerate(decoders) if decode],
        )
        return self._compiled[dialect.name]


class Reader(Protocol):
    """A `Database`, or a transaction through `Within`."""

    def fetch(self, statement: Prepared, /, **parameters: Any) -> Sequence[Any]: ...


class Within(NamedTuple):
    """Reads that are part of a transaction."""

    connection: Connection

    def fetch(self, statement: Prepared, /, **parameters: Any) -> Sequence[Any]:
        return self.connection.execute(statement.statement, parameters).all()
