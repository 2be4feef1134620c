"""Models and their history."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "pgm_annotations",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pgm_annotations_pk")),
    )
    op.create_table(
        "pgm_models",
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pgm_models_pk")),
    )
    op.create_table(
        "pgm_tables",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("cells", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pgm_tables_pk")),
        sa.UniqueConstraint("digest", name=op.f("pgm_tables_digest_key")),
    )
    op.create_table(
        "pgm_variables",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pgm_variables_pk")),
        sa.UniqueConstraint("digest", name=op.f("pgm_variables_digest_key")),
    )
    op.create_table(
        "pgm_scopes",
        sa.Column("table_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("variable_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("stride", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["table_id"], ["pgm_tables.id"], name=op.f("pgm_scopes_table_id_fk")),
        sa.ForeignKeyConstraint(
            ["variable_id"], ["pgm_variables.id"], name=op.f("pgm_scopes_variable_id_fk")
        ),
        sa.PrimaryKeyConstraint("table_id", "position", name=op.f("pgm_scopes_pk")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "pgm_states",
        sa.Column("variable_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["variable_id"], ["pgm_variables.id"], name=op.f("pgm_states_variable_id_fk")
        ),
        sa.PrimaryKeyConstraint("variable_id", "position", name=op.f("pgm_states_pk")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "pgm_versions",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("annotations", sa.Text(), nullable=True),
        sa.Column("base", sa.Integer(), nullable=False),
        sa.Column("changes", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("job", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["annotations"], ["pgm_annotations.digest"], name=op.f("pgm_versions_annotations_fk")
        ),
        sa.ForeignKeyConstraint(["model"], ["pgm_models.name"], name=op.f("pgm_versions_model_fk")),
        sa.PrimaryKeyConstraint("model", "number", name=op.f("pgm_versions_pk")),
    )
    op.create_table(
        "pgm_entries",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("alias", sa.Text(), nullable=True),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("previous", sa.Text(), nullable=True),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model", "version"],
            ["pgm_versions.model", "pgm_versions.number"],
            name=op.f("pgm_entries_model_version_fk"),
        ),
        sa.ForeignKeyConstraint(["model"], ["pgm_models.name"], name=op.f("pgm_entries_model_fk")),
        sa.PrimaryKeyConstraint("model", "position", name=op.f("pgm_entries_pk")),
    )
    op.create_index(
        op.f("pgm_entries_model_action_version_index"),
        "pgm_entries",
        ["model", "action", "version"],
        unique=False,
    )
    op.create_index(
        op.f("pgm_entries_model_alias_position_index"),
        "pgm_entries",
        ["model", "alias", "position"],
        unique=False,
    )
    op.create_table(
        "pgm_version_tables",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("place", sa.BigInteger(), nullable=False),
        sa.Column("member_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=True),
        sa.ForeignKeyConstraint(
            ["member_id"], ["pgm_tables.id"], name=op.f("pgm_version_tables_member_id_fk")
        ),
        sa.ForeignKeyConstraint(
            ["model", "version"],
            ["pgm_versions.model", "pgm_versions.number"],
            name=op.f("pgm_version_tables_model_version_fk"),
        ),
        sa.PrimaryKeyConstraint("model", "version", "place", name=op.f("pgm_version_tables_pk")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("pgm_version_tables_model_place_version_index"),
        "pgm_version_tables",
        ["model", "place", "version"],
        unique=False,
    )
    op.create_table(
        "pgm_version_variables",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("place", sa.BigInteger(), nullable=False),
        sa.Column("member_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=True),
        sa.ForeignKeyConstraint(
            ["member_id"], ["pgm_variables.id"], name=op.f("pgm_version_variables_member_id_fk")
        ),
        sa.ForeignKeyConstraint(
            ["model", "version"],
            ["pgm_versions.model", "pgm_versions.number"],
            name=op.f("pgm_version_variables_model_version_fk"),
        ),
        sa.PrimaryKeyConstraint("model", "version", "place", name=op.f("pgm_version_variables_pk")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("pgm_version_variables_model_place_version_index"),
        "pgm_version_variables",
        ["model", "place", "version"],
        unique=False,
    )
