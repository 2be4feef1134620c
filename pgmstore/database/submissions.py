"""Putting jobs on record, each with a new task, a task that is under way, or none."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Final, NamedTuple

import msgspec
import sqlalchemy as sa

from pgmstore.database.batches import brief_write, given, insert_given, parameters, slices
from pgmstore.database.connection import Database
from pgmstore.database.job_tables import IS_LIVE, idempotency_keys, jobs, tasks
from pgmstore.database.statements import Prepared, among, now


class Submission(NamedTuple):
    """What the jobs that are submitted together have in common."""

    author: str
    reference: str
    model: str
    version: int
    priority: int
    memory: int | None
    time_limit: float | None
    retry_of: str | None
    replay_of: str | None
    release: str


class NewJob(msgspec.Struct, gc=False):
    id: str
    tag: str | None
    kind: str
    operation: str
    key: str
    engine: str
    share: str | None = None
    """Set if it needs a task. Jobs with the same value get the same task."""
    task: int | None = None


class Idempotency(NamedTuple):
    key: str
    digest: str
    job: str
    """The first of the jobs that were submitted with the key."""


_INSERT_JOBS: Final = insert_given(
    jobs,
    given(jobs, "id", "tag", "kind", "operation", "key", "engine", "task"),
    submitted_at=now(),
    **parameters(jobs, *Submission._fields),
)
_INSERT_HITS: Final = Prepared(_INSERT_JOBS)
_FIND_KEY: Final = Prepared(sa.select(idempotency_keys).where(idempotency_keys.c.key == sa.bindparam("key")))


def rank_of(priority: int) -> int:
    """A whole job's place in the queue. Its parts take the odd number behind it."""
    return -2 * priority


def find_idempotency(database: Database, key: str) -> Idempotency | None:
    rows = database.fetch(_FIND_KEY, key=key)
    return Idempotency(*rows[0]) if rows else None


def record_jobs(
    database: Database, submission: Submission, new: Sequence[NewJob], idempotency: Idempotency | None, flush: bool
) -> None:
    """Insert all of the jobs or none, and set their `task`. Raises `IntegrityError` if the key is taken.

    Without `flush`, jobs that have tasks are safe from a crash only a moment later, or once they have ended.
    """
    common = submission._asdict()
    needed = {job.share: job for job in new if job.share}
    if len(new) == 1 and not needed and not idempotency:
        database.execute(_INSERT_HITS, given=new, **common)
        return
    with brief_write(database, flush or not needed) as connection:
        task_of = _tasks_for(connection, submission, needed)
        for some in slices(new):
            for job in some:
                job.task = task_of[job.share] if job.share else None
            connection.execute(_INSERT_JOBS, common | {"given": some})
        if idempotency:
            connection.execute(idempotency_keys.insert(), idempotency._asdict())


def _tasks_for(
    connection: sa.Connection, submission: Submission, needed: dict[str, NewJob]
) -> dict[str, int]:
    """A task for each share. Shares are taken in sorted order, so that two submitters cannot deadlock."""
    rank = rank_of(submission.priority)
    common = submission._asdict() | {"rank": rank, "fresh": submission.replay_of is not None}
    task_of: dict[str, int] = {}
    joined: dict[str, int] = {}
    for missing in slices(sorted(needed)):
        while missing:  # a task that was in the way may finish before it can be joined
            rows = common | {"given": [needed[share] for share in missing]}
            task_of.update(connection.execute(_insert_tasks(connection.dialect.name), rows).all())
            if taken := [share for share in missing if share not in task_of]:
                joined.update(_join(connection, taken))
            missing = [share for share in taken if share not in joined]
    if joined:
        _promote(connection, list(joined.values()), rank)
    return task_of | joined


@cache
def _insert_tasks(dialect: str) -> Any:
    fixed = parameters(tasks, "model", "version", "memory", "time_limit", "rank", "fresh")
    insert = insert_given(tasks, given(tasks, "share", "kind", "operation"), dialect, **fixed)
    insert = insert.on_conflict_do_nothing(index_elements=["share"], index_where=IS_LIVE)
    return insert.returning(tasks.c.share, tasks.c.id)


def _join(connection: sa.Connection, shares: Sequence[str]) -> Sequence[Any]:
    """This lock lets a worker claim and finish the tasks, but holds off whoever would cancel them."""
    live = sa.select(tasks.c.share, tasks.c.id).where(among(tasks.c.share, shares), IS_LIVE)
    return connection.execute(live.with_for_update(read=True, key_share=True)).all()


def _promote(connection: sa.Connection, ids: Sequence[int], rank: int) -> None:
    """A shared task, and its parts, go as early as the most urgent of its jobs."""
    for column, new_rank in ((tasks.c.id, rank), (tasks.c.parent, rank + 1)):
        behind = sa.select(tasks.c.id).where(among(column, ids), tasks.c.rank > new_rank)
        unlocked = behind.with_for_update(key_share=True, skip_locked=True).correlate(None)
        connection.execute(tasks.update().where(tasks.c.id.in_(unlocked)).values(rank=new_rank))
