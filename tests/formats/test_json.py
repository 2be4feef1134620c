import json

import pytest

from pgmstore.formats import serialize
from pgmstore.formats.json import from_json, to_json
from tests.formats.texts import GARDEN, JSON, assert_refused, parsed


def test_the_documented_layout():
    assert parsed("json") == GARDEN
    assert to_json(GARDEN) == json.loads(JSON) == json.loads(serialize(GARDEN, "json"))


def test_tables_may_come_in_any_order():
    document = to_json(GARDEN)
    document["tables"].reverse()
    assert from_json(document) == GARDEN


@pytest.mark.parametrize(
    ("edits", "line", "cause"),
    [
        (('"cells": [0.2,', '"cells": [0.2'), 7, "not valid JSON"),
        ((JSON, "[" * 100_000), 1, "nested too deeply"),
        (('"version": 1', '"version": 2, "more": 0'), None, "version 2 of the format"),
        (('"format": "pgmstore", ', ""), None, "missing required field `format`"),
        (('"name": "mud"', '"name": "mud", "colour": 1'), None, "unknown field `colour` - at `$.variables[2]`"),
        (('"name": "mud"', '"name": "hose"'), None, "'hose' is declared twice"),
        (("[0.2, 0.8]", '[0.2, "0.8"]'), None, "at `$.tables[0].cells[1]`"),
        (("[0.2, 0.8]", "[1]"), None, "has 1 cells, but needs 2"),
        (('["hose"]', '["house"]'), None, "'house', which is not a variable"),
        (('{"scope": ["hose"], "cells": [0.2, 0.8]},', ""), None, "'hose' has no table"),
    ],
    ids=range(10),
)
def test_faults_give_place_and_cause(edits, line, cause):
    assert_refused("json", edits, line, cause)
