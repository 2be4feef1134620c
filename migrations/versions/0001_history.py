"""Models and their history, the triggers that keep it append-only, and the views for auditors."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TABLES = "annotations variables states tables scopes models versions entries version_variables version_tables"


def upgrade() -> None:
    create_content()
    create_history()
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    for statement in (*triggers(is_sqlite), *views(is_sqlite)):
        op.execute(statement)


def create_content() -> None:
    op.create_table(
        "pgm_annotations",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pgm_annotations_pk"),
    )
    op.create_table(
        "pgm_variables",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pgm_variables_pk"),
        sa.UniqueConstraint("digest", name="pgm_variables_digest_key"),
    )
    op.create_table(
        "pgm_states",
        sa.Column("variable_id", ROW_ID, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("variable_id", "position", name="pgm_states_pk"),
        refers("pgm_states", "variable_id", "pgm_variables.id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "pgm_tables",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("cells", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pgm_tables_pk"),
        sa.UniqueConstraint("digest", name="pgm_tables_digest_key"),
    )
    op.create_table(
        "pgm_scopes",
        sa.Column("table_id", ROW_ID, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("variable_id", ROW_ID, nullable=False),
        sa.Column("stride", sa.BigInteger, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("table_id", "position", name="pgm_scopes_pk"),
        refers("pgm_scopes", "table_id", "pgm_tables.id"),
        refers("pgm_scopes", "variable_id", "pgm_variables.id"),
        sqlite_with_rowid=False,
    )


def create_history() -> None:
    op.create_table(
        "pgm_models", sa.Column("name", sa.Text, nullable=False), sa.PrimaryKeyConstraint("name", name="pgm_models_pk")
    )
    op.create_table(
        "pgm_versions",
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("annotations", sa.Text),
        sa.Column("base", sa.Integer, nullable=False),
        sa.Column("changes", sa.Text, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("source", sa.Text),
        sa.Column("job", sa.Text),
        sa.PrimaryKeyConstraint("model", "number", name="pgm_versions_pk"),
        refers("pgm_versions", "model", "pgm_models.name"),
        refers("pgm_versions", "annotations", "pgm_annotations.digest"),
    )
    op.create_table(
        "pgm_entries",
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("version", sa.Integer),
        sa.Column("alias", sa.Text),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("previous", sa.Text),
        sa.Column("hash", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("model", "position", name="pgm_entries_pk"),
        refers("pgm_entries", "model", "pgm_models.name"),
        refers_to_version("pgm_entries"),
    )
    index("pgm_entries", "model", "action", "version")
    index("pgm_entries", "model", "alias", "position")
    for members in ("variables", "tables"):
        name = f"pgm_version_{members}"
        op.create_table(
            name,
            sa.Column("model", sa.Text, nullable=False),
            sa.Column("version", sa.Integer, nullable=False),
            sa.Column("place", sa.BigInteger, nullable=False),
            sa.Column("member_id", ROW_ID),
            sa.PrimaryKeyConstraint("model", "version", "place", name=f"{name}_pk"),
            refers(name, "member_id", f"pgm_{members}.id"),
            refers_to_version(name),
            sqlite_with_rowid=False,
        )
        index(name, "model", "place", "version")


def refers(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [target], name=f"{table}_{column}_fk")


def refers_to_version(table: str) -> sa.ForeignKeyConstraint:
    key = ["pgm_versions.model", "pgm_versions.number"]
    return sa.ForeignKeyConstraint(["model", "version"], key, name=f"{table}_model_version_fk")


def index(table: str, *columns: str) -> None:
    op.create_index(f"{table}_{'_'.join(columns)}_index", table, list(columns))


def triggers(is_sqlite: bool) -> list[str]:
    refusal = "'pgmstore history is append-only'"
    if is_sqlite:
        return [
            f"CREATE TRIGGER pgm_{table}_no_{verb} BEFORE {verb} ON pgm_{table} "
            f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
            for table in TABLES.split()
            for verb in ("update", "delete")
        ]
    return [
        "CREATE OR REPLACE FUNCTION pgm_refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN RAISE EXCEPTION {refusal} USING ERRCODE = 'restrict_violation'; END $$",
        *(
            f"CREATE TRIGGER pgm_{table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON pgm_{table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION pgm_refuse_change()"
            for table in TABLES.split()
        ),
    ]


def views(is_sqlite: bool) -> list[str]:
    def members(what: str) -> str:
        """Each version's members: the changes since its base that no later change has replaced."""
        return f"""
            SELECT v.model, v.number AS version, c.member_id,
                   row_number() OVER (PARTITION BY v.model, v.number ORDER BY c.place) AS number
            FROM pgm_versions v
            JOIN pgm_version_{what} c ON c.model = v.model AND c.version BETWEEN v.base AND v.number
            WHERE c.member_id IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM pgm_version_{what} later
                WHERE later.model = c.model AND later.place = c.place
                  AND later.version > c.version AND later.version <= v.number)"""

    if is_sqlite:
        cells, cell, value = "json_each(t.cells) c", "c.key", "CAST(c.value AS REAL)"
        joined = "group_concat(part, ', ')"
    else:
        cells = "LATERAL json_array_elements_text(t.cells::json) WITH ORDINALITY c(value, number)"
        cell, value, joined = "(c.number - 1)", "c.value::float8", "string_agg(part, ', ' ORDER BY position)"
    states_at_cell = f"""
        pgm_scopes s
        JOIN pgm_variables v ON v.id = s.variable_id
        JOIN pgm_states st ON st.variable_id = s.variable_id AND st.position = {cell} / s.stride % s.size"""

    definitions = {
        "versions": """
            SELECT v.model, v.number AS version, v.kind, v.digest, e.author, e.time, e.message, v.summary,
                   v.source, v.job, e.hash
            FROM pgm_versions v
            JOIN pgm_entries e ON e.model = v.model AND e.action = 'commit' AND e.version = v.number""",
        "aliases": """
            SELECT model, alias, version, time AS since,
                   lead(time) OVER (PARTITION BY model, alias ORDER BY position) AS until, author, message
            FROM pgm_entries WHERE action = 'alias'""",
        "states": f"""
            SELECT m.model, m.version, v.name AS variable, s.position, s.name AS state
            FROM ({members("variables")}) m
            JOIN pgm_variables v ON v.id = m.member_id
            JOIN pgm_states s ON s.variable_id = v.id""",
        "tables": f"""
            SELECT m.model, m.version, m.number AS table_number, v.name AS variable,
                   t.digest, t.id AS table_id
            FROM ({members("tables")}) m
            JOIN pgm_tables t ON t.id = m.member_id
            LEFT JOIN pgm_scopes s ON s.table_id = t.id AND s.position = 0 AND t.kind = 'cpd'
            LEFT JOIN pgm_variables v ON v.id = s.variable_id""",
        "edges": f"""
            SELECT DISTINCT m.model, m.version, a.name AS source, b.name AS target
            FROM pgm_view_tables m
            JOIN pgm_scopes sa ON sa.table_id = m.table_id
            JOIN pgm_scopes sb ON sb.table_id = m.table_id AND sb.position <> sa.position
            JOIN pgm_variables a ON a.id = sa.variable_id
            JOIN pgm_variables b ON b.id = sb.variable_id
            WHERE CASE WHEN m.variable IS NULL THEN a.name < b.name {"" if is_sqlite else 'COLLATE "C"'}
                       ELSE sb.position = 0 END""",
        "cells": f"""
            SELECT m.model, m.version, m.table_number, {cell} AS cell, m.variable,
                   (SELECT st.name FROM {states_at_cell}
                    WHERE s.table_id = t.id AND s.position = 0 AND t.kind = 'cpd') AS state,
                   (SELECT {joined} FROM (
                        SELECT s.position, v.name || '=' || st.name AS part FROM {states_at_cell}
                        WHERE s.table_id = t.id AND (s.position > 0 OR t.kind = 'factor')
                        ORDER BY s.position) parts) AS given,
                   {value} AS value
            FROM pgm_view_tables m JOIN pgm_tables t ON t.id = m.table_id CROSS JOIN {cells}""",
        "cell_states": f"""
            SELECT m.model, m.version, m.table_number, {cell} AS cell, v.name AS variable, st.name AS state
            FROM pgm_view_tables m JOIN pgm_tables t ON t.id = m.table_id CROSS JOIN {cells}
            CROSS JOIN {states_at_cell}
            WHERE s.table_id = t.id""",
    }
    return [f"CREATE VIEW pgm_view_{name} AS {query}" for name, query in definitions.items()]
