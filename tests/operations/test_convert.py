import pytest
from hypothesis import given

from pgmstore import Convert, Factor, InvalidModelError, InvalidQueryError, Marginals, MarkovNetwork, run
from tests import brute_force
from tests.models import grid, loop, networks, traffic


@pytest.mark.parametrize("to", ["markov", "bayesian"])
@given(networks)
def test_conversion_keeps_the_joint(to, model):
    result = run(model, Convert(to))
    assert (result.model.kind, result.model.variables) == (to, model.variables)
    assert brute_force.joint(result.model) == pytest.approx(brute_force.joint(model), abs=1e-12)
    assert sorted(map(sorted, result.model.edges)) == sorted(map(sorted, [*model.edges, *result.added_edges]))
    if (model.kind, to) == ("markov", "bayesian"):
        assert not result.model.immoralities()


def test_moralising_marries_parents():
    assert set(run(traffic(), Convert("markov")).added_edges) == {("A", "R"), ("G", "J")}


def test_a_loop_becomes_five_arcs():
    assert len(run(loop(), Convert("bayesian")).model.edges) == 5


def test_a_lattice_keeps_its_marginals():
    before, after = run(grid(6), Marginals()), run(run(grid(6), Convert("bayesian")).model, Marginals())
    assert [after[name]["0"] for name in before] == pytest.approx([states["0"] for states in before.values()])


def test_bad_requests():
    with pytest.raises(InvalidQueryError, match="'markov' or 'bayesian'"):
        Convert("factor graph")
    with pytest.raises(InvalidModelError, match="weight zero"):
        run(MarkovNetwork([Factor({"A": 2}, [0, 0])]), Convert("bayesian"))
