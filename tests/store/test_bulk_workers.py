"""Bulk jobs and schedules under real workers."""

import itertools
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pgmstore import Bulk, CaseSet, JobCancelledError, Marginals, Store, run
from pgmstore.inference.budget import Budget
from pgmstore.operations.bulk.scorer import Scorer
from tests.models import grid, student
from tests.services import wait_until
from tests.workers import Worker

CENTRE = Marginals(["x6_6"])


def slow_bulk(model, chunks, seed):
    """Distinct cases, enough for so many chunks."""
    columns = [name for name in model.variables if name.startswith(("x0_", "x11_"))]
    rows = chunks * Scorer(model, CENTRE, columns, Budget()).chunk_rows()
    states = np.random.default_rng(seed).integers(2, size=(len(columns), rows))
    return Bulk(CENTRE, pa.table({"id": np.arange(rows), **dict(zip(columns, states, strict=True))}))


def is_under_way(job):
    progress = job.progress()
    return progress and progress.done


def test_a_killed_workers_job_ends_with_every_row_once_and_in_order(postgres_url, broker_url):
    model = grid(12)
    bulk = slow_bulk(model, 12, seed=1)
    with Store(postgres_url, broker_url) as store:
        store.commit("grid", model)
        with Worker(postgres_url, broker_url, lease=2) as worker:
            job = store.submit("grid", bulk)
            wait_until(lambda: is_under_way(job), interval=0.005)
            worker.kill()
        assert job.progress().done < len(bulk.cases), "it was killed too late to show anything"
        with Worker(postgres_url, broker_url, lease=2):
            answers = job.result(200).to_arrow()
    assert answers.select(bulk.cases.column_names) == bulk.cases
    some = np.linspace(0, len(answers) - 1, 50, dtype=int)
    expected = run(model, Bulk(CENTRE, bulk.cases.take(some))).to_arrow()
    np.testing.assert_allclose(answers["P(x6_6=0)"].take(some), expected["P(x6_6=0)"], atol=1e-12)
    assert answers["error"].null_count == len(answers)


def test_a_small_query_overtakes_a_bulk_job_which_can_be_cancelled_and_retried(postgres_url, broker_url):
    model = grid(12)
    with Store(postgres_url, broker_url) as store, Worker(postgres_url, broker_url, concurrency=1):
        store.commit("grid", model)
        store.commit("student", student())
        bulk = slow_bulk(model, 12, seed=2)
        job = store.submit("grid", bulk)
        wait_until(lambda: is_under_way(job), interval=0.005)
        assert store.run("student", Marginals("G"), 100)["G"]["A"] == pytest.approx(0.362)
        assert job.cancel(), "the bulk job was still going"
        with pytest.raises(JobCancelledError):
            job.result()
        assert len(job.retry().result(200)) == len(bulk.cases)


def test_three_workers_fire_each_due_time_once(postgres_url, broker_url, tmp_path):
    workers = [Worker(postgres_url, broker_url, concurrency=1) for _ in range(3)]
    with Store(postgres_url, broker_url) as store, workers[0], workers[1], workers[2]:
        store.commit("student", student())
        store.put_cases("term", {"D": ["Easy"], "I": ["Intelligent"]})
        bulk = Bulk(Marginals("G"), CaseSet("term"))
        store.add_schedule("often", "student", bulk, "*/2 * * * * *", output=tmp_path / "{date}-{time}.parquet")
        wait_until(lambda: len(store.schedule_runs("often")) >= 5, timeout=200)
        store.pause_schedule("often")
        wait_until(lambda: store.schedule_runs("often")[0].state != "running", timeout=200)
        runs = store.schedule_runs("often")[::-1]
        assert sorted(job.id for job in store.jobs().jobs) == sorted(run.job for run in runs)
    assert {run.state for run in runs} == {"succeeded"}
    for earlier, later in itertools.pairwise(runs):  # on a busy machine one run may stand for several times
        assert (later.missed_since or later.due) == earlier.due + timedelta(seconds=2)
        assert later.started_at >= earlier.finished_at
    assert sorted(map(str, tmp_path.iterdir())) == [run.output for run in runs]
    assert pq.read_table(runs[-1].output)["P(G=A)"].to_pylist() == pytest.approx([0.9])
