import numpy as np
import pytest

from pgmstore import read, write
from pgmstore.operations.triangulate import HEURISTIC_NAMES
from tests import brute_force
from tests.cli.command import pgmstore, pgmstore_json
from tests.models import loop, student


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(student(), "student.bif")
    write(loop(), "loop.json")


def test_independent_prints_the_trail_that_explains_a_no():
    assert pgmstore("independent", "student.bif", "d", "S", "--given", "L").stdout.splitlines() == [
        "No: the graph does not make D independent of S given L.",
        "Active trail: D -> G <- I -> S",
    ]
    assert "A -- D -- C" in pgmstore("independent", "loop.json", "A", "C", "--given", "B").stdout
    assert pgmstore("independent", "student.bif", "D", "I,S").stdout.startswith("Yes")


@pytest.mark.parametrize("given", [["--given", "D,I"], ["--given", "D", "--given", "I"]])
def test_independent_as_json(given):
    answer = pgmstore_json("independent", "student.bif", "G", "S", *given)
    assert (answer["given"], answer["independent"], answer["trail"]) == (["D", "I"], True, None)


def test_triangulate():
    assert "Width 2: 2 cliques of 16 cells." in pgmstore("triangulate", "loop.json", "--heuristic", "h1").stdout
    assert "1 edge added: A -- C" in pgmstore("triangulate", "loop.json", "--order", "B,A,C,D").stdout
    assert "'min-fill'" in pgmstore("triangulate", "loop.json", "--heuristic", "H9", status=1).stderr


def test_compare_has_a_row_for_every_heuristic():
    _, *rows = map(str.split, pgmstore("triangulate", "loop.json", "--compare").stdout.splitlines())
    assert rows == [[name, "2", "1", "2", "16", "1.00"] for name in HEURISTIC_NAMES]
    assert tuple(pgmstore_json("triangulate", "loop.json", "--compare")) == HEURISTIC_NAMES
    pgmstore("triangulate", "loop.json", "--compare", "--estimate", status=2)


def test_convert_writes_a_model_with_the_same_joint():
    assert "1 edge added" in pgmstore("convert", "loop.json", "--to", "Bayesian", "-o", "loop.bif").stdout
    converted = read("loop.bif")
    assert len(converted.edges) == 5
    np.testing.assert_allclose(brute_force.joint(converted, "ABCD"), brute_force.joint(loop()))
    assert pgmstore_json("convert", "student.bif", "--to", "markov")["result"]["added_edges"] == [["D", "I"]]
