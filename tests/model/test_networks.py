"""Building networks, and finding names in them."""

import pickle

import pytest

from pgmstore import (
    Annotations,
    BayesianNetwork,
    Factor,
    InvalidModelError,
    InvalidQueryError,
    MarkovNetwork,
    Note,
    TabularCPD,
)
from pgmstore.model.evidence import Evidence
from pgmstore.model.variables import Variables
from tests.models import binary, loop, student


def test_edges_follow_from_the_tables():
    assert set(student().to_networkx().edges) == {("I", "G"), ("D", "G"), ("G", "L"), ("I", "S")}
    assert set(loop().edges) == {("A", "B"), ("B", "C"), ("C", "D"), ("A", "D")}


def test_a_sketch_has_uniform_tables():
    sketch = BayesianNetwork.from_edges([("Rain", "Jam"), ("Accident", "Jam")], {"Jam": 4})
    assert sketch.cpds["Jam"].values.tolist() == [[0.25] * 4] * 4
    assert MarkovNetwork.from_edges([(1, 2)]).variables == {"1": ("0", "1"), "2": ("0", "1")}


def test_the_digest_covers_content_and_order_but_not_annotations():
    model = student()
    noted = BayesianNetwork(model.tables, Annotations("Student", variables={"G": Note("Grade")}))
    revised = noted.replace(TabularCPD("D", ["Easy", "Hard"], [0.6000000000000001, 0.4]))
    assert len({model, noted, pickle.loads(pickle.dumps(noted))}) == 1
    assert len({model, revised, BayesianNetwork(model.tables[::-1]), MarkovNetwork(model.factors)}) == 4
    assert revised.annotations == noted.annotations


def test_a_markov_network_replaces_the_one_factor_on_those_variables():
    flat = Factor({"B": 2, "A": 2}, [1, 1, 1, 1])
    assert loop().replace(flat).factors == (flat, *loop().factors[1:])
    with pytest.raises(InvalidModelError, match="2 factors"):
        MarkovNetwork([flat, flat]).replace(flat)


def test_a_parents_states_are_aligned_by_name():
    parent = TabularCPD("P", ["a", "b"], [0.5, 0.5])
    child = binary("C", [0.1, 0.8], {"P": ["b", "a"]})
    model = BayesianNetwork([parent, child])
    assert model.cpds["C"] is child
    assert model.factors[1].values[0].tolist() == [0.8, 0.1]
    with pytest.raises(InvalidModelError, match=r"'C'.*'P'.*\['b', 'z'\].*\['a', 'b'\]"):
        BayesianNetwork([parent, binary("C", [0.1, 0.8], {"P": ["b", "z"]})])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: BayesianNetwork.from_edges([("A", "B"), ("B", "A")]), "cycle: A -> B -> A"),
        (lambda: BayesianNetwork([binary("C", [0.1, 0.8], {"P": 2})]), "'P', a parent of 'C', has no CPD"),
        (lambda: BayesianNetwork([binary("A", [0.1])] * 2), "'A' has two CPDs"),
        (lambda: BayesianNetwork([]), "at least one variable"),
        (lambda: student().replace(binary("Z", [0.1])), "no CPD of 'Z'"),
        (lambda: MarkovNetwork([Factor({"A": 2}, [1, 1]), Factor({"A": 3}, [1, 1, 1])]), "gives 'A' the states"),
        (lambda: Note(position=(float("nan"), 0)), "finite"),
        (lambda: Annotations("a\0b"), "NUL"),
    ],
)
def test_a_bad_network_is_refused(build, cause):
    with pytest.raises(InvalidModelError, match=cause):
        build()


KNOWN = Variables.declare({"Café": ["TRUE", "None"], "n": [2, 1, 0], "twin": ["a", "A"]})


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ({" cafe\u0301": True}, {"Café": "TRUE"}),
        ({"Café": "None"}, {"Café": "None"}),
        ({"Café": None, "n": float("nan"), "twin": ""}, {}),
        ({"n": 0}, {"n": "0"}),
        ({"n": 1.0, "twin": "A"}, {"n": "1", "twin": "A"}),
    ],
)
def test_one_rule_finds_names(findings, expected):
    assert Evidence(KNOWN, findings).hard == expected


@pytest.mark.parametrize(
    ("findings", "cause"),
    [
        ({"cafe": "TRUE"}, "'cafe' is not a variable.*'Café'"),
        ({"n": 3}, "'3' is not a state of 'n'.*'2', '1', '0'"),
        ({"twin": " a"}, "more than one"),
        ({"n": 1, "N": 2}, "names 'n' twice"),
        ({"n": {2: 1, 1: 1}}, "none for '0'"),
        ({"twin": {"a": -1, "A": 1}}, "finite number from 0"),
        ({"twin": [0.5, 0.5]}, "mapping from states to likelihoods"),
        (["n"], "must be a mapping"),
    ],
)
def test_bad_evidence_names_the_cause(findings, cause):
    with pytest.raises(InvalidQueryError, match=cause):
        Evidence(KNOWN, findings)
