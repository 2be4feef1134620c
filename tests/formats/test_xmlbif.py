import pytest

from tests.formats.texts import GARDEN, assert_refused, edited, parsed, refusal

CHILD_FASTEST = "0.6 0.4 0.7 0.3 0.99 0.01 0.01 0.99 0.15 0.85 0.9 0.1"
OLD = ('<?xml version="1.0"?>', '<?XML VERSION="1.0"?>', "OUTCOME", "VALUE", "DEFINITION", "PROBABILITY")
ENTRIES = "<DEFAULT><TABLE>0.9 0.1</TABLE></DEFAULT>" + "".join(
    f"<ENTRY><VALUE>{hose}</VALUE><VALUE>{season}</VALUE><TABLE>{row}</TABLE></ENTRY>"
    for hose, season, row in [
        ("no", "dry", "0.01 0.99"),
        ("no", "mild", "0.15 0.85"),
        ("yes", "dry", "0.6 0.4"),
        ("yes", "mild", "0.7 0.3"),
        ("yes", "wet", "0.99 0.01"),
    ]
)


@pytest.mark.parametrize(
    "edits",
    [
        (),
        (*OLD, CHILD_FASTEST, "0.6 0.7 0.99 0.01 0.15 0.9 0.4 0.3 0.01 0.99 0.85 0.1"),
        (*OLD, f"<TABLE>{CHILD_FASTEST}</TABLE>", ENTRIES),
        ("<BIF ", '<!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*> <!ATTLIST VARIABLE TYPE CDATA "nature">]><BIF '),
        ("<BIF ", '<BIF xmlns="urn:example:bif" '),
        ("<?xml", "\n\n<?xml"),
        (">hose<", ">\n  hose\n<", ">yes<", "><![CDATA[yes]]><"),
        ("0.7 0.3", "0.7 <!-- 0.5 --> 0.3"),
        ("VARIABLE", "variable"),
    ],
)
def test_dialects_mean_the_same(edits):
    assert parsed("xmlbif", *edits) == GARDEN


def test_names_hold_punctuation():
    assert parsed("xmlbif", "wet", "&apos;\\(-inf,5];/[&lt;").variables["season"][2] == "'\\(-inf,5];/[<"


@pytest.mark.parametrize(
    ("edits", "line", "cause"),
    [
        (('"nature"', '"decision"'), 5, "'hose' is a decision node"),
        (('"nature"', '"Utility"'), 5, "'hose' is a utility node"),
        (("mud</NAME>", "mud</NAME><TYPE>continuous</TYPE>"), 7, "'mud' is a continuous node"),
        (("<NAME>mud</NAME>", ""), 7, "<variable> has no <name>"),
        (("<GIVEN>hose", "<GIVEN>house"), 10, "'house' is not a variable"),
        (("0.7 0.3", "0.7"), 11, "has 11 numbers, but needs 12"),
        (("0.7 0.3", "0.7\n\n?"), 13, "'?', which is not a number"),
        (("DEFINITION", "PROBABILITY"), 10, "not 1"),
        (("</NETWORK>", "</NETWORK><NETWORK/>"), 13, "more than one <network>"),
        (("</BIF>\n", ""), 14, "not well-formed XML"),
        (("BIF", "html"), 2, "Expected <BIF>"),
        (("<NETWORK>", "<NETWORK>" + "<a>" * 200), 3, "nested more than 100 deep"),
        (("<BIF ", '<!DOCTYPE BIF [<!ENTITY a "aa">]><BIF ', "garden", "&a;"), 2, "the XML entity 'a'"),
        (("<BIF ", '<!DOCTYPE BIF SYSTEM "bif.dtd"><BIF ', "garden", "&a;"), 4, "the XML entity 'a'"),
    ],
)
def test_faults_give_line_and_cause(edits, line, cause):
    assert_refused("xmlbif", edits, line, cause)


def test_no_other_file_is_opened(tmp_path):
    other = tmp_path / "other.dtd"
    other.write_text("this would not parse")
    assert parsed("xmlbif", "<BIF ", f'<!DOCTYPE BIF SYSTEM "{other.as_uri()}"><BIF ') == GARDEN
    declaration = f'<!DOCTYPE BIF [<!ENTITY a SYSTEM "{other.as_uri()}">]><BIF '
    assert "expands none" in refusal("xmlbif", edited("xmlbif", "<BIF ", declaration, "garden", "&a;"))
