"""Small cases with known answers, and faults that other libraries have had, under every exact strategy."""

import math

import numpy as np
import pytest

from pgmstore import (
    MAP,
    BayesianNetwork,
    Factor,
    ImpossibleEvidenceError,
    Joint,
    Marginals,
    MarkovNetwork,
    PartitionFunction,
    Probability,
    TabularCPD,
    ValueOfInformation,
    run,
)
from tests.inference.strategies import EXACT_ENGINES
from tests.models import binary, loop, student, traffic

pytestmark = pytest.mark.parametrize("engine", EXACT_ENGINES)


def posterior(model, name, evidence, engine):
    return list(run(model, Marginals([name], evidence, engine=engine))[name].values())


def witnessed(first_rows):
    """A root of prior .3, .7 whose children are all observed in their first state."""
    children = [binary(f"c{i}", row, {"root": 2}) for i, row in enumerate(first_rows)]
    return BayesianNetwork([binary("root", [0.3]), *children]), {child.variable: 0 for child in children}


def test_student(engine):
    model, bright = student(), {"D": "Easy", "I": "Intelligent"}
    assert posterior(model, "G", {}, engine) == pytest.approx([0.362, 0.2884, 0.3496])
    assert posterior(model, "G", bright, engine) == pytest.approx([0.9, 0.08, 0.02])
    assert posterior(model, "D", bright, engine) == [1, 0]
    for evidence in ({}, bright):
        assert run(model, MAP(["G"], evidence, engine=engine)).assignment == {"G": "A"}
    best = run(model, MAP(engine=engine))
    assert best.assignment == {"D": "Hard", "I": "Dumb", "G": "C", "L": "0", "S": "0"}
    assert best.probability == pytest.approx(0.184338)
    advice = run(model, ValueOfInformation("I", engine=engine))
    assert list(advice) == ["S", "G", "L", "D"]
    assert list(advice.values()) == pytest.approx([0.431492, 0.200718, 0.090672, 0], abs=1e-6)


def test_traffic(engine):
    swapped = traffic().replace(binary("J", [0.9, 0.6, 0.7, 0.1], {"R": 2, "A": 2}))
    assert posterior(traffic(), "A", {"J": 0, "R": 1}, engine) == pytest.approx([0.6, 0.4])
    assert posterior(swapped, "A", {"J": 0, "R": 1}, engine) == pytest.approx([7 / 11, 4 / 11])


def test_loop(engine):
    assert run(loop(), PartitionFunction(engine=engine)).value == pytest.approx(200_120_002, rel=1e-13)


def test_impossible_evidence_that_pruning_would_hide(engine):
    model = BayesianNetwork([binary("A", [0.5]), binary("B", [1, 0], {"A": 2}), binary("C", [0.5])])
    for operation in (Marginals, Joint, MAP):
        with pytest.raises(ImpossibleEvidenceError):
            run(model, operation(["C"], {"A": 0, "B": 1}, engine=engine))
    zero = run(model, Probability({"A": 0, "B": 1}, engine=engine))
    assert (zero.probability, zero.log_probability) == (0, -math.inf)


def test_impossible_evidence_that_no_single_factor_shows(engine):
    differ = [Factor(dict.fromkeys(pair, 2), [0, 1, 1, 0]) for pair in ("AB", "BC", "CA")]
    for operation in (Marginals(engine=engine), MAP(engine=engine), Probability({"A": 0}, engine=engine)):
        with pytest.raises(ImpossibleEvidenceError):
            run(MarkovNetwork(differ), operation)


def test_equal_factors_both_count(engine):
    assert posterior(MarkovNetwork([Factor({"A": 2}, [1, 3])] * 2), "A", {}, engine) == pytest.approx([0.1, 0.9])


def test_marginal_map_differs_from_the_mpe(engine):
    model = MarkovNetwork([Factor({"a": 2, "b": 2}, [0, 3, 2, 2])])
    marginal, whole = run(model, MAP(["a"], engine=engine)), run(model, MAP(engine=engine))
    assert (marginal.assignment, marginal.probability) == ({"a": "1"}, pytest.approx(4 / 7))
    assert (whole.assignment, whole.probability) == ({"a": "0", "b": "1"}, pytest.approx(3 / 7))


def test_the_mpe_of_a_long_chain(engine):
    links = [binary(i, [0.9, 0.2], {i - 1: 2}) for i in range(1, 1000)]
    best = run(BayesianNetwork([binary(0, [0.6]), *links]), MAP(engine=engine), memory=2**26)
    assert set(best.assignment.values()) == {"0"}
    assert best.log_probability == pytest.approx(math.log(0.6) + 999 * math.log(0.9))


def test_marginal_map_does_not_join_targets_that_nothing_connects(engine):
    roots = [binary(f"r{i}", [0.4]) for i in range(60)]
    leaves = [binary(f"l{i}", [0.9, 0.4], {f"r{i}": 2}) for i in range(60)]
    best = run(BayesianNetwork(roots + leaves), MAP([leaf.variable for leaf in leaves], engine=engine))
    assert best.log_probability == pytest.approx(60 * math.log(0.6))


