"""F1: reading a BIF file, beside pyAgrum; and how the time to read each format grows with the file."""

import gzip
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import pyagrum as gum

from benchmarks.figures import LARGE_NETWORKS, Figure, mean_and_worst
from pgmstore import BayesianNetwork, TabularCPD, from_pyagrum, read, write
from pgmstore.formats import FORMATS
from tests.data import network_path


def best_time(function, path, seconds=0.5):
    """The least processor time of at least three calls."""
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.process_time()
        function(str(path))
        times.append(time.process_time() - start)
    return min(times)


def renamed(model, prefix, state_name):
    def scope(variables):
        return {prefix + name: list(map(state_name, states)) for name, states in variables.items()}

    return [
        TabularCPD(prefix + cpd.variable, list(map(state_name, cpd.states)), cpd.values, scope(cpd.parents))
        for cpd in model.tables
    ]


def plain_file(name, folder):
    """The published file, unzipped. pyAgrum refuses the states of `child`, so both sides get others."""
    path = folder / f"{name}.bif"
    if name == "child":
        cpds = renamed(read(network_path(name)), "", lambda state: re.sub(r"\W", "_", f"s{state}"))
        write(BayesianNetwork(cpds), path)
    else:
        path.write_bytes(gzip.decompress(network_path(name).read_bytes()))
    return path


def check(path):
    ours, theirs = read(path), from_pyagrum(gum.loadBN(str(path)))
    assert ours.variables == theirs.variables
    for mine, other in zip(ours.factors, theirs.factors, strict=True):
        np.testing.assert_allclose(other.spread(mine.scope).ravel(), mine.cells, atol=1e-6)


def reading(seed):
    with tempfile.TemporaryDirectory() as folder:
        ratios = {}
        for name in LARGE_NETWORKS:
            path = plain_file(name, Path(folder))
            check(path)
            ratios[name] = best_time(gum.loadBN, path, 0.3) / best_time(read, path, 0.3)
        child = ratios.pop("child")
        yield from mean_and_worst("F1", "Read a BIF file, × pyAgrum", ratios, mean=2, worst=1)
        yield Figure("F1", "The same for child, which pyAgrum reads only with its states renamed", child)


def growth(seed):
    munin = read(network_path("munin"))
    ten = BayesianNetwork(cpd for copy in range(10) for cpd in renamed(munin, f"c{copy}_", str))
    with tempfile.TemporaryDirectory() as folder:
        for name in FORMATS:
            small, large = Path(folder, f"small.{name}"), Path(folder, f"large.{name}")
            write(munin, small)
            write(ten, large)
            assert read(large) == ten
            ratio = best_time(read, large) / best_time(read, small)
            yield Figure("F1", f"Time to read ten munins as {name}, × one", ratio)


ROWS = {"F1": reading, "F1-growth": growth}
