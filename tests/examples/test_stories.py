"""The three examples that use the product from end to end, each in a process of its own."""

import itertools
import os
import subprocess
import sys

from pgmstore import Store
from tests.web.server import Server
from tests.workers import ROOT, Worker


def example(name, *arguments, folder, **env):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not list(folder.iterdir())
    return [line.strip() for line in done.stdout.splitlines()]


def test_the_audit_finds_the_slip_and_the_jobs_that_it_reached(tmp_path):
    assert [line for line in example("audit.py", folder=tmp_path) if not line.endswith("?")] == [
        "support set it to 0.02 in version 17, saying 'Refit Beans'.",
        "The diagnosis flipped for 1 of 4 machines.",
        "Machine 008 went from worn to good.",
        "14 jobs, from call-17 to call-30.",
        "With the old number, 14 of their 14 answers would have been different.",
        "Yes.",
    ]


def test_the_nightly_runs_fail_on_a_renamed_state_and_then_recover(tmp_path):
    lines = example("nightly.py", folder=tmp_path)
    first, broken, mended = lines[1:3], lines[5:7], lines[8:10]
    assert all(line.endswith(", 0.699]") for line in first)
    assert lines[3].endswith("It cannot answer 1 of the 2 cases.")
    assert all("failed" in line and "attling' is not a state of 'Noise'" in line for line in broken)
    assert mended == [line.replace("@1", "@2") for line in first]
    assert lines[10] == "Written: database-1.csv database-2.csv sheet-1.csv sheet-2.csv"


def test_the_application_is_answered_through_a_promotion_and_a_rollback(postgres_url, broker_url, tmp_path):
    env = {"PGMSTORE_DATABASE_URL": postgres_url, "PGMSTORE_BROKER_URL": broker_url, "no_proxy": "127.0.0.1"}
    with (
        Worker(postgres_url, broker_url, concurrency=1),
        Worker(postgres_url, broker_url, concurrency=1),
        Server(postgres_url, broker_url) as server,
    ):
        lines = example("application.py", server.url, folder=tmp_path, **env)
    assert lines[:3] == [f"Every client is on example-shop@{number}." for number in (1, 2, 1)]
    with Store(postgres_url, "") as store:
        jobs = store.jobs("example-shop", limit=10_000).jobs
        over_http = [job.model for job in jobs if job.author == "example-shop"]
    assert len(jobs) == sum(int(line.partition(": ")[2].split()[0]) for line in lines[3:])
    assert {job.state for job in jobs} == {"succeeded"}
    assert [ref[-1] for ref, _ in itertools.groupby(over_http)] == ["1", "2", "1"]
