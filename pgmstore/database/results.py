"""The cache: results as JSON text, by key."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Final

import msgspec
import sqlalchemy as sa

from pgmstore.database.batches import given, insert_given, slices
from pgmstore.database.connection import Database
from pgmstore.database.job_tables import results
from pgmstore.database.statements import Prepared, among, now

_ONE: Final = Prepared(sa.select(results.c.value).where(results.c.key == sa.bindparam("key")))
_MANY: Final = Prepared(sa.select(results.c.key, results.c.value).where(among(results.c.key, "keys")))
_KEYS: Final = Prepared(sa.select(results.c.key).where(among(results.c.key, "keys")))


class NewResult(msgspec.Struct, frozen=True, gc=False):
    key: str
    kind: str
    value: str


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
    """A key keeps the value that it has, since jobs on record were given that one. Its age starts again."""
    by_key = {result.key: result for result in new}
    in_lock_order = [by_key[key] for key in sorted(by_key)]
    connection.execute(_insert(connection.dialect.name), {"given": in_lock_order})


@cache
def _insert(dialect: str) -> Any:
    insert = insert_given(results, given(results, "key", "kind", "value"), dialect, created_at=now())
    return insert.on_conflict_do_update(
        index_elements=["key"], set_={"created_at": insert.excluded.created_at}
    )
