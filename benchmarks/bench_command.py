"""C1 and C2: how long the command takes from start to finish."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pgmstore
from benchmarks.figures import Figure
from benchmarks.peers import draw_evidence
from pgmstore import Marginals, Store, read, run
from tests.data import network_path
from tests.services import Postgres, Redis

PGMSTORE = str(Path(sys.executable).with_name("pgmstore"))
BASELINE = [sys.executable, "-c", "import numpy, sqlalchemy"]
ROUNDS = 9


def timed(command, **variables):
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | variables)
    return time.perf_counter() - start, done


def question(model, seed):
    """The options for some evidence, and the posteriors that it gives."""
    (evidence,) = draw_evidence(model, 1, len(model.variables) // 5, np.random.default_rng(seed))
    return [f"-e{name}={state}" for name, state in evidence.items()], run(model, Marginals((), evidence))


def check(done, expected):
    marginals = json.loads(done.stdout)["result"]["marginals"]
    for name, posterior in expected.items():
        assert np.allclose(list(marginals[name].values()), list(posterior.values()), rtol=0, atol=1e-9)


def short_commands(seed, where, database_url, broker_url):
    model = read(network_path("alarm"))
    evidence, expected = question(model, seed)
    with Store(database_url, broker_url="") as store:
        store.commit("alarm", model)
        store.commit("alarm", model.replace(model.cpds["HYPOVOLEMIA"].with_column({}, [0.3, 0.7])))
    query = [PGMSTORE, "query", "alarm@1", *evidence]
    check(timed([*query, "--json"], PGMSTORE_DATABASE_URL=database_url, PGMSTORE_BROKER_URL="")[1], expected)
    commands = {
        "query, cached": (query, "from the cache"),
        "log": ([PGMSTORE, "log", "alarm"], "HYPOVOLEMIA"),
        "diff": ([PGMSTORE, "diff", "alarm@1", "alarm@2"], "HYPOVOLEMIA"),
    }
    ratios = {name: [] for name in commands}
    for _ in range(ROUNDS):
        baseline, _ = timed(BASELINE)
        for name, (command, sign) in commands.items():
            seconds, done = timed(command, PGMSTORE_DATABASE_URL=database_url, PGMSTORE_BROKER_URL=broker_url)
            assert sign in done.stdout + done.stderr
            ratios[name].append(seconds / baseline)
    for name, each in ratios.items():
        what = f"pgmstore {name}, on {where} / importing NumPy and SQLAlchemy"
        yield Figure("C1", what, statistics.median(each), at_most=2)


def c1(seed):
    compileall.compile_dir(Path(pgmstore.__file__).parent, quiet=1)  # as installing a package does
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres, Redis() as redis:
        yield from short_commands(seed, "SQLite", f"sqlite:///{folder}/store.db", "")
        yield from short_commands(seed, "PostgreSQL", postgres.create_database(), redis.url)


def c2(seed):
    evidence, expected = question(read(network_path("alarm")), seed)
    command = [PGMSTORE, "query", str(network_path("alarm")), *evidence, "--json"]
    with tempfile.TemporaryDirectory() as empty:
        first, done = timed(command, NUMBA_CACHE_DIR=empty)
        assert "Compiling" in done.stderr
        check(done, expected)
        second, done = timed(command, NUMBA_CACHE_DIR=empty)
        assert "Compiling" not in done.stderr
    yield Figure("C2", "The first query after installing, which compiles", first, at_most=30, unit=" s")
    yield Figure("C2", "The next, which loads the kernels from disk", second, unit=" s")


ROWS = {"C1": c1, "C2": c2}
