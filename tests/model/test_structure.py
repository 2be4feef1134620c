from itertools import combinations, pairwise, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from pgmstore import BayesianNetwork, Factor, InvalidQueryError, MarkovNetwork, TooExpensiveError
from tests import brute_force
from tests.models import bayesian_networks, grid, loop, networks, seeds, student, traffic

seeded = settings(derandomize=True, deadline=None, max_examples=60)
KINDS = [BayesianNetwork, MarkovNetwork]


def random_graph(kind, seed, size):
    random = np.random.default_rng(seed)
    names, density = list("abcdefghi"[:size]), random.uniform(0.1, 1)
    edges = [pair for pair in combinations(random.permutation(names), 2) if random.random() < density]
    return kind.from_edges(edges, dict.fromkeys(names, 2))


def statements(names):
    """Every way to put the names into x, y, given or none of them."""
    for places in product(range(4), repeat=len(names)):
        x, y, z = ([name for name, at in zip(names, places, strict=True) if at == part] for part in range(3))
        if x and y and x < y:
            yield x, y, z


def elementary_statements(names):
    for x, y in combinations(names, 2):
        others = [name for name in names if name not in (x, y)]
        yield from ((x, y, z) for count in range(len(others) + 1) for z in combinations(others, count))


def test_student():
    model = student()
    assert model.is_independent("G", "S", given=["D", "I"])
    assert model.is_independent("D", "I")
    assert model.active_trail("D", "I") is None
    assert model.active_trail("D", "I", given="G") == ["D", "G", "I"]
    assert model.active_trail("d", " s", given="L") == ["D", "G", "I", "S"]
    assert model.markov_blanket("I") == {"D", "G", "S"}
    assert model.markov_blanket(["D", "G"]) == {"I", "L"}
    assert model.immoralities() == [("D", "G", "I")]
    assert str(model.local_independencies(["G", "D"])) == "[(G ⊥ S | D, I), (D ⊥ I, S)]"


def test_traffic_moral_graph():
    model = traffic()
    assert set(map(frozenset, model.moral_graph().edges)) == set(map(frozenset, [*model.edges, "AR", "GJ"]))
    assert list(model.moral_graph(ancestors_of="Q")) == ["A", "R", "J", "Q"]


def test_loop():
    model = loop()
    assert model.is_independent("A", "C", ["B", "D"]) and model.is_independent("B", "D", ["A", "C"])
    assert model.active_trail("A", "C", "B") == ["A", "D", "C"]
    assert not model.is_chordal()
    assert model.maximal_cliques() == [("A", "B"), ("A", "D"), ("B", "C"), ("C", "D")]
    assert str(model.pairwise_independencies()) == "[(A ⊥ C | B, D), (B ⊥ D | A, C)]"
    assert model.local_independencies("A") == [(("A",), ("C",), ("B", "D"))]


def test_a_lone_variable_is_a_clique_and_independent_of_everything():
    model = MarkovNetwork.from_edges([("a", "b")], {"lone": 3})
    assert model.maximal_cliques() == [("a", "b"), ("lone",)]
    assert model.is_independent("lone", ["a", "b"]) and model.markov_blanket("lone") == set()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.is_independent("D", "Z"), "'Z' is not a variable"),
        (lambda model: model.is_independent("D", "I", given="d"), "'D' can be in only one"),
        (lambda model: model.is_imap_of(loop()), "only one has 'A'"),
        (lambda model: model.is_imap_of("D"), "Expected a model or a Factor"),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises(InvalidQueryError, match=message):
        ask(student())


def test_too_many_pairwise_statements_are_refused():
    with pytest.raises(TooExpensiveError, match="at most 500"):
        grid(23).pairwise_independencies()


@seeded
@given(networks, st.randoms())
def test_every_claimed_independence_holds_in_the_joint(model, random):
    joint = Factor(model.variables, brute_force.joint(model))
    claims = [each for each in elementary_statements(model.variables) if model.is_independent(*each)]
    listed = model.local_independencies(model.variables)
    listed += model.pairwise_independencies() if model.kind == "markov" else []
    assert all(model.is_independent(*each) for each in listed)
    assert all(joint.is_independent(*each) for each in [*random.sample(claims, min(len(claims), 20)), *listed])
    assert model.is_imap_of(joint)


