"""Real networks against answers from elsewhere."""

import gzip
import json
import math
from functools import cache

import numpy as np
import pytest

from pgmstore import MAP, Marginals, PartitionFunction, Probability, read, run
from pgmstore.formats import read_evidence
from tests.data import NETWORKS, data_path, network_path


@cache
def answers(folder):
    return json.loads(gzip.decompress(data_path(f"{folder}/answers.json.gz").read_bytes()))


@pytest.mark.parametrize(
    ("name", "engine"), [*((name, None) for name in NETWORKS), ("alarm", "elimination"), ("pigs", "elimination")]
)
def test_bayesian_networks(name, engine):
    model = read(network_path(name))
    for expected in answers("networks")[name]:
        evidence = expected["evidence"]
        for _ in range(1 if engine else 2):
            marginals = run(model, Marginals(evidence=evidence, engine=engine))
            for variable, states in expected["marginals"].items():
                assert marginals[variable] == pytest.approx(states, abs=1e-9)
            for _ in range(0 if engine else 12):  # often enough for a tape to take over
                run(model, Marginals(evidence=evidence))
        likelihood = run(model, Probability(evidence, engine=engine)).log_probability
        assert likelihood == pytest.approx(expected["log_probability"], abs=1e-9)
        best = run(model, MAP(evidence=evidence, engine=engine))
        assert best.log_probability == pytest.approx(expected["mpe_log_probability"], abs=1e-9)
        together = run(model, Probability(evidence | best.assignment)).log_probability
        assert together - likelihood == pytest.approx(best.log_probability, abs=1e-9)


@pytest.mark.parametrize(
    "name", ["Alchemy_11", "Grids_13", "Pedigree_11", "Promedus_17", "Segmentation_11", "linkage_21", "relational_3"]
)
@pytest.mark.parametrize("memory", [None, 2**24])
def test_competition_problems(name, memory):
    model, expected = read(data_path(f"uai2014/{name}.uai.gz")), answers("uai2014")[name]
    evidence = read_evidence(data_path(f"uai2014/{name}.uai.evid"), model)
    marginals = run(model, Marginals(evidence=evidence), memory=memory)
    found = [probability for states in marginals.values() for probability in states.values()]
    assert found == pytest.approx(np.concatenate(expected["marginals"]), abs=1e-5)
    log10 = run(model, PartitionFunction(evidence), memory=memory).log_value / math.log(10)
    assert float(f"{log10:.6g}") == expected["log10_partition"]