def test_soft_evidence_leaves_no_trace(engine):
    model = BayesianNetwork([binary("A", [0.3])])
    assert posterior(model, "A", {"A": {0: 0.8, 1: 0.2}}, engine) == pytest.approx([12 / 19, 7 / 19])
    assert posterior(model, "A", {}, engine) == pytest.approx([0.3, 0.7])
    assert run(model, Probability({"A": {0: 8, 1: 2}}, engine=engine)).probability == pytest.approx(3.8)


def test_states_are_names_and_never_positions(engine):
    model = BayesianNetwork([TabularCPD("A", [2, 1, 0], [0.2, 0.3, 0.5]), TabularCPD("B", ["None", "x"], [0.1, 0.9])])
    assert posterior(model, "A", {"A": 0}, engine) == [0, 0, 1]
    assert posterior(model, "B", {"B": None}, engine) == pytest.approx([0.1, 0.9])


def test_many_observations_do_not_underflow(engine):
    model, evidence = witnessed([[0.1, 0.2]] * 400)
    assert posterior(model, "root", evidence, engine) == pytest.approx([3 / 7 * 0.5**400, 1], rel=1e-9, abs=0)
    log_probability = run(model, Probability(evidence, engine=engine)).log_probability
    assert log_probability == pytest.approx(math.log(0.7) + 400 * math.log(0.2))


def test_observations_that_cancel_give_the_prior_again(engine):
    model, evidence = witnessed([[0.9, 0.1]] * 400 + [[0.1, 0.9]] * 400)
    assert posterior(model, "root", evidence, engine) == pytest.approx([0.3, 0.7])
    assert run(model, Joint(["root"], evidence, engine=engine)).values == pytest.approx([0.3, 0.7])
    assert run(model, MAP((), evidence, engine=engine)).probability == pytest.approx(0.7)


def test_a_state_that_underflowed_is_revived_by_later_evidence(engine):
    copies = [binary(i, [1, 0], {i - 1: 2}) for i in range(1, 8)]
    model = BayesianNetwork([binary(0, [0.3]), *copies])
    evidence = {i: {0: 1e-200, 1: 1} if i < 4 else {0: 1, 1: 1e-200} for i in range(8)}
    assert posterior(model, "3", evidence, engine) == pytest.approx([0.3, 0.7])
    assert run(model, Probability(evidence, engine=engine)).log_probability == pytest.approx(-800 * math.log(10))


@pytest.mark.parametrize("tiny", [1e-300, 5e-324])
def test_evidence_of_tiny_probability_is_possible(engine, tiny):
    model = BayesianNetwork(
        [TabularCPD("A", 2, [tiny, 1]), binary("B", [0.5, 0], {"A": 2}), binary("C", [0.2, 1], {"A": 2})]
    )
    assert posterior(model, "C", {"B": 0}, engine) == pytest.approx([0.2, 0.8])
    assert run(model, Probability({"B": 0}, engine=engine)).log_probability == pytest.approx(
        math.log(tiny) - math.log(2)
    )


def test_a_long_hidden_markov_model_matches_forward_backward(engine):
    move, emit = np.array([[0.7, 0.4], [0.3, 0.6]]), np.array([[0.9, 0.2], [0.1, 0.8]])
    seen = np.random.default_rng(0).integers(0, 2, 1000)
    cpds = [binary("h0", [0.5]), *(TabularCPD(f"h{t}", 2, move, {f"h{t - 1}": 2}) for t in range(1, 1000))]
    cpds += [TabularCPD(f"o{t}", 2, emit, {f"h{t}": 2}) for t in range(1000)]
    forward, backward = [emit[seen[0]]], [np.ones(2)]
    for t in range(1, 1000):
        forward.append(emit[seen[t]] * (move @ forward[-1]) / forward[-1].sum())
        backward.append(move.T @ (emit[seen[-t]] * backward[-1]) / backward[-1].sum())
    expected = np.array(forward) * backward[::-1]

    result = run(BayesianNetwork(cpds), Marginals(evidence={f"o{t}": seen[t] for t in range(1000)}, engine=engine))
    assert [result[f"h{t}"]["0"] for t in range(1000)] == pytest.approx(expected[:, 0] / expected.sum(axis=1))


def test_huge_potentials_do_not_overflow(engine):
    model = MarkovNetwork(Factor({i: 2, i + 1: 2}, [1e200, 1e200, 3e200, 3e200]) for i in range(30))
    assert posterior(model, "7", {}, engine) == pytest.approx([0.25, 0.75])
    total = run(model, PartitionFunction(engine=engine))
    assert (total.value, total.log_value) == (math.inf, pytest.approx(30 * math.log(4e200) + math.log(2)))


def test_seventy_parents_of_one_state(engine):
    parents = {f"p{i}": 1 for i in range(70)}
    model = BayesianNetwork([*(TabularCPD(name, 1, [1]) for name in parents), binary("C", [0.25], parents)])
    assert posterior(model, "C", {"p3": 0}, engine) == pytest.approx([0.25, 0.75])
    assert run(model, Joint(list(model.variables), engine=engine)).cells == pytest.approx([0.25, 0.75])
    assert run(model, MAP(engine=engine)).assignment["C"] == "1"


def test_a_variable_of_many_states(engine):
    model = MarkovNetwork([Factor({"A": 700, "B": 300}, np.arange(210_000) % 7), Factor({"B": 300}, np.arange(300))])
    expected = model.factors[0].values @ np.arange(300)
    assert posterior(model, "A", {}, engine) == pytest.approx(expected / expected.sum())
