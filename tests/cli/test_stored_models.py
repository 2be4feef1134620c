"""The commands on a reference, where an operation is a job."""

import csv
import json
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from pgmstore import Annotations, MarkovNetwork, Note, Store, read, write
from tests.cli.command import pgmstore, pgmstore_json
from tests.models import loop, student


@pytest.fixture
def store(sqlite_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PGMSTORE_DATABASE_URL", sqlite_url)
    with Store() as store:
        store.commit("student", student())
        yield store


@pytest.mark.parametrize(
    "command",
    [
        "query G -e D=Easy --soft S=0:0.1,1:0.7",
        "query D I --joint",
        "map -e L=1",
        "probability -e G=A",
        "partition",
        "advise I",
        "sample --seed 5",
        "triangulate --heuristic H3",
        "convert --to markov",
    ],
)
def test_a_job_gives_what_the_file_gives_and_then_comes_from_the_cache(store, command):
    name, *arguments = command.split()
    write(student(), "student.json")
    local = pgmstore_json(name, "student.json", *arguments)
    first, second = (pgmstore_json(name, "student", *arguments) for _ in range(2))
    assert first == local | {"id": first["id"], "model": "student@1"}
    assert second == first | {"id": second["id"], "cached": True} and second["id"] != first["id"]
    printed = pgmstore(name, "student", *arguments)
    assert "from the cache" in printed.stderr
    assert printed.stdout == pgmstore(name, "student.json", *arguments).stdout


def test_detach_prints_the_id_of_a_job_with_the_terms_given(store):
    terms = "--author ana --tag case-7 --priority 3 --memory 1G --time-limit 1m"
    job = store.job(pgmstore("query", "student", "--detach", *terms.split()).stdout.strip())
    record = job.record()
    assert (record.state, record.author, record.tag) == ("queued", "ana", "case-7")
    assert (record.priority, record.memory, record.time_limit) == (3, 2**30, 60)
    assert job.result()["G"]["A"] == pytest.approx(0.362)
    assert pgmstore_json("map", "student", "--detach")["state"] == "queued"


def test_an_idempotency_key_gives_the_first_job_again(store):
    first, second = (pgmstore_json("query", "student", "--idempotency-key", "k") for _ in range(2))
    assert first == second


def test_an_estimate_leaves_no_job(store):
    assert pgmstore_json("query", "student", "--estimate")["model"] == "student@1"
    assert store.jobs().jobs == []


def test_as_of_uses_the_version_of_the_time_and_says_so(store):
    then = store.resolve("student").time.astimezone(UTC).isoformat()
    store.commit("student", student().replace(student().cpds["D"].with_column({}, [0.1, 0.9])))
    for command in ("query", "show"):
        outcome = pgmstore(command, "student", "--as-of", then, "--json")
        assert json.loads(outcome.stdout)["model"] == "student@1" and "was student@1" in outcome.stderr
    assert pgmstore_json("query", "student", "--as-of", datetime.now().date())["model"] == "student@2"
    pgmstore("query", "student", "--as-of", "2001-01-01", status=1)


def test_a_time_copied_from_a_table_means_that_very_move(store):
    store.commit("student", loop())
    for number in (1, 2, 1, 2):
        store.set_alias("student", "prod", number)
    moves = re.findall(r"^prod +(\d) +(\S+ \S+)", pgmstore("log", "student@prod").stdout, re.MULTILINE)
    meant = [pgmstore_json("show", "student@prod", "--as-of", time)["model"] for _, time in moves]
    assert meant == ["student@2", "student@1", "student@2", "student@1"]


def test_convert_commits_a_version_that_names_its_source_and_job(store):
    notes = Annotations("Study group", variables={"A": Note("Alice")})
    store.commit("loop", MarkovNetwork(loop().tables, annotations=notes))
    record = pgmstore_json("convert", "loop", "--to", "bayesian", "--commit", "directed", "--author", "ana")
    version = store.resolve(record["committed"])
    assert (version.ref, version.source, version.job, version.author) == ("directed@1", "loop@1", record["id"], "ana")
    assert (store.load(version).kind, store.load(version).annotations) == ("bayesian", notes)


def test_export_gives_back_the_model_or_its_cells(store):
    pgmstore("export", "student@1", "student.bif.gz")
    assert read("student.bif.gz") == student()
    pgmstore("export", "student", "cells.CSV")
    pgmstore("export", "student.bif.gz", "local.csv")
    stored, local = (list(csv.reader(Path(name).read_text().splitlines())) for name in ("cells.CSV", "local.csv"))
    assert stored[0] == ["model", "version", "table_number", "cell", "variable", "state", "given", "value"]
    assert stored[6] == ["student", "1", "3", "1", "G", "A", "I=Dumb, D=Hard", "0.05"] and len(stored) == 27
    assert local[1:] == [["student.bif.gz", "", *row[2:]] for row in stored[1:]]


def test_an_unknown_model_lists_the_known_ones(store):
    assert "'student'" in pgmstore("query", "studnet", status=1).stderr


def test_a_timeout_names_the_job_that_no_worker_took(store, broker_url):
    outcome = pgmstore("query", "student", "--timeout", "0.1", status=1, env={"PGMSTORE_BROKER_URL": broker_url})
    assert store.jobs(state="queued").jobs[0].id in outcome.stderr


def test_ctrl_c_cancels_the_job(store, broker_url, monkeypatch):
    monkeypatch.setenv("PGMSTORE_BROKER_URL", broker_url)
    with subprocess.Popen([sys.executable, "-m", "pgmstore", "query", "student"], stderr=subprocess.PIPE) as command:
        assert b"worker" in command.stderr.readline()  # it is waiting, and says that nobody is there
        command.send_signal(signal.SIGINT)
        assert command.wait() == 130
    assert [job.state for job in store.jobs().jobs] == ["cancelled"]


def test_a_cached_query_imports_no_heavy_library(store):
    pgmstore("query", "student")
    command = [sys.executable, "-X", "importtime", "-m", "pgmstore", "query", "student"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}
    assert "sqlalchemy" in imported
    assert not imported & {"alembic", "celery", "fastapi", "networkx", "numba", "psycopg", "pyarrow", "rich"}
