"""Writing then reading gives the same model, or the writer refuses."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from pgmstore import Annotations, BayesianNetwork, Factor, InvalidModelError, MarkovNetwork, Note, TabularCPD
from pgmstore.formats import FORMATS, parse, serialize
from tests.formats.texts import GARDEN, SEASONS, YES_NO
from tests.models import bayesian_networks, markov_networks

PIECES = [*"ab_10.é湿 ,;|(){}[]<>&'=%#*/\\-?", "//", "/*", "]]>", "\\n", "\\u0041", "&amp;", "1e5"]
KEYWORDS = ["property", "property ", "table", "default", "variable", "probability", "node", "net", "data"]
pieces = st.sampled_from(PIECES + KEYWORDS)
controls = st.sampled_from('"\n\r\t\x0b\x85\xa0\u2028\ufeff\ufffd')
awkward = st.lists(pieces, min_size=1, max_size=4).map("".join)
anything = st.lists(pieces | controls | st.characters(codec="utf-8", min_codepoint=1), min_size=1).map("".join)
identifiers = st.from_regex(r"[A-Za-z_][A-Za-z0-9_.]{0,3}", fullmatch=True) | st.sampled_from(KEYWORDS[2:])
trimmed = awkward.map(str.strip).filter(bool)

# The names of variables and of states that each format must hold.
HOLDS = {
    "bif": (awkward, awkward),
    "xmlbif": (trimmed, trimmed),
    "net": (identifiers, trimmed),
    "xdsl": (awkward.map(lambda name: name.replace(" ", "_")), awkward),
    "uai": (anything, anything),
    "json": (anything, anything),
}


@st.composite
def renamed(draw, networks, variable_names, state_names):
    def distinct(names, count):
        return draw(st.lists(names, min_size=count, max_size=count, unique=True))

    model = draw(networks)
    names = dict(zip(model.variables, distinct(variable_names, len(model.variables)), strict=True))
    states = {name: distinct(state_names, len(own)) for name, own in model.variables.items()}

    def scope(variables):
        return {names[name]: states[name] for name in variables}

    if model.kind == "markov":
        return MarkovNetwork([Factor(scope(t.scope), t.cells) for t in model.tables], scope(model.variables))
    return BayesianNetwork(
        TabularCPD(names[name], states[name], cpd.values, scope(cpd.parents)) for name, cpd in model.cpds.items()
    )


def round_trip(model, name):
    return parse(serialize(model, name), name)


@pytest.mark.parametrize("name", FORMATS)
@given(data=st.data())
def test_awkward_names(name, data):
    networks = bayesian_networks | markov_networks if FORMATS[name].holds_markov else bayesian_networks
    model = data.draw(renamed(networks, *HOLDS[name]))
    assert round_trip(model, name) == model


@pytest.mark.parametrize("name", FORMATS)
@given(variable=anything | identifiers, state=anything)
def test_any_name_is_kept_or_refused(name, variable, state):
    root = TabularCPD(variable, [state, state + "2"], [0.5, 0.5])
    model = BayesianNetwork([root, TabularCPD(variable + "2", 1, [[1, 1]], root.scope)])
    try:
        data = serialize(model, name)
    except InvalidModelError as error:
        assert "cannot hold" in str(error)
    else:
        assert parse(data, name) == model


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "uai"])
@given(
    title=trimmed,
    texts=st.lists(st.lists(pieces | st.sampled_from('"\n\r\t')).map("".join), min_size=3, max_size=3),
    position=st.none() | st.tuples(st.integers(-999, 999), st.integers(-999, 999)),
)
def test_annotations(name, title, texts, position):
    annotations = Annotations(title, texts[0], {"mud": Note(texts[1], texts[2], position)})
    assert round_trip(BayesianNetwork(GARDEN.tables, annotations), name).annotations == annotations


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("small", [1e-300, 5e-324, -0.0, 0.1 + 0.2, 1e-7, 1 / 3])
def test_every_bit_of_a_number(name, small):
    root = TabularCPD("a", 2, [small, 0.995 - small])
    model = BayesianNetwork([root, TabularCPD("b", 2, [[small, 1], [1 - small, 0]], {"a": 2})])
    assert round_trip(model, name) == model


@pytest.mark.parametrize("name", ["uai", "json"])
def test_huge_weights(name):
    model = MarkovNetwork([Factor({"a": 3}, [1e200, 1.7976931348623157e308, 1.2345678901234568e22])])
    assert round_trip(model, name) == model


@pytest.mark.parametrize("name", FORMATS)
def test_seventy_parents_of_one_state(name):
    parents = {f"p{place}": 1 for place in range(70)}
    roots = [TabularCPD(parent, 1, [1]) for parent in parents]
    model = BayesianNetwork([*roots, TabularCPD("child", 2, [0.3, 0.7], parents)])
    assert round_trip(model, name) == model


@pytest.mark.parametrize("name", FORMATS)
def test_a_parent_whose_states_are_listed_in_another_order(name):
    values = np.flip(GARDEN.cpds["mud"].cells.reshape(2, 2, 3), axis=2)
    model = GARDEN.replace(TabularCPD("mud", YES_NO, values, {"hose": YES_NO, "season": SEASONS[::-1]}))
    assert round_trip(model, name) == (model if name == "json" else GARDEN)
