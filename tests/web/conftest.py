"""Servers that a module's tests share. Each test that changes a model takes a name of its own."""

import itertools
import shutil

import pytest

from pgmstore import Bulk, CaseSet, Marginals, read
from tests.models import student
from tests.web.server import Server
from tests.workers import ROOT

_numbers = itertools.count()


def stock(store):
    """Something of every kind."""
    store.commit("student", student(), "first", "ana")
    store.set_alias("student", "prod", 1)
    store.commit("espresso", read(ROOT / "examples" / "espresso.bif"))
    store.put_cases("pupils", {"pupil": ["007", "008"], "D": ["Easy", "Hard"]})
    store.add_schedule("nightly", "student@prod", Bulk(Marginals(["G"]), CaseSet("pupils")), "0 0 29 2 *")


@pytest.fixture(scope="module")
def server(sqlite_template, tmp_path_factory):
    """On the embedded default, where it runs jobs itself."""
    with Server(f"sqlite:///{shutil.copy(sqlite_template, tmp_path_factory.mktemp('store'))}") as running:
        stock(running.store)
        yield running
        assert "Traceback" not in running.log()


@pytest.fixture(scope="module")
def idle_server(postgres, postgres_template, redis):
    """On PostgreSQL and Redis with no worker, so its jobs stay queued, and with low limits."""
    postgres.start()
    redis.start()
    limits = ["--max-body=200k", "--max-upload=10k", "--max-batch=5", "--max-queued=8", "--max-memory=1G"]
    with Server(postgres.create_database(copy_of=postgres_template), redis.url, limits) as running:
        stock(running.store)
        yield running
        assert "Traceback" not in running.log()


@pytest.fixture
def name():
    return f"own{next(_numbers)}"
