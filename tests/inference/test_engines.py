"""Users' own engines, and the approximate ones."""

import numpy as np
import pytest
from hypothesis import given

from pgmstore import (
    MAP,
    BayesianNetwork,
    ImpossibleEvidenceError,
    Inference,
    InvalidQueryError,
    Joint,
    Marginals,
    Probability,
    TooExpensiveError,
    VariableElimination,
    factor_product,
    run,
)
from tests import brute_force
from tests.models import binary, grid, networks, random_evidence, seeds, student, traffic


class Naive(Inference):
    def query(self, variables, evidence):
        joint = factor_product(*self.factors).reduce(evidence)
        return joint.marginalize([name for name in joint.variables if name not in variables]).normalize()


def flat(marginals):
    return np.array([probability for states in marginals.values() for probability in states.values()])


@pytest.mark.parametrize("engine", [Naive, VariableElimination])
def test_an_engine_can_be_called_directly(engine):
    assert engine(traffic()).query(["A"], {"J": 0, "R": 1}).values == pytest.approx([0.6, 0.4])
    assert engine(student()).map_query("g", {"d": "easy"}) == {"G": "A"}


@given(networks, seeds)
def test_an_engine_that_defines_only_query_answers_like_the_default(model, seed):
    evidence, targets = random_evidence(model, seed), list(model.variables)[::-2]
    if brute_force.weights(model, evidence).sum() == 0:
        with pytest.raises(ImpossibleEvidenceError):
            run(model, Marginals(evidence=evidence, engine=Naive))
        return
    expected = flat(run(model, Marginals(evidence=evidence)))
    assert flat(run(model, Marginals(evidence=evidence, engine=Naive))) == pytest.approx(expected)
    assert run(model, Joint(targets, evidence, engine=Naive)).values == pytest.approx(
        brute_force.joint(model, targets, evidence)
    )
    for names in ([], targets):
        best = run(model, MAP(names, evidence, engine=Naive))
        assert best.probability == pytest.approx(run(model, MAP(names, evidence)).probability)


def test_the_base_prices_the_joint():
    with pytest.raises(TooExpensiveError):
        run(grid(8), MAP(engine=Naive))


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        (Marginals(engine="magic"), "no engine named 'magic'.*'compiled', 'elimination', 'loopy', 'sampling'"),
        (Marginals(engine=dict), "subclass of Inference"),
        (Marginals(engine="sampling:samples=0"), "samples=N from 1 up"),
        (Marginals(engine="compiled:seed=1"), "takes none"),
        (Probability({"G": "A"}, engine=Naive), "posteriors only"),
        (MAP(engine="loopy"), "only Marginals"),
    ],
)
def test_what_an_engine_cannot_do_is_explained(operation, cause):
    with pytest.raises(InvalidQueryError, match=cause):
        run(student(), operation)


def test_loopy_propagation_is_exact_on_a_tree_and_says_that_it_converged():
    evidence = {"L": 0, "S": {0: 0.2, 1: 0.9}}
    result = run(student(), Marginals(evidence=evidence, engine="loopy"))
    assert flat(result) == pytest.approx(flat(run(student(), Marginals(evidence=evidence))), abs=1e-7)
    assert result.approximation["converged"]
    assert "approximate" in repr(result)
    assert not run(grid(5), Marginals(engine="loopy:iterations=2")).approximation["converged"]


def test_loopy_propagation_answers_what_is_too_large_to_solve():
    small, large = grid(8), run(grid(40), Marginals(engine="loopy"))
    assert flat(run(small, Marginals(engine="loopy"))) == pytest.approx(flat(run(small, Marginals())), abs=0.02)
    assert flat(large).sum() == pytest.approx(1600)


@given(networks, seeds)
def test_samples_are_within_their_standard_errors(model, seed):
    evidence = random_evidence(model, seed)
    operation = Marginals(evidence=evidence, engine=f"sampling:samples=5000,seed={seed}")
    if brute_force.weights(model, evidence).sum() == 0:
        with pytest.raises((ImpossibleEvidenceError, TooExpensiveError)):
            run(model, operation)
        return
    result = run(model, operation)
    errors = np.abs(flat(result) - flat(run(model, Marginals(evidence=evidence))))
    assert (errors <= 5 * flat(result.approximation["standard_errors"]) + 2e-3).all()
    assert operation.load(operation.dump(result)).approximation == run(model, operation).approximation


@pytest.mark.parametrize("engine", ["loopy", "sampling"])
def test_approximate_engines_refuse_plainly_impossible_evidence(engine):
    model = BayesianNetwork([binary("A", [0.5]), binary("B", [1, 0], {"A": 2}), binary("C", [0.5])])
    with pytest.raises(ImpossibleEvidenceError):
        run(model, Marginals(["C"], {"A": 0, "B": 1}, engine=engine))
