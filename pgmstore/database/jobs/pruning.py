"""Removing old results and job records, a batch to a transaction so that work goes on meanwhile."""

from datetime import datetime
from typing import Any, Final

import sqlalchemy as sa

from pgmstore.database.connection import Database
from pgmstore.database.jobs.tables import IS_LIVE, JOB_FINISHED_AT, JOBS_WITH_TASKS, jobs, queue, results, tasks
from pgmstore.database.statements import among, now

BATCH: Final = 2_000
_COMMIT_SECONDS: Final = 2.0  # from the time on a job's row until others can see it

_LIVE_TASKS: Final = sa.select(tasks.c.id).where(IS_LIVE).correlate(None)
_AWAITING_MERGE: Final = sa.select(tasks.c.key).where(tasks.c.parent.in_(_LIVE_TASKS), tasks.c.key.is_not(None))


def given_since(time: datetime) -> sa.ColumnElement[bool]:
    """Whether a result has answered a job from the cache since a time."""
    hits = sa.select(jobs.c.key).where(jobs.c.submitted_at >= time, jobs.c.task.is_(None))
    return results.c.key.in_(hits)


def prune_results(database: Database, before: datetime, dry_run: bool) -> int:
    """Remove the results that no job has been given since a time. A recent job may not have read its own yet."""
    is_old = (results.c.created_at < before) & results.c.key.not_in(_AWAITING_MERGE)
    old = sa.select(results.c.key).where(is_old)
    if dry_run:
        return _count(database, old) - _count(database, old.where(given_since(before)))
    removed, unseen_since = 0, before
    while True:
        with database.write() as connection:
            # Dating them anew takes them out of `old`, so that each batch looks only at the latest jobs.
            renewal = results.update().where(is_old, given_since(unseen_since)).values(created_at=before)
            unseen_since = max(before, connection.execute(sa.select(now(-_COMMIT_SECONDS))).scalar_one())
            connection.execute(renewal)
            keys = _batch(connection, old.with_for_update(skip_locked=True))
            connection.execute(results.delete().where(among(results.c.key, keys)))
        removed += len(keys)
        if len(keys) < BATCH:
            return removed


def prune_jobs(database: Database, before: datetime, dry_run: bool) -> int:
    """Remove the jobs that ended before a time, and the tasks that no job refers to any more."""
    old = sa.select(jobs.c.id).select_from(JOBS_WITH_TASKS)
    old = old.where(jobs.c.submitted_at < before, before > JOB_FINISHED_AT)
    if dry_run:
        return _count(database, old)
    is_later = queue.c.complete_since.is_(None) | (queue.c.complete_since < before)
    is_unwanted = ~IS_LIVE & ~sa.exists().where(jobs.c.task == tasks.c.id)
    removed = 0
    while True:
        with database.write() as connection:
            if ids := _batch(connection, old):
                connection.execute(queue.update().where(is_later).values(complete_since=before))
                left = connection.scalars(jobs.delete().where(among(jobs.c.id, ids)).returning(jobs.c.task))
                connection.execute(tasks.delete().where(among(tasks.c.id, list(left)), is_unwanted))
        removed += len(ids)
        if len(ids) < BATCH:
            return removed


def _batch(connection: sa.Connection, query: sa.Select[Any]) -> list[Any]:
    return list(connection.scalars(query.limit(BATCH)))


def _count(database: Database, query: sa.Select[Any]) -> int:
    with database.read() as connection:
        return connection.execute(sa.select(sa.func.count()).select_from(query.subquery())).scalar_one()
