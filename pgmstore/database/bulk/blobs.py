"""Bytes kept by content: blocks of cases, chunks of answers, and the lists that tie them together."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Final

import sqlalchemy as sa

from pgmstore.database.connection import Database
from pgmstore.database.schema import UtcTime, metadata
from pgmstore.database.statements import Prepared, among, insert_new, now
from pgmstore.errors import NotFoundError, UnavailableError

blobs: Final = sa.Table(
    "pgm_blobs",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("put_at", UtcTime, nullable=False),
    sa.Column("links", sa.Text, nullable=False),  # the blobs that this one needs
    sa.Column("content", sa.LargeBinary, nullable=False),  # last, so that SQLite reads the others without it
)

_NAME: Final = re.compile("blob:[0-9a-f]{64}")
_NAMED: Final = blobs.c.name == sa.bindparam("blob")
_RENEW: Final = Prepared(blobs.update().where(_NAMED).values(put_at=now()).returning(blobs.c.name))
_CONTENT: Final = Prepared(sa.select(blobs.c.content).where(_NAMED))


def put(database: Database, content: bytes, links: Sequence[str] = ()) -> str:
    """Keep the bytes, unless they are there already, and return their name."""
    name = _name_of(content)
    if not database.execute(_RENEW, blob=name):
        with database.write() as connection:
            present = connection.scalar(sa.select(sa.func.count()).where(among(blobs.c.name, links)))
            if present != len(set(links)):
                raise UnavailableError("A prune removed some of these rows while they were being stored. Try again.")
            row = {"name": name, "links": " ".join(dict.fromkeys(links)), "content": content}
            connection.execute(insert_new(connection, blobs).values(put_at=now()), row)
    return name


def get(database: Database, name: str) -> bytes:
    rows = database.fetch(_CONTENT, blob=name)
    if not rows:
        raise NotFoundError("These cases or answers are no longer in the store: they were pruned, or expired.")
    return bytes(rows[0][0])


def names_in(texts: Iterable[str | None]) -> set[str]:
    """The blobs that some JSON, or other text, names."""
    return {name for text in texts if text for name in _NAME.findall(text)}


def with_links(connection: sa.Connection, names: Iterable[str]) -> set[str]:
    """These blobs, and those that they need. Only lists have links, and no list is in another."""
    roots = set(names)
    return roots | names_in(connection.scalars(sa.select(blobs.c.links).where(among(blobs.c.name, roots))))


def _name_of(content: bytes) -> str:
    return f"blob:{hashlib.sha256(content).hexdigest()}"
