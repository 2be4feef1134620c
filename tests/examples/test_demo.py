import subprocess
import sys
from pathlib import Path

import pytest

from pgmstore import BayesianNetwork, TabularCPD, write
from tests.models import loop

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def demo(folder, *arguments):
    return subprocess.run([sys.executable, DEMO, *arguments], cwd=folder, capture_output=True, text=True)


def test_the_example_is_computed_and_then_cached(tmp_path):
    done = demo(tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.index("was computed") < done.stdout.index("0.754519") < done.stdout.index("came from the cache")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", [loop(), BayesianNetwork([TabularCPD("alone", 2, [0.25, 0.75])])])
def test_a_model_of_the_users_own(tmp_path, model):
    write(model, tmp_path / "mine.json")
    assert "came from the cache" in demo(tmp_path, "mine.json").stdout


def test_a_missing_file_is_one_sentence(tmp_path):
    done = demo(tmp_path, "gone.bif")
    assert (done.returncode, done.stderr) == (1, "Error: There is no file 'gone.bif'.\n")
