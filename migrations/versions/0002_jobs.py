"""Jobs, their tasks and the cache."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

CODE = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    _create_results()
    _create_tasks()
    _create_jobs()
    op.create_table(
        "pgm_workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("release", sa.Text(), nullable=False),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("seen_at", TIME, nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pgm_workers_pk")),
    )
    queue = op.create_table(
        "pgm_queue",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("complete_since", TIME),
        sa.PrimaryKeyConstraint("name", name=op.f("pgm_queue_pk")),
    )
    op.bulk_insert(queue, [{"name": secrets.token_hex(8)}])
    if op.get_context().dialect.name == "postgresql":
        # Compressing a result of a few kilobytes takes longer than computing it.
        op.execute("ALTER TABLE pgm_results SET (toast_tuple_target = 8160)")
        # Claims step over dead index entries, so vacuum often, however many finished tasks there are.
        op.execute(
            "ALTER TABLE pgm_tasks SET (autovacuum_vacuum_scale_factor = 0.01, "
            "autovacuum_vacuum_threshold = 2000, vacuum_index_cleanup = on)"
        )


def _create_results() -> None:
    op.create_table(
        "pgm_results",
        sa.Column("key", CODE, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pgm_results_pk")),
    )
    op.create_index("pgm_results_created_at_index", "pgm_results", ["created_at"])


def _create_tasks() -> None:
    op.create_table(
        "pgm_tasks",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.Column("memory", sa.BigInteger()),
        sa.Column("time_limit", sa.Double()),
        sa.Column("share", CODE),
        sa.Column("fresh", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("state", sa.Text(), server_default="queued", nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("ready_at", TIME),
        sa.Column("alone", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("ticket", sa.BigInteger()),
        sa.Column("failures", sa.Integer(), server_default="0", nullable=False),
        sa.Column("worker", sa.Text()),
        sa.Column("started_at", TIME),
        sa.Column("expires_at", TIME),
        sa.Column("parent", ROW_ID),
        sa.Column("position", sa.Integer()),
        sa.Column("parts_left", sa.Integer()),
        sa.Column("done", sa.BigInteger()),
        sa.Column("total", sa.BigInteger()),
        sa.Column("finished_at", TIME),
        sa.Column("key", CODE),
        sa.Column("engine", sa.Text()),
        sa.Column("release", sa.Text()),
        sa.Column("error_code", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.CheckConstraint(
            "state IN ('queued', 'running', 'waiting') AND finished_at IS NULL "
            "OR state IN ('succeeded', 'failed', 'cancelled') AND finished_at IS NOT NULL",
            name=op.f("pgm_tasks_state"),
        ),
        sa.CheckConstraint(
            "state <> 'running' OR worker IS NOT NULL AND expires_at IS NOT NULL", name=op.f("pgm_tasks_lease")
        ),
        sa.ForeignKeyConstraint(["parent"], ["pgm_tasks.id"], name=op.f("pgm_tasks_parent_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pgm_tasks_pk")),
        sqlite_autoincrement=True,
    )
    _partial_index("pgm_tasks", "live", ["share"], "finished_at IS NULL", unique=True)
    _partial_index("pgm_tasks", "queue", ["rank", "id"], "state = 'queued'")
    _partial_index("pgm_tasks", "expiry", ["expires_at"], "expires_at IS NOT NULL")
    _partial_index("pgm_tasks", "parts", ["parent", "position"], "parent IS NOT NULL")
    _partial_index("pgm_tasks", "failed", ["id"], "state = 'failed'")
    op.create_table(
        "pgm_attempts",
        sa.Column("task", ROW_ID, nullable=False),
        sa.Column("ticket", sa.BigInteger(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("ended_at", TIME, nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text()),
        sa.ForeignKeyConstraint(["task"], ["pgm_tasks.id"], name=op.f("pgm_attempts_task_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("task", "ticket", name=op.f("pgm_attempts_pk")),
    )


def _create_jobs() -> None:
    op.create_table(
        "pgm_jobs",
        sa.Column("id", CODE, nullable=False),
        sa.Column("submitted_at", TIME, nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("tag", sa.Text()),
        sa.Column("reference", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("memory", sa.BigInteger()),
        sa.Column("time_limit", sa.Double()),
        sa.Column("retry_of", sa.Text()),
        sa.Column("replay_of", sa.Text()),
        sa.Column("key", CODE, nullable=False),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("release", sa.Text(), nullable=False),
        sa.Column("task", ROW_ID),
        sa.Column("cancelled_at", TIME),
        sa.ForeignKeyConstraint(
            ["model", "version"], ["pgm_versions.model", "pgm_versions.number"], name=op.f("pgm_jobs_model_version_fk")
        ),
        sa.ForeignKeyConstraint(["task"], ["pgm_tasks.id"], name=op.f("pgm_jobs_task_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("pgm_jobs_pk")),
    )
    op.create_index("pgm_jobs_submitted_at_index", "pgm_jobs", ["submitted_at"])
    op.create_index("pgm_jobs_model_id_index", "pgm_jobs", ["model", "id"])
    op.create_index("pgm_jobs_model_version_id_index", "pgm_jobs", ["model", "version", "id"])
    op.create_index("pgm_jobs_author_id_index", "pgm_jobs", ["author", "id"])
    _partial_index("pgm_jobs", "tag", ["tag", "id"], "tag IS NOT NULL")
    _partial_index("pgm_jobs", "task", ["task"], "task IS NOT NULL")
    _partial_index("pgm_jobs", "cancelled", ["id"], "cancelled_at IS NOT NULL")
    op.create_table(
        "pgm_idempotency_keys",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("job", CODE, nullable=False),
        sa.ForeignKeyConstraint(["job"], ["pgm_jobs.id"], name=op.f("pgm_idempotency_keys_job_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key", name=op.f("pgm_idempotency_keys_pk")),
    )
    op.create_index("pgm_idempotency_keys_job_index", "pgm_idempotency_keys", ["job"])


def _partial_index(table: str, name: str, columns: list[str], where: str, unique: bool = False) -> None:
    condition = sa.text(where)
    op.create_index(
        f"{table}_{name}_index", table, columns, unique=unique, postgresql_where=condition, sqlite_where=condition
    )
