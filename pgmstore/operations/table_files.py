"""Saving an operation's table of results."""

from collections.abc import Iterable
from os import PathLike, fspath
from typing import TYPE_CHECKING

from pgmstore.formats.files import atomic_write

if TYPE_CHECKING:
    import pyarrow as pa


def write_table(path: str | PathLike[str], schema: "pa.Schema", batches: Iterable["pa.RecordBatch"]) -> None:
    """Write CSV, TSV or Parquet, maybe gzipped, as the name says. The file appears whole or not at all."""
    from pgmstore.tables.writing import format_of, write_batches

    format = format_of(fspath(path))
    with atomic_write(path) as file:
        write_batches(file, format, schema, batches)
