"""The checks of `make fuzz` on a few blind edits, which needs no atheris."""

import random

import pytest

from tests.fuzz.targets import PARSERS, check, seeds


@pytest.mark.parametrize("name", PARSERS)
def test_spliced_files_are_read_or_refused(name):
    chance, files = random.Random(0), seeds(name)
    for _ in range(500):
        data, donor = chance.choices(files, k=2)
        cut, start = chance.randrange(len(data)), chance.randrange(len(donor))
        check(name, data[:cut] + donor[start:][: chance.randrange(9)] + data[cut + chance.randrange(9) :])
