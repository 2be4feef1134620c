"""docs/cli.md has every command, option and setting, and none that is gone."""

import re

import pytest
import typer

from pgmstore.cli import app
from tests.cli.command import pgmstore
from tests.docs.pages import ROOT

PAGE = (ROOT / "docs" / "cli.md").read_text()
SECTIONS = {
    title.lower().replace(" ", "-"): body
    for title, body in re.findall(r"^##+ (.*?)\n(.*?)(?=^##|\Z)", PAGE, re.MULTILINE | re.DOTALL)
}


def commands_under(group, path=()):
    for name in group.commands:
        command = group.get_command(None, name)
        if hasattr(command, "commands"):
            yield from commands_under(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def options_in(row):
    """The options in a table row's first cell."""
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", re.split(r"(?<!\\)\|", row)[1]))


def shared_options(text):
    """The options in the tables of shared options that the text links to, and that those link to."""
    sections = [SECTIONS[anchor] for anchor in re.findall(r"\(#([a-z]+-options)\)", text)]
    rows = [row for section in sections for row in re.findall(r"^\| `.*", section, re.MULTILINE)]
    return set().union(*map(options_in, rows), *map(shared_options, sections))


def documented_commands():
    """Each command's row in a table, with the options that it is said to have."""
    for section in SECTIONS.values():
        introduction, _, table = section.partition("| Command |")
        for row in re.finditer(r"^\| `([a-z]+(?: [a-z]+)?).*", table, re.MULTILINE):
            yield row[1], {"--json"} | options_in(row[0]) | shared_options(introduction + row[0])


COMMANDS = dict(commands_under(typer.main.get_command(app)))
DOCUMENTED = dict(documented_commands())


def test_every_command_has_a_row():
    assert DOCUMENTED.keys() == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_row_has_the_options_of_its_command(name):
    options = [option for option in COMMANDS[name].params if option.param_type_name == "option"]
    spellings = [{*option.opts, *option.secondary_opts} for option in options]
    assert [each for each in spellings if not each & DOCUMENTED[name]] == [], "Add these to docs/cli.md."
    assert DOCUMENTED[name].difference(*spellings) == set(), "The command does not have these."


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_argument(name):
    assert all(parameter.help for parameter in COMMANDS[name].params)
    assert COMMANDS[name].help.split()[0] in pgmstore(*name.split(), "--help").stdout


def test_every_setting_is_listed():
    source = (ROOT / "pgmstore" / "settings.py").read_text()
    assert [name for name in re.findall(r"PGMSTORE_[A-Z_]+", source) if f"| `{name}" not in PAGE] == []
