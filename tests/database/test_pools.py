"""Which connections Stores share, and when those close."""

import multiprocessing
import shutil
import subprocess
import sys

import pytest

from pgmstore import NotFoundError, Store
from pgmstore.database import pools
from pgmstore.database.connection import Database
from tests.database.test_connection import ADD
from tests.models import student
from tests.services import wait_until
from tests.store.sql import query

OURS = "pg_stat_activity WHERE datname = current_database() AND application_name = 'pgmstore'"


def sessions(url, column="pid"):
    return query(f"{url}?application_name=test", f"SELECT {column} FROM {OURS}")


def drop_sessions(url):
    assert sessions(url, "pg_terminate_backend(pid, 60000)") == [(True,)]


def commit_and_close(url, name="m"):
    with Store(url) as store:
        store.commit(name, student())


@pytest.fixture
def long_linger(monkeypatch):
    monkeypatch.setattr(pools, "LINGER_SECONDS", 600)
    yield
    pools.close_lingering()


def test_open_stores_share_their_connections_which_close_soon_after_the_last(postgres_url):
    with Store(postgres_url) as first:
        first.commit("m", student())
        with Store(postgres_url) as second:
            second.load("m")
            wait_until(lambda: len(sessions(postgres_url)) == 1)
        wait_until(lambda: len(sessions(postgres_url)) == 1)
    wait_until(lambda: not sessions(postgres_url))
    Store(postgres_url).load("m")  # which is collected, not closed
    wait_until(lambda: not sessions(postgres_url))


def test_the_next_store_takes_over_a_lingering_connection_but_no_model(postgres_url, long_linger):
    commit_and_close(postgres_url)
    lingering = sessions(postgres_url)
    with Store(postgres_url) as first:
        model = first.load("m")
    with Store(postgres_url) as second:
        assert second.load("m") == model and second.load("m") is not model
    assert len(lingering) == 1 and sessions(postgres_url) == lingering


def test_a_lingering_connection_that_the_server_dropped_is_no_error(postgres_url, long_linger):
    commit_and_close(postgres_url)
    drop_sessions(postgres_url)
    commit_and_close(postgres_url, "n")
    database = Database(postgres_url)
    for name in "ab":  # a lone write is never repeated, so something else must find the connection dead
        drop_sessions(postgres_url)
        database.execute(ADD, name=name)
        database.close()
    assert len(query(postgres_url, "SELECT name FROM pgm_models")) == 4


@pytest.mark.parametrize("force", ["", "WITH (FORCE)"])
def test_a_database_can_be_dropped_and_made_again_just_after_closing(postgres, postgres_url, force):
    name = postgres_url.rpartition("/")[2]
    commit_and_close(postgres_url, "old")
    postgres.execute(f"DROP DATABASE {name} {force}")
    postgres.execute(f"CREATE DATABASE {name}")
    with Store(postgres_url) as store:
        with pytest.raises(NotFoundError):
            store.load("old")
        assert store.commit("new", student()).number == 1


def test_a_fork_closes_lingering_connections_and_the_childs_close_too(postgres_url):
    def child():
        commit_and_close(postgres_url, "n")
        wait_until(lambda: not sessions(postgres_url))

    commit_and_close(postgres_url)
    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    assert pools.shared_pool(Database(postgres_url).url).engine.pool.checkedin() == 0
    process.join()
    assert process.exitcode == 0


@pytest.mark.parametrize("ending", ["store.close()", "pass"])
def test_a_process_that_exits_closes_its_connections_and_does_not_wait(postgres_url, ending):
    program = f"""
import pgmstore.database.pools
pgmstore.database.pools.LINGER_SECONDS = 600
store = pgmstore.Store({postgres_url!r})
store.models()
{ending}"""
    assert subprocess.run([sys.executable, "-Xdev", "-c", program], capture_output=True, timeout=120).stderr == b""
    wait_until(lambda: not sessions(postgres_url))
    abandoned = "SELECT sessions_abandoned FROM pg_stat_database WHERE datname = current_database()"
    assert query(postgres_url, abandoned) == [(0,)]


def test_an_sqlite_file_holds_everything_once_its_store_is_closed(tmp_path):
    commit_and_close(f"sqlite:///{tmp_path}/store.db")
    assert [path.name for path in tmp_path.iterdir()] == ["store.db"]
    with Store(f"sqlite:///{shutil.copy(tmp_path / 'store.db', tmp_path / 'copy.db')}") as copy:
        assert copy.load("m") == student()


def test_a_new_store_does_not_read_a_file_that_was_deleted(tmp_path):
    with Store(f"sqlite:///{tmp_path}/store.db") as old:
        old.commit("old", student())
        old.models()
        for path in tmp_path.iterdir():
            path.unlink()
        with Store(f"sqlite:///{tmp_path}/store.db") as new:
            new.commit("new", student())
            assert [model.name for model in new.models()] == ["new"]
