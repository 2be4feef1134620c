"""Taking history elsewhere."""

import pytest

from pgmstore import ConflictError, InvalidModelError, InvalidQueryError, NotFoundError, Store
from tests.edits import Editor
from tests.models import loop, student
from tests.store.sql import row_counts, tamper


@pytest.fixture
def other_url(database_url, request):
    """An empty store on the other kind of database."""
    return request.getfixturevalue("postgres_url" if database_url.startswith("sqlite") else "sqlite_url")


@pytest.fixture
def other(other_url):
    with Store(other_url) as store:
        yield store


@pytest.mark.parametrize("file", ["all.jsonl", "all.jsonl.gz"])
def test_history_moves_to_the_other_database_with_the_same_hashes(history, other, tmp_path, file):
    editor = Editor("markov", seed=3)
    for _ in range(40):
        history.commit("long", editor.edit())
    assert history.dump(tmp_path / file) == other.restore(tmp_path / file)
    assert other.verify().checkpoint.heads == history.verify().checkpoint.heads
    assert other.models(archived=True) == history.models(archived=True)
    assert other.alias_log("student") == history.alias_log("student")
    for version in history.log("student") + history.log("long"):
        assert other.resolve(version.ref) == version
        assert other.load(version) == history.load(version)
        assert other.load(version).annotations == history.load(version).annotations
    other.dump(tmp_path / f"again-{file}")
    assert (tmp_path / f"again-{file}").read_bytes() == (tmp_path / file).read_bytes()
    assert other.commit("student", loop()).number == 4


def test_restoring_adds_only_what_is_missing(history, other, tmp_path):
    history.dump(tmp_path / "early", "student")
    history.commit("student", student())
    history.dump(tmp_path / "late")
    assert other.restore(tmp_path / "early").models == ["student"]
    assert other.restore(tmp_path / "late").versions == 2
    assert other.restore(tmp_path / "early").entries == 0
    assert other.verify().checkpoint.heads == history.verify().checkpoint.heads


def test_another_history_under_the_same_name_is_a_conflict(history, other, tmp_path):
    history.dump(tmp_path / "dump")
    other.commit("student", student())
    with pytest.raises(ConflictError, match="another history of 'student'"):
        other.restore(tmp_path / "dump")
    assert [model.name for model in other.models(archived=True)] == ["student"]


def test_a_damaged_dump_restores_nothing(history, other, other_url, tmp_path):
    history.dump(tmp_path / "dump")
    text = (tmp_path / "dump").read_bytes()
    lines = text.splitlines(keepends=True)
    replacements = [
        (b'"ben"', b'"eve"'),
        (b"[0.6,0.4]", b"[0.4,0.6]"),
        (b"[0.6,0.4]", b"[-1,2]"),
        (b'"Grade"', b'"Mark"'),
        (b'"ben"', b'"b\\u0000n"'),
        (b'"version":2', b'"version":99999999999999999999'),
        (b'"version":2', b'"version":1'),
        (b'Z"', b'"'),
        (b'"scope":[["D",["Easy","Hard"]]]', b'"scope":[]'),
        (b"dump/1", b"dump/2"),
    ]
    assert all(old in text for old, _ in replacements)
    for damaged in [
        *(text.replace(old, new) for old, new in replacements),
        *(b"".join(lines[:gone] + lines[gone + 1 :]) for gone in range(len(lines))),
        text[:-20],
        text + lines[-1],
        b"",
        b"\x1f\x8b rubbish",
    ]:
        (tmp_path / "dump").write_bytes(damaged)
        with pytest.raises(InvalidModelError, match=r"nothing was restored|not a dump"):
            other.restore(tmp_path / "dump")
    assert not any(row_counts(other_url).values())


def test_a_dump_saved_by_an_editor_restores(history, other, tmp_path):
    history.dump(tmp_path / "dump")
    (tmp_path / "dump").write_bytes(b"\xef\xbb\xbf" + (tmp_path / "dump").read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert other.restore(tmp_path / "dump").entries == 7


def test_no_file_is_written_for_a_damaged_or_unknown_model(history, database_url, tmp_path):
    with pytest.raises(NotFoundError):
        history.dump(tmp_path / "dump", ["student", "nobody"])
    tamper(database_url, "UPDATE pgm_entries SET author = 'eve'")
    with pytest.raises(InvalidModelError, match="damaged history"):
        history.dump(tmp_path / "dump")
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_written_over_the_database(tmp_path):
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        store.commit("m", student())
        for write in (store.dump, lambda path: store.verify(output=path)):
            with pytest.raises(InvalidQueryError, match="the database itself"):
                write(tmp_path / "store.db")
