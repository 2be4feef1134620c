"""The cache: results as JSON text, by key."""

from collections.abc import Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Final

import msgspec
import sqlalchemy as sa

from pgmstore.database.batches import given, insert_given, slices
from pgmstore.database.connection import Database
from pgmstore.database.jobs.tables import results
from pgmstore.database.statements import Prepared, among, now

_ONE: Final = Prepared(sa.select(results.c.value).where(results.c.key == sa.bindparam("key")))
_MANY: Final = Prepared(sa.select(results.c.key, results.c.value).where(among(results.c.key, "keys")))
_KEYS: Final = Prepared(sa.select(results.c.key).where(among(results.c.key, "keys")))


class NewResult(msgspec.Struct, frozen=True, gc=False):
    key: str
    kind: str
    value: str
    """JSON, on one line."""


_FIELDS: Final = NewResult.__struct_fields__


def read_result(database: Database, key: str) -> str | None:
    rows = database.fetch(_ONE, key=key)
    return rows[0][0] if rows else None


def read_results(database: Database, keys: Sequence[str]) -> dict[str, str]:
    """The results that there are for these keys."""
    if len(keys) == 1:
        value = read_result(database, keys[0])
        return {} if value is None else {keys[0]: value}
    return {key: value for some in slices(keys) for key, value in database.fetch(_MANY, keys=some)}


def cached_keys(database: Database, keys: Sequence[str]) -> set[str]:
    """Those of the keys that have a result."""
    return {key for some in slices(keys) for (key,) in database.fetch(_KEYS, keys=some)}


def write_results(connection: sa.Connection, new: Sequence[NewResult]) -> None:
    dialect = connection.dialect.name
    connection.execute(_insert(dialect), result_parameters(dialect, new))


def insert_results(dialect: str, keys: sa.Select[Any] | None = None) -> Any:
    """The INSERT of the results in `result_parameters`, or of those that have one of `keys`.

    A key keeps the value that it has, since jobs on record were given that one. Its age starts again.
    """
    rows: Any = given(results, *_FIELDS)
    if dialect == "postgresql":
        lines = (sa.bindparam(f"{name}_lines", type_=sa.Text) for name in _FIELDS)
        columns = (sa.func.string_to_array(each, "\n") for each in lines)
        rows = sa.func.unnest(*columns).table_valued(*_FIELDS).render_derived()
    where = sa.true() if keys is None else rows.c.key.in_(keys)
    insert = insert_given(results, rows, dialect, where, created_at=now())
    return insert.on_conflict_do_update(index_elements=["key"], set_={"created_at": insert.excluded.created_at})


_insert: Final = cache(insert_results)


def result_parameters(dialect: str, new: Iterable[NewResult]) -> dict[str, Any]:
    """PostgreSQL gets each column as lines of text: unquoting JSON within JSON would double its work."""
    by_key = {result.key: result for result in new}
    in_lock_order = [by_key[key] for key in sorted(by_key)]
    if dialect == "sqlite":
        return {"given": in_lock_order}
    return {f"{name}_lines": "\n".join(map(attrgetter(name), in_lock_order)) for name in _FIELDS}
