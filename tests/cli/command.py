"""Running the pgmstore command inside the test's own process."""

import json

from typer.testing import CliRunner

from pgmstore.cli import app


def pgmstore(*arguments, status=0, env=None):
    """Run the command and check its exit status. The outcome has `.stdout` and `.stderr`."""
    outcome = CliRunner().invoke(
        app, [str(argument) for argument in arguments], env=env, catch_exceptions=False, prog_name="pgmstore"
    )
    assert outcome.exit_code == status, outcome.output
    return outcome


def pgmstore_json(*arguments, **options):
    """What the command prints with --json."""
    return json.loads(pgmstore(*arguments, "--json", **options).stdout)
