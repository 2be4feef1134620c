import subprocess
import sys

from pgmstore import __version__, write
from pgmstore.cli import COMMANDS
from tests.cli.command import pgmstore
from tests.models import student


def test_help_lists_every_command():
    about, _, listing = pgmstore("--help").stdout.partition("Commands:")
    assert "PGMSTORE_DATABASE_URL" in about and "..." not in listing
    assert all(f"\n  {name} " in listing for name in COMMANDS)


def test_version():
    assert pgmstore("--version").stdout == f"pgmstore {__version__}\n"


def test_a_reader_that_stops_early_causes_no_traceback(tmp_path):
    write(student(), tmp_path / "student.json")
    command = [sys.executable, "-m", "pgmstore", "sample", tmp_path / "student.json", "-n", "100000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b'"D"')
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
