"""Factors and CPDs."""

import pickle

import numpy as np
import pytest

from pgmstore import Factor, ImpossibleEvidenceError, InvalidModelError, InvalidQueryError, TabularCPD, factor_product
from tests.models import loop, student

AB = Factor({"A": ["x", "y"], "B": 3}, [1, 2, 3, 4, 5, 6])


def test_cells_are_flat_or_have_an_axis_for_each_variable():
    assert Factor(AB.variables, [[1, 2, 3], [4, 5, 6]]) == AB
    assert AB.value({"B": 2, "a": " X "}) == 3


def test_a_product_aligns_variables_and_states_by_name():
    product = AB * Factor({"C": 1, "A": ["y", "x"]}, [10, 100])
    assert list(product.variables) == ["A", "B", "C"]
    assert product.cells.tolist() == [100, 200, 300, 40, 50, 60]
    assert factor_product().cells.tolist() == [1]


def test_eliminating_and_reducing():
    assert AB.marginalize("B").values.tolist() == [6, 15]
    assert AB.maximize(["A"]).values.tolist() == [4, 5, 6]
    assert AB.marginalize(["A", "B"]).values == 21
    assert AB.reduce({"B": 1, "A": None}).values.tolist() == [2, 5]
    assert AB.reduce({"B": 1, "A": {"x": 2, "y": 0}}).values.tolist() == [4, 0]
    with pytest.raises(InvalidQueryError, match="'Z' is not a variable"):
        AB.reduce({"Z": 0})


def test_normalising_neither_overflows_nor_divides_by_zero():
    assert Factor({"A": 2}, [1e308, 1e308]).normalize().values.tolist() == [0.5, 0.5]
    assert Factor({"A": 2}, [5e-324, 0]).normalize().values.tolist() == [1, 0]
    with pytest.raises(ImpossibleEvidenceError):
        Factor({"A": 2}, [0, 0]).normalize()


def test_numeric_independence():
    joint = factor_product(*loop().factors)
    assert joint.is_independent("A", "C", ["B", "D"])
    assert not joint.is_independent("A", "C", "B")


def test_tables_cannot_be_changed():
    cells = np.array([0.5, 0.5])
    cpd = TabularCPD("A", 2, cells)
    cells[0] = 9
    assert cpd.values.tolist() == [[0.5], [0.5]]
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(cpd)).values[0] = 1
    with pytest.raises(AttributeError):
        cpd.variable = "B"
    with pytest.raises(TypeError):
        AB.variables["C"] = ("0",)


def test_rounding_is_kept_as_given_and_divided_out_for_computing():
    cpd = TabularCPD("A", 2, [0.5, 0.49])
    assert cpd.cells.tolist() == [0.5, 0.49]
    assert cpd.to_factor().cells == pytest.approx([50 / 99, 49 / 99])


def test_with_column_changes_one_column():
    old = student().cpds["G"]
    new = old.with_column({"I": "Dumb", "D": "Hard"}, [0.1, 0.2, 0.7])
    assert new.values[:, 1].tolist() == [0.1, 0.2, 0.7]
    assert np.array_equal(np.delete(new.values, 1, axis=1), np.delete(old.values, 1, axis=1))
    with pytest.raises(InvalidQueryError, match="no state for 'D'"):
        old.with_column({"I": "Dumb"}, [0.1, 0.2, 0.7])


@pytest.mark.parametrize(
    ("states", "values", "cause"),
    [
        (2, [[-0.1, 0.5], [1.1, 0.5]], "-0.1 at X=0, P=0"),
        (2, [[0.5, float("nan")], [0.5, 0.5]], "nan at X=0, P=1"),
        (2, [0.5, 0.5, 0.5, 0.5], r"shape \(2, 2\), not \(4,\)"),
        (2, [[0.5, 0.5], [0.5]], "not a rectangular table"),
        (2, [[0.5, 0.5], [0.5, 0.4]], "sums to 0.9.*P=1"),
        (2, [[0.9, 0.1], [0.8, 0.2]], "transposed"),
        (["a", "a"], [[0.5, 0.5], [0.5, 0.5]], "state 'a' twice"),
        ("ab", [[0.5, 0.5], [0.5, 0.5]], "list of names or a count"),
        (["a", "b\0"], [[0.5, 0.5], [0.5, 0.5]], "NUL"),
        (10**12, [], "1,000,000 states"),
    ],
)
def test_a_bad_cpd_is_refused_by_name(states, values, cause):
    with pytest.raises(InvalidModelError, match=cause) as refusal:
        TabularCPD("X", states, values, {"P": 2})
    assert "'X'" in str(refusal.value)


def test_tables_print_with_names_as_text():
    factor = Factor({"<b>": ["\x1b[31m", "plain"]}, [1, 0.25])
    assert repr(factor).splitlines() == ["<b>       value", "--------  -----", "\\x1b[31m  1", "plain     0.25"]
    assert "<th>&lt;b&gt;</th>" in factor._repr_html_()
    assert len(repr(Factor({"A": 10**5}, np.ones(10**5))).splitlines()) == 203
