import pytest

from pgmstore import Factor, InvalidQueryError, MarkovNetwork
from pgmstore.formats import parse, read_evidence, serialize
from tests.formats.texts import GARDEN, UAI, assert_refused, parsed, refusal


@pytest.mark.parametrize("edits", [(), ("\n", " "), ("\n", " # 1 2\n"), ("BAYES", "bayes"), ("0.1\n", "0.1\n0 3 1")])
def test_bayes(edits):
    model = parsed("uai", *edits)
    assert model.variables == {"0": ("0", "1"), "1": ("0", "1", "2"), "2": ("0", "1")}
    assert (model.cpds["2"].values == GARDEN.cpds["mud"].values).all()


@pytest.mark.parametrize("edits", [("BAYES", "MARKOV"), ("3 0 1 2", "3 2 0 1"), ("0.7 0.3", "0 0")])
def test_tables_that_are_not_cpds_mean_their_product(edits):
    model = parsed("uai", *edits)
    assert model.kind == "markov"
    assert model.tables[2].cells[:2].tolist() == [0.6, 0.4]


def test_scopes_in_any_order_and_of_any_size():
    model = parse(b"MARKOV 4 2 3 1 2  2  2 1 0  0  6 1 2 3 4 5 6  1 7", "uai")
    factors = [Factor({"1": 3, "0": 2}, [1, 2, 3, 4, 5, 6]), Factor({}, [7])]
    assert model == MarkovNetwork(factors, {"0": 2, "1": 3, "2": 1, "3": 2})


def test_names_follow_the_tables_as_comments():
    tables, names = serialize(GARDEN, "uai").decode().split("#", 1)
    assert tables.split() == UAI.split()
    assert '["season",["dry","mild","wet"]]' in names
    assert b"#" not in serialize(parsed("uai"), "uai")


def test_names_that_no_longer_fit_are_refused():
    assert "do not fit" in refusal("uai", serialize(GARDEN, "uai").replace(b'"dry",', b""))


@pytest.mark.parametrize(
    ("edits", "line", "cause"),
    [
        (("BAYES", "ID"), 1, "Expected MARKOV or BAYES"),
        (("2 3 2", "2 0 2"), 3, "'1' must have 1 to"),
        (("2 3 2", "2 -3 2"), 3, "a variable's number of states, but found '-3'"),
        (("3 0 1 2", "3 0 1 3"), 7, "no variable 3"),
        (("3 0 1 2", "3 0 1 1"), 7, "lists a variable twice"),
        (("12\n", "11\n"), 13, "declares 11 numbers, but its scope needs 12"),
        (("0.7 0.3", "0.7\nx"), 15, "'x', which is not a number"),
        (("0.7 0.3", "0.7 -1"), 14, "not negative"),
        (("0.7 0.3", "0.7"), 14, "ends before it has given all of table 2"),
        (("0.1\n", "0.1\nBAYES"), 15, "Expected the end of the file"),
    ],
)
def test_faults_give_line_and_cause(edits, line, cause):
    assert_refused("uai", edits, line, cause)


@pytest.mark.parametrize(
    ("text", "evidence"),
    [
        ("2 1 2 0 1", {"season": "wet", "hose": "no"}),
        ("1\r\n2 1 2 0 1\r\n", {"season": "wet", "hose": "no"}),
        ("1 1 0", {"season": "dry"}),
        ("1 1 1 0", {"season": "dry"}),
        ("0", {}),
        ("1 0", {}),
    ],
)
def test_evidence(tmp_path, text, evidence):
    (tmp_path / "e.evid").write_text(text)
    assert read_evidence(tmp_path / "e.evid", GARDEN) == evidence


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2 1 2", "declares 2 observations, but 2 numbers follow"),
        ("2 1 0 0 2 1 0 2 0 0", "Expected one case"),
        ("1 3 0", "no variable 3"),
        ("1 0 2", "'hose' has no state 2"),
        ("1 0 yes", "found 'yes'"),
        ("2 0 0 0 1", "observed in two states"),
    ],
)
def test_faulty_evidence(tmp_path, text, cause):
    (tmp_path / "e.evid").write_text(text)
    with pytest.raises(InvalidQueryError, match=f"e.evid, line 1: .*{cause}"):
        read_evidence(tmp_path / "e.evid", GARDEN)
