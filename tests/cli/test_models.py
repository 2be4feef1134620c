from pathlib import Path

import pytest

from pgmstore import Annotations, BayesianNetwork, Note, TabularCPD, read, write
from tests.cli.command import pgmstore, pgmstore_json
from tests.models import loop, student


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(student(), "student.bif")
    write(loop(), "loop.json")


def test_show_a_model():
    lines = pgmstore("show", "student.bif").stdout.splitlines()
    assert lines[0] == "student.bif: a Bayesian network of 5 variables, 4 edges, 26 cells"
    assert "G         A, B, C            I, D" in lines
    shown = pgmstore_json("show", "student.bif")
    assert shown["digest"] == student().digest and shown["variables"]["G"] == ["A", "B", "C"]


def test_show_a_variable_gives_every_digit():
    write(BayesianNetwork([TabularCPD("A", 2, [1 / 3, 2 / 3])]), "thirds.json")
    assert "0.3333333333333333" in pgmstore("show", "thirds.json", "a").stdout
    tables = pgmstore_json("show", "loop.json", "A")["tables"]
    assert [(list(table["scope"]), table["cells"][0]) for table in tables] == [(["A", "B"], 1), (["D", "A"], 100)]


def test_export_converts_between_formats():
    Path("student.bif").rename("student.txt")
    pgmstore("export", "student.txt", "copy.out", "--input-format", "bif", "--format", "json")
    assert read("copy.out", "json") == student()
    assert "cannot hold a Markov network" in pgmstore("export", "loop.json", "loop.bif", status=1).stderr
    assert not Path("loop.bif").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("student.bif", '"D" -> "G"'),
        ("student.bif --view moral", '"D" -- "I" [ class=added'),
        ("loop.json --view triangulation --heuristic H1", "class=added"),
        ("student.bif --view tree", "12 cells"),
        ("student.bif --posteriors", "36.2%"),
        ("student.bif -e D=Easy -e I=Intelligent", "90%"),
    ],
)
def test_draw(arguments, expected):
    model, *options = arguments.split()
    assert pgmstore_json("draw", model, "a.dot", *options) == {"model": model, "file": "a.dot"}
    assert expected in Path("a.dot").read_text()


def test_draw_around_a_variable():
    pgmstore("draw", "student.bif", "a.svg", "--around", "L", "-e", "D=Easy")
    assert Path("a.svg").read_text().count('class="node') == 2
    pgmstore("draw", "student.bif", "a.dot", "--around", "G", "--view", "tree")
    assert Path("a.dot").read_text().count("cells") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [("a.jpg", ".png"), ("a.svg --view side", "'moral'"), ("a.svg --view tree -e G=A", "without posteriors")],
)
def test_bad_drawings(options, message):
    assert message in pgmstore("draw", "student.bif", *options.split(), status=1).stderr
    assert not list(Path().glob("a.*"))


NAME = "[bold]a[/]\x1b[2J\x9b\u202e\nb"


@pytest.mark.parametrize("as_json", [[], ["--json"]])
@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["show"], 0),
        (["show", NAME], 0),
        (["query"], 0),
        (["query", NAME, "--joint"], 0),
        (["map"], 0),
        (["advise", "z"], 0),
        (["triangulate"], 0),
        (["independent", NAME, "z"], 0),
        (["query", "unknown"], 1),
        (["partition", NAME], 2),
    ],
)
def test_names_are_never_markup_or_terminal_escapes(arguments, status, as_json):
    sketch = BayesianNetwork.from_edges([(NAME, "z")], {NAME: [NAME, "no"]})
    write(BayesianNetwork(sketch.tables, Annotations(NAME, NAME, {NAME: Note(NAME, NAME)})), "odd.json")
    output = pgmstore(arguments[0], "odd.json", *arguments[1:], *as_json, status=status).output
    assert "[bold]a[/]" in output and "[2J" in output
    assert not set(output) & set("\x1b\x9b\u202e")
