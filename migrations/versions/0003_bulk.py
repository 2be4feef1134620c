"""Blobs, case sets and schedules."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "pgm_blobs",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("put_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("links", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pgm_blobs_pk")),
    )
    if op.get_bind().dialect.name == "postgresql":  # blobs are compressed already
        op.execute("ALTER TABLE pgm_blobs ALTER COLUMN content SET STORAGE EXTERNAL")
    op.create_table(
        "pgm_case_sets",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("blob", sa.Text(), nullable=False),
        sa.Column("row_count", sa.BigInteger(), nullable=False),
        sa.Column("column_names", sa.JSON(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name", "number", name=op.f("pgm_case_sets_pk")),
    )
    op.create_table(
        "pgm_schedules",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("operation", sa.JSON(), nullable=False),
        sa.Column("cron", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("output", sa.Text(), nullable=True),
        sa.Column("max_errors", sa.Double(), nullable=False),
        sa.Column("keep_runs", sa.Integer(), nullable=False),
        sa.Column("memory", sa.BigInteger(), nullable=True),
        sa.Column("time_limit", sa.Double(), nullable=True),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("added_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("next_due", sa.DateTime(timezone=True), nullable=False),
        sa.Column("evidence_columns", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pgm_schedules_pk")),
    )
    op.create_table(
        "pgm_schedule_runs",
        sa.Column("schedule", sa.Text(), nullable=False),
        sa.Column("due", sa.DateTime(timezone=True), nullable=False),
        sa.Column("missed_since", sa.DateTime(timezone=True), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("case_set", sa.Text(), nullable=True),
        sa.Column("job", sa.Text(), nullable=True),
        sa.Column("summary", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("output", sa.Text(), nullable=True),
        sa.Column("error_code", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("expired", sa.Boolean(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("leased_until", sa.DateTime(timezone=True), nullable=False),
        sa.CheckConstraint("(state = 'failed') = (error IS NOT NULL)", name=op.f("pgm_schedule_runs_error")),
        sa.CheckConstraint("(state = 'running') = (finished_at IS NULL)", name=op.f("pgm_schedule_runs_finished")),
        sa.CheckConstraint("state IN ('running', 'succeeded', 'failed')", name=op.f("pgm_schedule_runs_state")),
        sa.ForeignKeyConstraint(
            ["schedule"], ["pgm_schedules.name"], name=op.f("pgm_schedule_runs_schedule_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("schedule", "due", name=op.f("pgm_schedule_runs_pk")),
    )
    op.create_index(
        "pgm_schedule_runs_unfinished",
        "pgm_schedule_runs",
        ["schedule"],
        unique=True,
        postgresql_where=sa.text("finished_at IS NULL"),
        sqlite_where=sa.text("finished_at IS NULL"),
    )
