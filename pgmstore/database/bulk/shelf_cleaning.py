"""Freeing blobs, by finding all that something still names and removing the rest.

Blobs are shared between jobs, case sets and nights, so no one of them owns a blob. One that is put again
gets a new `put_at`, which protects it until whoever put it has had time to name it.
"""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import Any, Final

import sqlalchemy as sa

from pgmstore.database.batches import slices
from pgmstore.database.bulk.blobs import blobs, names_in, with_links
from pgmstore.database.bulk.case_sets import IS_NEWEST, case_sets
from pgmstore.database.bulk.schedules import runs, schedules
from pgmstore.database.connection import Database
from pgmstore.database.jobs.pruning import given_since
from pgmstore.database.jobs.tables import IS_LIVE, JOB_FINISHED_AT, JOB_KEY, JOBS_WITH_TASKS, jobs, results, tasks
from pgmstore.database.statements import among

_BATCH: Final = 64
_CHUNK: Final = "bulk_chunk"
_WITH_CASES: Final = ("bulk", "impact")

_SUMMARY: Final = sa.cast(runs.c.summary, sa.Text)
_EXPIRED_JOBS: Final = sa.select(runs.c.job).where(runs.c.expired, runs.c.job.is_not(None))
_JOBS_IN_FORCE: Final = (
    sa.select(jobs.c.operation, tasks.c.operation)
    .select_from(JOBS_WITH_TASKS)
    .where(jobs.c.kind.in_(_WITH_CASES), jobs.c.id.not_in(_EXPIRED_JOBS))
)
_LIVE: Final = sa.select(tasks.c.id).where(IS_LIVE, tasks.c.kind.in_(_WITH_CASES)).correlate(None)
_ALWAYS_NEEDED: Final = (
    sa.select(_SUMMARY).where(~runs.c.expired),
    sa.select(tasks.c.operation).where(tasks.c.id.in_(_LIVE)),
    sa.select(tasks.c.operation, results.c.value)
    .outerjoin_from(tasks, results, tasks.c.key == results.c.key)
    .where(tasks.c.parent.in_(_LIVE)),
)


def prune_blobs(database: Database, before: datetime, with_jobs: bool, dry_run: bool) -> int:
    """Remove the blobs put before a time that nothing needs, once results (and jobs) of that age are gone."""
    kept_jobs, kept_results = _JOBS_IN_FORCE, _results("bulk", _CHUNK)
    if dry_run:
        kept_results = kept_results.where((results.c.created_at >= before) | given_since(before))
        if with_jobs:
            kept_jobs = kept_jobs.where(before <= sa.func.coalesce(JOB_FINISHED_AT, before))
    kept_sets = sa.select(case_sets.c.blob).where(IS_NEWEST | (case_sets.c.time >= before))
    with database.read() as connection:
        needed = _reached(connection, *_ALWAYS_NEEDED, kept_jobs, kept_results, kept_sets)
        needed |= _reached(connection, sa.select(blobs.c.links).where(blobs.c.put_at >= before))
        old = sa.select(blobs.c.name).where(blobs.c.put_at < before).order_by(blobs.c.links == "")
        spare = [name for name in connection.scalars(old) if name not in needed]
    if not dry_run:  # lists go first, so that one that is there is whole
        for some in slices(spare, _BATCH):
            with database.write() as connection:
                connection.execute(blobs.delete().where(among(blobs.c.name, some), blobs.c.put_at < before))
    return len(spare)


def expire_runs(database: Database) -> None:
    """Let go of the cases and the answers of each schedule's older runs, as far as nothing else needs them.

    While some job is being cut into chunks it may be counting on cached ones, so this waits for a later call.
    """
    being_cut = _LIVE.where(tasks.c.state == "running", tasks.c.parts_left.is_(None))
    with database.write() as connection:
        surplus = list(_surplus_runs(connection))
        if not surplus or connection.execute(being_cut).first():
            return
        for run in surplus:
            connection.execute(runs.update().filter_by(schedule=run.schedule, due=run.due).values(expired=True))
        theirs = among(jobs.c.id, [run.job for run in surplus if run.job])
        keys = _JOBS_IN_FORCE.with_only_columns(JOB_KEY)
        own_keys = sa.select(JOB_KEY).select_from(JOBS_WITH_TASKS).where(theirs)
        connection.execute(results.delete().where(results.c.key.in_(own_keys), results.c.key.not_in(keys)))
        spare = with_links(connection, names_in(run.summary for run in surplus)) | _reached(
            connection,
            sa.select(jobs.c.operation, tasks.c.operation).select_from(JOBS_WITH_TASKS).where(theirs),
            sa.select(tasks.c.operation).where(tasks.c.parent.in_(sa.select(jobs.c.task).where(theirs))),
        )
        spare -= _reached(connection, *_ALWAYS_NEEDED, _JOBS_IN_FORCE, _results("bulk"), sa.select(case_sets.c.blob))
        untouched = blobs.c.put_at <= max(run.finished_at for run in surplus)
        removal = blobs.delete().where(among(blobs.c.name, spare), untouched).returning(blobs.c.name)
        gone = set(connection.scalars(removal))
        chunks = connection.execute(_results(_CHUNK).add_columns(results.c.key))
        stale = [key for value, key in chunks if names_in([value]) & gone]
        connection.execute(results.delete().where(among(results.c.key, stale)))


def _surplus_runs(connection: sa.Connection) -> Iterator[Any]:
    """The runs past the number to keep. The last to succeed stays, however many have failed since."""
    kept = sa.select(
        runs.c.schedule, runs.c.due, runs.c.state, runs.c.job, runs.c.finished_at, _SUMMARY.label("summary")
    )
    kept = kept.where(~runs.c.expired, runs.c.finished_at.is_not(None)).order_by(runs.c.due.desc())
    for name, keep in connection.execute(sa.select(schedules.c.name, schedules.c.keep_runs)).all():
        found = connection.execute(kept.where(runs.c.schedule == name)).all()
        last_success = next((run for run in found if run.state == "succeeded"), None)
        yield from (run for run in found[keep:] if run is not last_success)


def _results(*kinds: str) -> sa.Select[Any]:
    return sa.select(results.c.value).where(results.c.kind.in_(kinds))


def _reached(connection: sa.Connection, *queries: sa.Select[Any]) -> set[str]:
    """The blobs that the queries' texts name, with those that they need."""
    texts = (text for query in queries for text in chain.from_iterable(connection.execute(query)))
    return with_links(connection, names_in(texts))
