"""Models that are too large for brute force, some with cells of every magnitude, against the engine in logs."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from pgmstore import MAP, Factor, Joint, Marginals, MarkovNetwork, PartitionFunction, run
from tests.models import seeds


def wide_model(seed, decades, zeros):
    random = np.random.default_rng(seed)
    sizes = {f"v{i}": int(random.choice([1, 2, 3, 5, 9, 14])) for i in range(random.integers(6, 11))}
    scopes = [
        {name: sizes[name] for name in random.permutation(list(sizes))[: random.integers(1, 4)]} for _ in range(11)
    ]

    def cells(count):
        return 10 ** random.uniform(-decades, decades, count) * (random.random(count) >= zeros)

    return MarkovNetwork((Factor(scope, cells(int(np.prod(list(scope.values()))))) for scope in scopes), sizes)


@settings(max_examples=100)
@given(seeds, st.sampled_from([1, 30, 150, 300]), st.sampled_from([0, 0.1, 0.6]), st.sampled_from([None, 2**25 - 1]))
def test_the_compiled_engine_agrees(seed, decades, zeros, memory):
    model, evidence = wide_model(seed, decades, zeros), {"v0": 0}

    def both(operation, *arguments):
        return run(model, operation(*arguments, evidence), memory), run(
            model, operation(*arguments, evidence, engine="elimination")
        )

    ours, theirs = both(PartitionFunction)
    assert ours.log_value == pytest.approx(theirs.log_value, abs=1e-9)
    if theirs.log_value == -np.inf:
        return
    for targets in ([], ["v3"]):
        ours, theirs = both(Marginals, targets)
        for name in theirs:
            assert ours[name] == pytest.approx(theirs[name], abs=1e-9)
    ours, theirs = both(Joint, ["v4", "v1"])
    assert ours.cells == pytest.approx(theirs.cells, abs=1e-9)
    for targets in ([], ["v2", "v5"]):
        ours, theirs = both(MAP, targets)
        assert ours.log_probability == pytest.approx(theirs.log_probability, abs=1e-9)
        chosen = run(model, PartitionFunction(evidence | ours.assignment, engine="elimination")).log_value
        assert chosen - run(model, PartitionFunction(evidence)).log_value == pytest.approx(
            ours.log_probability, abs=1e-9
        )
