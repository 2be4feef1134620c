import pytest
from hypothesis import given, strategies as st

from pgmstore import Annotations, BayesianNetwork, Factor, MarkovNetwork, Note, TabularCPD
from pgmstore.model.difference import CellChange, NoteChange, difference, summarize
from tests.edits import Editor, meaning, revised
from tests.models import loop, seeds, student


def expected_cells(old, new):
    """By the definition: a cell is set against the other side's cell whose states it includes."""
    expected = set()
    for key in old.keys() | new.keys():
        before, after = old.get(key, {}), new.get(key, {})
        pairs = [(a, b) for a in before for b in after if a <= b or b <= a]
        variable = key if isinstance(key, str) else None
        expected |= {(variable, a | b, before[a], after[b]) for a, b in pairs if before[a] != after[b]}
        expected |= {(variable, a, before[a], None) for a in before.keys() - {a for a, _ in pairs}}
        expected |= {(variable, b, None, after[b]) for b in after.keys() - {b for _, b in pairs}}
    return expected


def states_of(model, among):
    return {(name, state) for name in model.variables if name in among.variables for state in model.variables[name]}


@given(st.sampled_from(["bayesian", "markov"]), seeds, st.integers(1, 6))
def test_random_edits_are_reported_exactly(kind, seed, count):
    editor = Editor(kind, seed)
    old = editor.model
    *_, new = (editor.edit() for _ in range(count))
    found = difference(old, new)

    cells = [(cell.variable, frozenset(cell.states.items()), cell.old, cell.new) for cell in found.cells]
    assert set(cells) == expected_cells(meaning(old), meaning(new))
    assert len(cells) == len(set(cells)) == found.cell_count
    sizes = [-1 if None in (cell.old, cell.new) else abs(cell.new - cell.old) for cell in found.cells]
    assert sizes == sorted(sizes, reverse=True)
    assert difference(old, new, limit=3).cells == found.cells[:3]

    edge = tuple if kind == "bayesian" else frozenset
    for first, second, variables, states, edges in (
        (new, old, found.variables_added, found.states_added, found.edges_added),
        (old, new, found.variables_removed, found.states_removed, found.edges_removed),
    ):
        assert set(variables) == first.variables.keys() - second.variables.keys()
        assert {(name, state) for name in states for state in states[name]} == states_of(first, second) - states_of(
            second, first
        )
        assert set(map(edge, edges)) == set(map(edge, first.edges)) - set(map(edge, second.edges))
    assert bool(found) == (meaning(old) != meaning(new))


@given(st.sampled_from(["bayesian", "markov"]), seeds)
def test_another_order_is_no_change(kind, seed):
    editor = Editor(kind, seed)
    old = editor.model
    for _ in range(5):
        editor.shuffle()
    assert not difference(old, editor.model)
    assert summarize(old, editor.model) == "listed in another order"


def test_cells_are_named_by_their_states_and_the_largest_is_first():
    found = difference(student(), revised(student(), "G", 0.25, 0.15, 0.6))
    assert found.cells[0] == CellChange("G", {"G": "C", "I": "Dumb", "D": "Easy"}, 0.3, 0.6)
    assert [cell.states["G"] for cell in found.cells] == ["C", "B", "A"]
    assert found.summary == "changed 3 cells of G by up to 0.3"


def test_the_smallest_change_counts_and_the_sign_of_zero_does_not():
    def model(cell):
        return MarkovNetwork([Factor({"a": 2}, [1, cell])])

    assert difference(model(0.0), model(5e-324)).cell_count == 1
    assert not difference(model(0.0), model(-0.0))


def test_a_new_parent_shows_only_the_numbers_that_moved():
    values = [[0.95, 0.95, 0.2, 0.5], [0.05, 0.05, 0.8, 0.5]]
    old = student()
    new = old.replace(TabularCPD("S", 2, values, old.variables.select(["I", "D"])))
    found = difference(old, new)
    assert found.summary == "added edge D -> S; changed 2 cells of S by up to 0.3"
    assert {(cell.states["I"], cell.states["D"]) for cell in found.cells} == {("Intelligent", "Hard")}


def test_equal_factors_both_count_and_pair_up_in_any_order():
    a, b, c = (Factor({"x": 2, "y": 2}, [1, 2, 3, last]) for last in (4, 5, 6))
    b_transposed = Factor({"y": 2, "x": 2}, [1, 3, 2, 5])
    assert difference(MarkovNetwork([a]), MarkovNetwork([a, a])).summary == "added factor (x, y)"
    assert not difference(MarkovNetwork([a, b]), MarkovNetwork([b_transposed, a]))
    assert difference(MarkovNetwork([a, b]), MarkovNetwork([b_transposed, c])).cells == [
        CellChange(None, {"x": "1", "y": "1"}, 4, 6)
    ]


def test_a_change_of_kind_keeps_the_tables_that_stayed():
    found = difference(student(), MarkovNetwork(Factor(cpd.scope, cpd.cells) for cpd in student().tables))
    assert found.summary == "now a Markov network; added edge D - I"
    assert found.cells == []


def test_annotations_are_compared_too():
    noted = MarkovNetwork(loop().tables, annotations=Annotations("Loop", variables={"A": Note("Alice")}))
    assert difference(loop(), noted).annotations == [
        NoteChange(None, "title", "", "Loop"),
        NoteChange("A", "label", "", "Alice"),
    ]
    assert summarize(loop(), noted) == "changed annotations"


def test_more_parents_than_numpy_has_axes():
    roots = [TabularCPD(f"p{number}", 1, [1]) for number in range(70)]

    def model(parents, p):
        return BayesianNetwork([*roots, TabularCPD("x", 2, [p, 1 - p], {root.variable: 1 for root in parents})])

    assert not difference(model(roots, 0.5), model(roots[::-1], 0.5))
    assert difference(model(roots, 0.5), model(roots[::-1], 0.25)).tables[0].largest == pytest.approx(0.25)
