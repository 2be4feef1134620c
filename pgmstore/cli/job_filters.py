"""The options by which `jobs list` and `jobs replay` choose among the jobs on record."""

import re
from datetime import datetime
from typing import Annotated

import typer

from pgmstore.cli.options import parse_end_time, parse_time
from pgmstore.cli.output import format_time, note

Versions = Annotated[
    str | None, typer.Option(metavar="RANGE", help="Only the jobs on these versions, such as 12..14 or 12..")
]
Tag = Annotated[str | None, typer.Option(metavar="TEXT", help="Only the jobs with this tag.")]
Since = Annotated[datetime | None, typer.Option(parser=parse_time, metavar="TIME", help="Submitted at or after this.")]
Until = Annotated[datetime | None, typer.Option(parser=parse_end_time, metavar="TIME", help="Submitted by this.")]


def parse_versions(text: str | None) -> tuple[int, int] | None:
    """A version's number, or a range such as 12..14. One with no end goes on to the newest."""
    from pgmstore.database.history.references import MAX_NUMBER

    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*(?:(\.\.|-)\s*(\d{1,9})?\s*)?", text)):
        raise typer.BadParameter(f"{text!r} is not a version's number, or a range such as 12..14.")
    first, dots, last = match.groups()
    return int(first), int(last or (MAX_NUMBER if dots else first))


def note_if_pruned(complete_since: datetime | None) -> None:
    if complete_since:
        note(f"The record is complete from {format_time(complete_since)}. Earlier jobs were pruned.")
