import pytest

from pgmstore import Store
from tests.cli.command import pgmstore, pgmstore_json
from tests.models import student


@pytest.fixture(autouse=True)
def committed(sqlite_url, monkeypatch):
    monkeypatch.setenv("PGMSTORE_DATABASE_URL", sqlite_url)
    with Store() as store:
        store.commit("student", student())


def detach(*arguments):
    return pgmstore(*arguments, "--detach").stdout.strip()


def test_a_detached_job_is_waited_for_and_shown():
    job = detach("query", "student", "G", "-e", "d=easy", "--author", "ana", "--tag", "case\x1b[31m 7")
    assert "1 job queued" in pgmstore("status").stdout
    assert pgmstore_json("status")["oldest_queued"]["id"] == job
    assert "0.48" in pgmstore("jobs", "wait", job).stdout

    done, shown = pgmstore_json("jobs", "wait", job), pgmstore_json("jobs", "show", job.upper())
    assert done.keys() == {"id", "model", "state", "cached", "result"}
    assert done.items() <= shown.items()
    assert (shown["author"], shown["reference"], shown["digest"]) == ("ana", "student", student().digest)
    text = pgmstore("jobs", "show", job).stdout
    assert all(fact in text for fact in ("ana", "case\\x1b[31m 7", "student@1", '"D":"Easy"', "succeeded"))


def test_rows_are_fetched_into_a_file(tmp_path):
    pgmstore("jobs", "wait", detach("sample", "student", "--rows", 3), "-o", tmp_path / "rows.csv")
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 4
    refused = pgmstore("jobs", "wait", detach("query", "student"), "-o", tmp_path / "no.csv", status=1)
    assert "no rows" in refused.stderr


def test_cancel_and_retry():
    job = detach("query", "student")
    assert pgmstore_json("jobs", "cancel", job)["state"] == "cancelled"
    assert "was cancelled" in pgmstore("jobs", "wait", job, status=1).stderr
    assert pgmstore_json("jobs", "wait", job, status=1)["state"] == "cancelled"
    retry = pgmstore("jobs", "retry", job).stdout.strip()
    pgmstore("jobs", "wait", retry)
    assert pgmstore_json("jobs", "show", retry)["retry_of"] == job
    assert "already succeeded" in pgmstore("jobs", "cancel", retry, status=1).stderr
    assert "no job" in pgmstore("jobs", "show", "nothing", status=1).stderr


def test_list_filters_and_pages():
    first, second = detach("query", "student", "--author", "ana"), detach("map", "student")

    def listed(*options):
        return [job["id"] for job in pgmstore_json("jobs", "list", *options)["jobs"]]

    assert listed("--model", "student", "--versions", "1..3", "--state", "Queued") == [second, first]
    assert listed("--author", "ana") == listed("--cursor", second) == [first]
    assert listed("--model", "student", "--versions", "0..") == [second, first]
    assert listed("--model", "student", "--versions", "0") == []
    assert listed("--until", "2020-01-01") == []
    assert f"--cursor {second}" in pgmstore("jobs", "list", "--limit", 1).stderr
    pgmstore("jobs", "list", "--model", "student", "--versions", "old", status=2)


def test_prune():
    job = pgmstore_json("query", "student")["id"]
    assert "Would remove" in pgmstore("prune", "--older-than", "0s", "--dry-run").stdout
    assert pgmstore_json("prune", "--older-than", "30d")["results"] == 0
    assert pgmstore_json("prune", "--older-than", "0s")["results"] == 1
    assert "pruned" in pgmstore("jobs", "wait", job, status=1).stderr
    assert pgmstore_json("prune", "--older-than", "0s", "--jobs")["jobs"] == 1
    assert "complete from" in pgmstore("jobs", "list").stderr
