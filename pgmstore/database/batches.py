"""Many rows in one statement. They travel as one JSON parameter, which costs far less than a row each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, Final, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from pgmstore.database.connection import Database
from pgmstore.database.statements import JsonList, upsert

Item = TypeVar("Item")

_SLICE: Final = 2_000
_ALWAYS: Final = sa.true()  # SQLite needs a WHERE before ON CONFLICT
_BRIEF: Final = "SELECT set_config('idle_in_transaction_session_timeout', '10s', true)"
_NO_FLUSH: Final = "set_config('synchronous_commit', 'off', true)"


class _Given(sa.TableClause):
    inherit_cache = True

    def parameter(self, compiler: SQLCompiler) -> str:
        return compiler.process(sa.bindparam(self.name, type_=JsonList()))


@compiles(_Given, "postgresql")
def _given_on_postgresql(table: _Given, compiler: SQLCompiler, **options: Any) -> str:
    quote = compiler.preparer.quote
    columns = ", ".join(f"{quote(column.name)} {column.type.compile(compiler.dialect)}" for column in table.c)
    return f"json_to_recordset({table.parameter(compiler)}::json) AS {table.name}({columns})"


@compiles(_Given)
def _given_on_sqlite(table: _Given, compiler: SQLCompiler, **options: Any) -> str:
    quote = compiler.preparer.quote
    columns = ", ".join(f"json_extract(value, '$.{column.name}') AS {quote(column.name)}" for column in table.c)
    return f"(SELECT {columns} FROM json_each({table.parameter(compiler)})) AS {table.name}"


class _Unflushed(sa.ColumnElement[bool]):
    inherit_cache = True


@compiles(_Unflushed)
def _unflushed(element: _Unflushed, compiler: SQLCompiler, **options: Any) -> str:
    return f"(SELECT {_NO_FLUSH}) IS NOT NULL" if compiler.dialect.name == "postgresql" else "true"


UNFLUSHED: Final = _Unflushed()
"""A condition that holds, and lets PostgreSQL commit the statement without waiting for the disk.

A crash in the next moments may undo the commit, unless a later one, from any session, has waited.
"""


def given(like: sa.Table, *names: str) -> sa.TableClause:
    """A table with some of the columns of another. Its rows are the Structs in the parameter `given`."""
    return _Given("given", *(sa.column(name, like.c[name].type) for name in names))


class Lines:
    """As `given`, for text that has no line break, such as JSON.

    PostgreSQL gets each column as lines: unquoting JSON within JSON would take a third of its time.
    """

    def __init__(self, like: sa.Table, *names: str) -> None:
        self._like, self._names = like, names

    def table(self, dialect: str) -> sa.FromClause:
        if dialect == "sqlite":
            return given(self._like, *self._names)
        columns = (sa.func.string_to_array(sa.bindparam(f"{name}_lines", type_=sa.Text), "\n") for name in self._names)
        return sa.func.unnest(*columns).table_valued(*self._names).render_derived()

    def parameters(self, dialect: str, rows: Sequence[Any]) -> dict[str, Any]:
        if dialect == "sqlite":
            return {"given": rows}
        return {f"{name}_lines": "\n".join(map(attrgetter(name), rows)) for name in self._names}


def insert_given(table: sa.Table, rows: sa.FromClause, dialect: str = "", where: Any = _ALWAYS, **fixed: Any) -> Any:
    """An INSERT of those rows, with the `fixed` values in each. With a dialect it has `on_conflict_...`."""
    insert = upsert(dialect, table) if dialect else table.insert()
    select = sa.select(*rows.c, *fixed.values()).where(where)
    return insert.from_select([*rows.c.keys(), *fixed], select)


def parameters(table: sa.Table, *names: str) -> dict[str, Any]:
    """A parameter for each of these columns, named after it."""
    return {name: sa.bindparam(name, type_=table.c[name].type) for name in names}


def slices(items: Sequence[Item], size: int = _SLICE) -> Iterator[Sequence[Item]]:
    """Runs that are short enough for one statement."""
    return (items[start : start + size] for start in range(0, len(items), size))


@contextmanager
def brief_write(database: Database, flush: bool = True) -> Iterator[sa.Connection]:
    """A transaction that PostgreSQL ends if its process freezes, so that the rows it locked are freed.

    Without `flush` its commit does not wait for the disk. See `UNFLUSHED`.
    """
    with database.write() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql(_BRIEF if flush else f"{_BRIEF}, {_NO_FLUSH}")
        yield connection
