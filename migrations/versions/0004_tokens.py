"""Tokens and browser sessions."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "pgm_tokens",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint("role IN ('read', 'submit', 'write', 'admin')", name=op.f("pgm_tokens_role")),
        sa.PrimaryKeyConstraint("digest", name=op.f("pgm_tokens_pk")),
    )
    unrevoked = sa.text("revoked_at IS NULL")
    op.create_index(
        "pgm_tokens_unrevoked", "pgm_tokens", ["name"], unique=True, postgresql_where=unrevoked, sqlite_where=unrevoked
    )
    op.create_table(
        "pgm_sessions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["token"], ["pgm_tokens.digest"], name=op.f("pgm_sessions_token_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("digest", name=op.f("pgm_sessions_pk")),
    )
