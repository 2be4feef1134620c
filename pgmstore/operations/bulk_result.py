"""The result of a bulk query: a summary, and a table that is read as a stream."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any

import msgspec

from pgmstore.model.display import MAX_ROWS, Row, Tabular
from pgmstore.operations.table_files import write_table

if TYPE_CHECKING:
    import pyarrow as pa


class RowError(msgspec.Struct, frozen=True):
    """Why a case was not answered. Cases are numbered from 1."""

    row: int
    message: str


class Tally(msgspec.Struct, frozen=True):
    """How a run of cases fared."""

    rows: int = 0
    errors: int = 0
    first_error: RowError | None = None

    @classmethod
    def of(cls, errors: "pa.Array") -> "Tally":
        """From each case's error, or null."""
        if errors.null_count == len(errors):
            return cls(len(errors))
        first = errors.is_valid().index(True).as_py()
        return cls(len(errors), len(errors) - errors.null_count, RowError(first + 1, errors[first].as_py()))

    def then(self, later: "Tally") -> "Tally":
        """With the cases that follow."""
        first = self.first_error
        if first is None and later.first_error:
            first = RowError(self.rows + later.first_error.row, later.first_error.message)
        return Tally(self.rows + later.rows, self.errors + later.errors, first)


class BulkSummary(Tally, frozen=True, kw_only=True):
    """What a bulk query did. It is the result's JSON form."""

    evidence_columns: dict[str, str]
    """The variable of each column that was used as evidence."""
    carried_columns: list[str]
    cases: str | None = None
    """In a store, the blob that has the exact cases."""
    answers: str | None = None
    """In a store, the blob that has the answers."""


class BulkResult(Tabular):
    """The cases, in order, with their answers and `error`. Any number of rows can be written or streamed."""

    def __init__(
        self, summary: BulkSummary, read: Callable[[], tuple["pa.Schema", Iterable["pa.RecordBatch"]]]
    ) -> None:
        self.summary = summary
        self._read = read

    def __len__(self) -> int:
        return self.summary.rows

    @property
    def schema(self) -> "pa.Schema":
        return self._read()[0]

    def batches(self) -> Iterator["pa.RecordBatch"]:
        """The rows, a few thousand at a time."""
        return iter(self._read()[1])

    def to_arrow(self) -> "pa.Table":
        """All the rows, in memory."""
        import pyarrow as pa

        schema, batches = self._read()
        return pa.Table.from_batches(batches, schema)

    def write(self, path: str | PathLike[str]) -> None:
        """Write CSV, TSV or Parquet, maybe gzipped, as the name says. It appears whole or not at all."""
        write_table(path, *self._read())

    def serialize(self, format: str) -> Iterator[bytes]:
        """What `write` would put in a file with the extension `format`, in pieces."""
        from pgmstore.tables.writing import serialize_batches

        return serialize_batches(format, *self._read())

    def records(self) -> Iterator[dict[str, Any]]:
        """The rows one by one, as Python values."""
        for batch in self.batches():
            for start in range(0, len(batch), MAX_ROWS):
                yield from batch.slice(start, MAX_ROWS).to_pylist()

    def rows(self) -> Iterator[Row]:
        yield self.schema.names
        for record in islice(self.records(), MAX_ROWS + 1):
            yield ["" if cell is None else cell for cell in record.values()]
