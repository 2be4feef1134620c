from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pgmstore import InvalidQueryError, NotFoundError


def test_versions_follow_content_not_spelling(store, tmp_path):
    path = tmp_path / "cases.csv"
    numbers = []
    for text in ["id,D\n007,Easy\n", "Title\r\n\r\nid;D\r\n007;Easy\r\n", "id,D\n007,Hard\n"]:
        path.write_text(text)
        numbers.append(store.put_cases("nightly", path, author="ana").number)
    assert numbers == [1, 1, 2]
    assert [version.ref for version in store.case_set_versions("nightly")] == ["nightly@2", "nightly@1"]
    (newest,) = store.case_sets()
    assert (newest.ref, newest.rows, newest.columns, newest.author) == ("nightly@2", 1, ["id", "D"], "ana")
    assert store.get_cases("nightly@1").to_arrow().to_pydict() == {"id": ["007"], "D": ["Easy"]}


def test_frames_come_back_with_their_types(store):
    columns = {"n": [1, None], "text": ["a", None], "price": [Decimal("1.50"), None], "tags": [["a"], []]}
    tables = [
        pa.table(columns | {"at": pa.array([datetime(2026, 3, 1), None], pa.timestamp("s"))}),
        pa.table(pl.DataFrame(columns | {"kind": pl.Series(["x", "y"], dtype=pl.Categorical)})),
        pa.table(pd.DataFrame({"kind": pd.Categorical(["y", "x"]), "n": pd.Categorical([2, 1]), "none": [None, None]})),
    ]
    for table in tables:
        stored = store.get_cases(store.put_cases("typed", table).ref).to_arrow()
        assert stored.to_pydict() == table.to_pydict()
        assert all(stored.field(f.name) == f for f in table.schema if not pa.types.is_dictionary(f.type))


def test_puts_at_the_same_time_each_get_a_number(store):
    with ThreadPoolExecutor(6) as pool:
        versions = list(pool.map(lambda n: store.put_cases("busy", {"n": [n]}), range(12)))
    assert sorted(version.number for version in versions) == list(range(1, 13))


def test_a_file_that_fails_halfway_makes_no_version(store, tmp_path):
    (tmp_path / "cases.csv").write_bytes(b"id,D\n" + b"1,Easy\n" * 1_000_000 + b"2,\xe9\n")
    with pytest.raises(InvalidQueryError, match="--encoding"):
        store.put_cases("nightly", tmp_path / "cases.csv")
    assert store.case_sets() == []


def test_names_that_mean_nothing(store):
    store.put_cases("nightly", {"D": ["Easy"]})
    for ref, cause in [("nighty", "Choose from 'nightly'"), ("nightly@2", "no version 2")]:
        with pytest.raises(NotFoundError, match=cause):
            store.case_set(ref)
    with pytest.raises(InvalidQueryError, match="cannot be a case set's name"):
        store.put_cases("cases.csv", {"D": ["Easy"]})
    store.remove_cases("nightly")
    with pytest.raises(NotFoundError):
        store.remove_cases("nightly")
