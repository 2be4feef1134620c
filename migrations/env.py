"""Alembic runs this file, for `pgmstore migrate` and for its own command alike."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import Connection

from pgmstore.database.connection import Database
from pgmstore.database.revisions import VERSION_TABLE
from pgmstore.database.schema import UtcTime, whole_schema
from pgmstore.settings import Settings


def is_ours(name: str | None, kind: str, parents: object) -> bool:
    """The store may live among an application's tables."""
    return kind != "table" or str(name).startswith("pgm_")


def render(kind: str, item: Any, generating: object) -> str | Literal[False]:
    """A migration must keep its meaning as the code moves on, so it names no type of ours."""
    return "sa.DateTime(timezone=True)" if isinstance(item, UtcTime) else False


def migrate(connection: Connection, **options: Any) -> None:
    context.configure(connection, version_table=VERSION_TABLE, transactional_ddl=True, **options)
    context.run_migrations()


if "connection" in context.config.attributes:
    migrate(context.config.attributes["connection"])
else:
    with Database(Settings.load().database_url).migration() as opened:
        migrate(opened, target_metadata=whole_schema(), include_name=is_ours, render_item=render)
