"""The result of a bulk query: a summary, and a table that is read as a stream."""

from typing import TYPE_CHECKING

import msgspec

from pgmstore.operations.table_files import Reader, StreamedTable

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
    approximate: bool = False
    """Whether the operation named an approximate engine."""
    cases: str | None = None
    """In a store, the blob that has the exact cases."""
    answers: str | None = None
    """In a store, the blob that has the answers."""


class BulkResult(StreamedTable):
    """The cases, in order, with their answers and `error`."""

    def __init__(self, summary: BulkSummary, read: Reader) -> None:
        super().__init__(read)
        self.summary = summary

    def __len__(self) -> int:
        return self.summary.rows
