"""Opening what a command names as MODEL: a file, or a version in the store."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

import typer

from pgmstore.cli.options import AsOf, Encoding, Format, Model
from pgmstore.cli.output import format_time, note

if TYPE_CHECKING:
    from pgmstore.model.network import Network
    from pgmstore.store import Store


def is_file(model: str) -> bool:
    """Whether MODEL names a file. No reference has a dot or a slash."""
    return "." in model or "/" in model


def open_store() -> "Store":
    """The store that the environment names, to use in a `with`."""
    from pgmstore.store import Store

    return Store()


def pin(store: "Store", reference: str, as_of: datetime | None) -> str:
    """The reference itself or, given `--as-of`, the version that it meant then. Notes the instant."""
    if as_of is None:
        return reference
    version = store.resolve(reference, as_of=as_of)
    note(f"As of {format_time(as_of)}, {reference} was {version.ref}.")
    return version.ref


@dataclass(frozen=True)
class Source:
    """MODEL, and the options that say how to open it."""

    model: Model
    as_of: AsOf = None
    format: Format = None
    encoding: Encoding = None

    def __post_init__(self) -> None:
        if self.is_file and self.as_of:
            raise typer.BadParameter("--as-of needs a stored model: a file has no history.")

    @property
    def is_file(self) -> bool:
        return is_file(self.model)

    def open(self) -> tuple[str, "Network"]:
        """The file's path or the version's `name@number`, and the model in it."""
        if self.is_file:
            from pgmstore.formats import read

            return self.model, read(self.model, format=self.format, encoding=self.encoding)
        with open_store() as store:
            reference = store.resolve(pin(store, self.model, self.as_of)).ref
            return reference, store.load(reference)

    def load(self) -> "Network":
        return self.open()[1]
