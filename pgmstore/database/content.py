"""Variables, tables and annotations. Each is stored once, under its digest, however many versions hold it."""

import hashlib
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa

from pgmstore.database.schema import RowId, metadata
from pgmstore.database.statements import Prepared, Reader, among, insert_new
from pgmstore.errors import InvalidModelError
from pgmstore.model.annotations import Annotations
from pgmstore.model.cpd import TabularCPD
from pgmstore.model.factor import Factor
from pgmstore.model.table import Table
from pgmstore.model.variables import Variables

variables: Final = sa.Table(
    "pgm_variables",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    sa.Column("name", sa.Text, nullable=False),
)
states: Final = sa.Table(
    "pgm_states",
    metadata,
    sa.Column("variable_id", sa.ForeignKey(variables.c.id), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sqlite_with_rowid=False,
)
tables: Final = sa.Table(
    "pgm_tables",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    sa.Column("kind", sa.Text, nullable=False),  # "cpd" or "factor"
    sa.Column("cells", sa.Text, nullable=False),  # a JSON array of shortest round-trip decimals
)
scopes: Final = sa.Table(
    "pgm_scopes",
    metadata,
    sa.Column("table_id", sa.ForeignKey(tables.c.id), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("variable_id", sa.ForeignKey(variables.c.id), nullable=False),
    # Cell n is at this variable's state (n / stride) % size. Only the SQL views need these two.
    sa.Column("stride", sa.BigInteger, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sqlite_with_rowid=False,
)
annotations: Final = sa.Table(
    "pgm_annotations",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("content", sa.Text, nullable=False),  # JSON
)

_VARIABLES: Final = Prepared(sa.select(variables.c.id, variables.c.name).where(among(variables.c.id, "ids")))
_STATES: Final = Prepared(
    sa.select(states.c.variable_id, states.c.name)
    .where(among(states.c.variable_id, "ids"))
    .order_by(states.c.variable_id, states.c.position)
)
_TABLES: Final = Prepared(
    sa.select(tables.c.id, tables.c.kind, tables.c.cells).where(among(tables.c.id, "ids"))
)
_SCOPES: Final = Prepared(
    sa.select(scopes.c.table_id, scopes.c.variable_id)
    .where(among(scopes.c.table_id, "ids"))
    .order_by(scopes.c.table_id, scopes.c.position)
)
_ANNOTATIONS: Final = Prepared(
    sa.select(annotations.c.content).where(annotations.c.digest == sa.bindparam("digest"))
)
_decode_cells: Final = msgspec.json.Decoder(list[float]).decode

DAMAGE: Final = (LookupError, ValueError, TypeError, InvalidModelError)
"""What reading raises when rows have been altered or removed behind the store's back."""


class Variable(NamedTuple):
    """A name with its states in one order. A table that lists them in another has a variable of its own."""

    name: str
    states: tuple[str, ...]

    @property
    def digest(self) -> str:
        return digest_of(self)


def digest_of(value: object) -> str:
    """The SHA-256 of a value's compact JSON."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()


def build_table(kind: str, scope: Variables, cells: Any) -> Table:
    """The CPD or factor that has these flat cells. A CPD's own variable is the first of its scope."""
    if kind == "factor":
        return Factor(scope, cells)
    if kind != "cpd":
        raise ValueError(f"no table is a {kind!r}")
    (name, own_states), *parents = scope.items()
    return TabularCPD(name, own_states, np.reshape(cells, (len(own_states), -1)), Variables(parents))


def kind_of(table: Table) -> str:
    return "cpd" if isinstance(table, TabularCPD) else "factor"


def strides(scope: Variables) -> list[int]:
    """How many cells apart each variable's neighbouring states lie."""
    return [math.prod(scope.sizes[position + 1 :]) for position in range(len(scope))]


def read_variables(reader: Reader, ids: Collection[int]) -> dict[int, Variable]:
    names = _grouped(reader.fetch(_STATES, ids=ids))
    return {id_: Variable(name, tuple(names[id_])) for id_, name in reader.fetch(_VARIABLES, ids=ids)}


def read_tables(reader: Reader, ids: Collection[int]) -> dict[int, Table]:
    scope_rows = reader.fetch(_SCOPES, ids=ids)
    found = read_variables(reader, {variable_id for _, variable_id in scope_rows})
    scope_of = _grouped((table_id, found[variable_id]) for table_id, variable_id in scope_rows)
    return {
        id_: build_table(kind, Variables(scope_of.get(id_, ())), _decode_cells(cells))
        for id_, kind, cells in reader.fetch(_TABLES, ids=ids)
    }


def read_annotations(reader: Reader, digest: str | None) -> Annotations:
    if digest is None:
        return Annotations()
    ((content,),) = reader.fetch(_ANNOTATIONS, digest=digest)
    if hashlib.sha256(content.encode()).hexdigest() != digest:
        raise ValueError("the annotations do not match their digest")
    return msgspec.json.decode(content, type=Annotations)


def encode_annotations(notes: Annotations) -> bytes:
    """Canonical JSON, from which the same annotations can be read back."""
    try:
        content = msgspec.json.encode(notes, order="sorted")
        msgspec.json.decode(content, type=Annotations)
    except (ValueError, TypeError) as error:
        raise InvalidModelError(f"The model's annotations cannot be stored: {error}.") from None
    return content


def annotations_digest(notes: Annotations) -> str | None:
    """None stands for no annotations."""
    return None if notes == Annotations() else hashlib.sha256(encode_annotations(notes)).hexdigest()


def save_annotations(connection: sa.Connection, notes: Annotations) -> None:
    if digest := annotations_digest(notes):
        row = {"digest": digest, "content": encode_annotations(notes).decode()}
        connection.execute(insert_new(connection, annotations), row)


def save(
    connection: sa.Connection, some_variables: Iterable[Variable], some_tables: Collection[Table]
) -> dict[str, int]:
    """Store what is not stored yet, and return the row id for each digest."""
    in_scopes = {pair for table in some_tables for pair in table.scope.items()}
    digests = {pair: digest_of(pair) for pair in in_scopes.union(some_variables)}
    by_digest = {digest: Variable(*pair) for pair, digest in digests.items()}
    ids, new = _insert_missing(connection, variables, by_digest, lambda variable: {"name": variable.name})
    _insert(
        connection,
        states,
        [
            {"variable_id": ids[digest], "position": position, "name": state}
            for digest in new
            for position, state in enumerate(by_digest[digest].states)
        ],
    )

    tables_by_digest = {table.digest: table for table in some_tables}
    table_ids, new = _insert_missing(connection, tables, tables_by_digest, _table_row)
    rows = [
        {
            "table_id": table_ids[digest],
            "position": position,
            "variable_id": ids[digests[pair]],
            "stride": stride,
            "size": len(pair[1]),
        }
        for digest in new
        for scope in [tables_by_digest[digest].scope]
        for position, (pair, stride) in enumerate(zip(scope.items(), strides(scope), strict=True))
    ]
    _insert(connection, scopes, rows)
    return ids | table_ids


def _table_row(table: Table) -> dict[str, Any]:
    return {"kind": kind_of(table), "cells": msgspec.json.encode(table.cells.tolist()).decode()}


def _insert_missing(
    connection: sa.Connection, into: sa.Table, items: Mapping[str, Any], make_row: Any
) -> tuple[dict[str, int], list[str]]:
    """Each item's row id by its digest, and the digests that this transaction added."""
    lookup = sa.select(into.c.digest, into.c.id).where(among(into.c.digest, items))
    ids = dict(connection.execute(lookup).all())
    # Commits to different models may add the same rows at once. In one order, they cannot deadlock.
    rows = [{"digest": digest, **make_row(items[digest])} for digest in sorted(items.keys() - ids.keys())]
    if not rows:
        return ids, []
    new = connection.scalars(insert_new(connection, into).returning(into.c.digest), rows).all()
    return dict(connection.execute(lookup).all()), list(new)


def _insert(connection: sa.Connection, into: sa.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(into.insert(), rows)


def _grouped(pairs: Iterable[tuple[int, Any]]) -> dict[int, list[Any]]:
    groups: dict[int, list[Any]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
