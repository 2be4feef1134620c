"""The SQL views say what the store says, on both databases."""

import pytest

from pgmstore import Factor, MarkovNetwork
from tests.edits import Editor
from tests.store.sql import query


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_the_views_hold_every_version_of_a_long_history(store, database_url, kind):
    editor = Editor(kind, seed=2)
    models = {store.commit("m", model).number: model for model in (editor.edit() for _ in range(40))}

    cells = query(database_url, "SELECT * FROM pgm_view_cells ORDER BY version, table_number, cell")
    expected = [row for number in models for row in store.cells(f"m@{number}")]
    assert [row[:-1] for row in cells] == [row[:-1] for row in expected]
    assert [row[-1] for row in cells] == pytest.approx([row.value for row in expected], rel=1e-15)

    edge = tuple if kind == "bayesian" else sorted
    assert sorted(query(database_url, "SELECT version, source, target FROM pgm_view_edges")) == sorted(
        (number, *edge(pair)) for number, model in models.items() for pair in model.edges
    )
    assert sorted(query(database_url, "SELECT version, variable, position, state FROM pgm_view_states")) == sorted(
        (number, name, *pair)
        for number, model in models.items()
        for name, states in model.variables.items()
        for pair in enumerate(states)
    )


def test_a_cell_is_found_by_its_states(history, database_url):
    cell = "SELECT version, value FROM pgm_view_cells WHERE variable = 'G' AND state = 'B'"
    assert query(database_url, f"{cell} AND given = 'I=Dumb, D=Easy' ORDER BY version") == [
        (1, 0.4),
        (2, 0.5),
        (3, 0.4),
    ]
    states = "SELECT variable, state FROM pgm_view_cell_states WHERE model = 'student' AND version = 2"
    assert sorted(query(database_url, f"{states} AND table_number = 3 AND cell = 6")) == [
        ("D", "Easy"),
        ("G", "B"),
        ("I", "Intelligent"),
    ]


def test_versions_and_aliases(history, database_url):
    versions = "SELECT version, author, message, source, job, digest FROM pgm_view_versions WHERE model = 'student'"
    assert query(database_url, f"{versions} ORDER BY time DESC") == [
        (each.number, each.author, each.message, each.source, each.job, each.digest) for each in history.log("student")
    ]
    first, second = query(database_url, "SELECT version, since, until FROM pgm_view_aliases ORDER BY since")
    assert (first[0], first[2], second[0], second[2]) == (2, second[1], 3, None)


def test_extreme_numbers_and_a_constant_factor(store, database_url):
    store.commit("m", MarkovNetwork([Factor({"x": 4}, [5e-324, 1e-300, 1e300, 0]), Factor({}, [2])]))
    rows = query(database_url, "SELECT given, value FROM pgm_view_cells ORDER BY table_number, cell")
    assert [given for given, _ in rows] == [row.given for row in store.cells("m")] == ["x=0", "x=1", "x=2", "x=3", None]
    assert [value for _, value in rows] == pytest.approx([5e-324, 1e-300, 1e300, 0, 2], rel=1e-15, abs=0)
