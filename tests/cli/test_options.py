import time
from datetime import UTC, datetime

import pytest
import typer

from pgmstore.cli.options import parse_bytes, parse_end_time, parse_seconds, parse_time
from pgmstore.cli.output import print_table


@pytest.fixture
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("text", ["2026-03-03", "2026/3/3", "20260303", "3 march 2026", " Mar 3, 2026"])
def test_a_date_alone_is_the_start_or_the_end_of_the_local_day(in_berlin, text):
    assert parse_time(text) == datetime(2026, 3, 2, 23, tzinfo=UTC)
    assert parse_end_time(text) == datetime(2026, 3, 3, 22, 59, 59, 999999, tzinfo=UTC)


@pytest.mark.parametrize(
    "text", ["2026-03-03 14:30", "2026-03-03t13:30z", "2026-03-03 13:30:00 UTC", "2026-03-03 15:30:00+02:00"]
)
def test_times(in_berlin, text):
    assert parse_end_time(text) == datetime(2026, 3, 3, 13, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["03/04/2026", "yesterday", "2026-02-30", ""])
def test_unclear_times_are_refused(text):
    with pytest.raises(typer.BadParameter, match="2026-03-31"):
        parse_time(text)


def test_quantities():
    assert [parse_bytes(text) for text in ("100", "1.5k", "512 MB", "4GiB")] == [100, 1536, 2**29, 2**32]
    assert [parse_seconds(text) for text in ("0.5", "90s", "5m", "2 H", "7d")] == [0.5, 90, 300, 7200, 604800]
    for text in ("-1", "nan", "inf", "1,5", "3 parsecs"):
        with pytest.raises(typer.BadParameter):
            parse_seconds(text)


def test_columns_align_whatever_the_script(capsys):
    print_table(["name", "n"], [["日本語", 1], ["e\u0301", 20], ["a\tb", None]])
    assert capsys.readouterr().out == "name     n\n日本語   1\ne\u0301       20\na\\tb\n"