@seeded
@given(seeds)
def test_d_separation_is_separation_in_the_moralised_ancestral_graph(seed):
    model = random_graph(BayesianNetwork, seed, 5)
    graph = model.to_networkx()
    for x, y, z in list(statements(list(model.variables)))[seed % 7 :: 7]:
        moral = model.moral_graph(ancestors_of=x + y + z)
        moral.remove_nodes_from(z)
        separated = not any(nx.has_path(moral, one, other) for one in x for other in y)
        assert model.is_independent(x, y, z) == separated == nx.is_d_separator(graph, {*x}, {*y}, {*z})


@seeded
@given(bayesian_networks)
def test_a_trail_is_active_and_repeats_no_variable(model):
    graph = model.to_networkx()
    for x, y, z in elementary_statements(model.variables):
        if trail := model.active_trail(x, y, z):
            assert (trail[0], trail[-1]) == (x, y) and len(set(trail)) == len(trail)
            assert all(graph.has_edge(*pair) or graph.has_edge(*pair[::-1]) for pair in pairwise(trail))
            for before, middle, after in zip(trail, trail[1:], trail[2:], strict=False):
                if graph.has_edge(before, middle) and graph.has_edge(after, middle):
                    assert {middle, *nx.descendants(graph, middle)} & set(z)
                else:
                    assert middle not in z


@seeded
@given(networks)
def test_a_blanket_is_the_least_set_that_shields(model):
    for name in model.variables:
        blanket = model.markov_blanket(name)
        assert model.is_independent(name, model.variables.keys() - blanket - {name}, blanket)
        assert not any(model.is_independent(name, member, blanket - {member}) for member in blanket)


@pytest.mark.parametrize(("kind", "other_kind"), list(product(KINDS, KINDS)))
def test_imap_of_a_graph_equals_trying_every_statement(kind, other_kind):
    verdicts = []
    for seed in range(400):
        model, other = random_graph(kind, seed, 5), random_graph(other_kind, seed + 1000, 5)
        claims = (each for each in elementary_statements(model.variables) if model.is_independent(*each))
        verdicts.append(all(other.is_independent(*each) for each in claims))
        assert model.is_imap_of(other) == verdicts[-1]
        assert model.is_imap_of(model)
    assert 40 < sum(verdicts) < 360


@pytest.mark.parametrize("kind", KINDS)
def test_imap_of_a_table_with_zeros_equals_trying_every_statement(kind):
    verdicts = []
    for seed in range(120):
        model, random = random_graph(kind, seed, 4 + seed % 2), np.random.default_rng(seed)
        cells = np.zeros(2 ** len(model.variables))
        cells[random.choice(len(cells), random.integers(2, 4))] = 1
        joint = Factor(model.variables, cells)
        claims = (each for each in statements(list(model.variables)) if model.is_independent(*each))
        verdicts.append(all(joint.is_independent(*each) for each in claims))
        assert model.is_imap_of(joint) == verdicts[-1]
    assert 10 < sum(verdicts) < 110


def test_chordality_equals_networkx():
    models = [random_graph(MarkovNetwork, seed, 4 + seed % 6) for seed in range(300)]
    verdicts = [nx.is_chordal(model.to_networkx()) for model in models]
    assert [model.is_chordal() for model in models] == verdicts
    assert 50 < sum(verdicts) < 250


def test_ten_thousand_variables():
    links = list(pairwise(map(str, range(10_000))))
    forward, path = BayesianNetwork.from_edges(links), MarkovNetwork.from_edges(links)
    backward = BayesianNetwork.from_edges(pair[::-1] for pair in links)
    assert len(forward.active_trail("0", "9999")) == len(path.active_trail("9999", "0")) == 10_000
    assert forward.is_independent("0", "9999", "5000") and not forward.immoralities()
    assert all(one.is_imap_of(other) for one, other in product([forward, backward, path], repeat=2))
    assert path.is_chordal() and len(path.maximal_cliques()) == len(forward.moral_graph().edges) == 9_999
