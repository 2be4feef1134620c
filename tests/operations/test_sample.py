import numpy as np
import pyarrow.csv
import pytest
from hypothesis import given

from pgmstore import BayesianNetwork, ImpossibleEvidenceError, InvalidQueryError, Sample, run
from tests import brute_force
from tests.models import networks, random_evidence, seeds, student

ROWS = 20_000


@given(networks, seeds)
def test_draws_follow_the_posterior(model, seed):
    evidence = random_evidence(model, seed)
    if brute_force.weights(model, evidence).sum() == 0:
        with pytest.raises(ImpossibleEvidenceError):
            run(model, Sample(ROWS, seed, evidence))
        return
    expected, counts = ROWS * brute_force.joint(model, None, evidence), np.zeros(model.variables.sizes)
    np.add.at(counts, tuple(run(model, Sample(ROWS, seed, evidence)).positions.values()), 1)
    assert not counts[expected == 0].any()
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + 5).all()


def test_the_seed_decides_the_table(tmp_path):
    first = run(student(), Sample(50, 1, {"L": 0, "D": "Easy"}))
    assert first == run(student(), Sample(50, 1, {"D": "easy", "L": "0"})) != run(student(), Sample(50, 2, {"L": 0}))
    first.write(tmp_path / "draws.csv")
    assert pyarrow.csv.read_csv(tmp_path / "draws.csv")["G"].to_pylist() == first.to_arrow()["G"].to_pylist()


def test_a_bayesian_network_of_any_treewidth_is_drawn_forwards():
    arcs = [((r, c), (r + down, c + 1 - down)) for r in range(39) for c in range(39) for down in (0, 1)]
    model = BayesianNetwork.from_edges((str(parent), str(child)) for parent, child in arcs)
    assert run(model, Sample(10)).to_arrow().shape == (10, len(model.variables))


def test_rows_must_be_a_count():
    with pytest.raises(InvalidQueryError, match="rows must be a whole number"):
        Sample(-1)
