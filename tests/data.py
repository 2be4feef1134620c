"""Public networks and files with reference answers. They are other people's, so they live outside the project."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("PGMSTORE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

NETWORKS = """alarm andes asia barley cancer child diabetes earthquake hailfinder hepar2 insurance link mildew
munin munin1 munin2 munin3 munin4 pathfinder pigs sachs survey water win95pts""".split()  # noqa: SIM905


def data_path(relative):
    """A path in the data folder. Without the folder the test is skipped, or fails in CI."""
    if not DATA.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("The public test data is missing: set PGMSTORE_TEST_DATA to its folder.")
    return DATA / relative


def network_path(name):
    return data_path(f"networks/{name}.bif.gz")
