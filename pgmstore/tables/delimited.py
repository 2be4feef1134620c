"""Reading CSV and its kin.

The text is cut into blocks of whole lines. Arrow parses a block if it is regular, which nearly all are;
the `csv` module, which is slower and can tell which row is at fault, parses the others.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import IO, Any, Final, NamedTuple

import pyarrow as pa
import pyarrow.csv

from pgmstore.errors import InvalidQueryError
from pgmstore.tables.sheet import SAMPLE_ROWS, Expected, Row, Sheet, find_header, usual_width
from pgmstore.tables.stream import Stream

MAX_LINE: Final = 2**24
_BLOCK: Final = 2**22


class _Dialect(NamedTuple):
    delimiter: str
    padded: bool = False
    """Whether spaces follow the delimiter, to line the columns up."""

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        if self.padded and self.delimiter == " ":
            lines = (line.strip() + "\n" for line in lines)
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.padded, strict=strict)


class _Guess(NamedTuple):
    """The top of the file as one dialect reads it."""

    has_expected_name: bool
    regularity: float
    dialect: _Dialect
    header: Row
    below: list[Row]
    header_ends_on: int


_DIALECTS: Final = (*map(_Dialect, "\t;,|"), _Dialect(" ", padded=True), _Dialect(" "))


def read_delimited(file: IO[bytes], encoding: str, expected: Expected) -> Stream:
    """The rows of a text file, with every cell as text and blank ones null."""
    text = _Text(file, encoding)
    top = text.block()
    sample = list(islice(_lines(top[: _BLOCK // 4] + _lines(top[_BLOCK // 4 :]).readline()), SAMPLE_ROWS))
    if any("\0" in line for line in sample):
        raise text.wrong_encoding()
    guesses = [guess for dialect in _DIALECTS if (guess := _guess(dialect, sample, expected))]
    if not guesses:
        raise InvalidQueryError("It has no header: the first row must name the columns.")
    best = max(guesses, key=lambda guess: (guess.has_expected_name, guess.regularity))
    # Between spaces no one can tell which cell is missing. Elsewhere only a lone cell, a footer, is suspect.
    width = len(best.header)
    sheet = Sheet(best.header, best.below, width if best.dialect.delimiter == " " else min(width - 1, 2))
    body = top[sum(map(len, sample[: best.header_ends_on])) :]
    return Stream(sheet.schema, _batches(text, body, best.header_ends_on, best.dialect, sheet))


def _guess(dialect: _Dialect, sample: list[str], expected: Expected) -> _Guess | None:
    reader = dialect.reader(sample)
    rows, ends = [], []
    with suppress(csv.Error):  # reading the body will say where
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    is_from_r = dialect.delimiter in " \t" and len(rows) > 1 and sample[0].startswith('"')
    if is_from_r and all(len(row) == len(rows[0]) + 1 and row[-1] for row in rows[1:]):
        rows[0].insert(0, "")  # write.table gives the rows' names no cell in the header
    place = find_header(rows, expected, cells_are_words=dialect.delimiter == " ")
    if place is None:
        return None
    width, share = usual_width(rows[place:])
    if len(rows[place]) == 1:
        regularity = 0.5 + (dialect.delimiter == ",") / 100
    else:  # a space is the last resort, since names and states have spaces in them
        regularity = share * (width > 1) + (dialect.delimiter != " ")
    header = [cell.strip().strip('"') for cell in rows[place]]
    if len(header) > 1 and all(cell.startswith(" ") for cell in rows[place][1:]):
        dialect = dialect._replace(padded=True)
    return _Guess(any(map(expected, header)), regularity, dialect, header, rows[place + 1 :], ends[place])


def _batches(text: "_Text", block: str, line: int, dialect: _Dialect, sheet: Sheet) -> Iterator[pa.RecordBatch]:
    while block := block or text.block():
        lines = block.count("\n") + (not block.endswith("\n"))
        table = None if dialect.padded else _parse_regular(block, lines, dialect, sheet.width)
        if table is not None:
            yield from (sheet.from_columns(batch.columns) for batch in table.to_batches())
        else:
            rows, lines = _parse_irregular(block, text, line, dialect, sheet.width)
            yield sheet.from_rows(rows)
        block, line = "", line + lines


def _parse_regular(block: str, lines: int, dialect: _Dialect, width: int) -> pa.Table | None:
    """The rows, if each has the right number of cells and no quoted cell runs on to another line."""
    names = list(map(str, range(width)))
    data = block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if '"' in block and (len(table) != lines or block.count('"', block.rfind("\n", 0, -1) + 1) % 2):
        return None
    return table


def _parse_irregular(block: str, text: "_Text", line: int, dialect: _Dialect, width: int) -> tuple[list[Row], int]:
    """The rows that start in the block, and the number of lines that they take."""
    lines = list(_lines(block))
    reader = dialect.reader(chain(lines, iter(text.line, "")), strict=True)
    rows = []
    while (start := reader.line_num) < len(lines):
        try:
            row = next(reader)
        except csv.Error as error:
            raise InvalidQueryError(
                f"Line {line + start + 1} has a quotation mark that is not closed properly ({error}). "
                'Inside a quoted cell, write "" for each quotation mark.'
            ) from None
        if len(row) > 1 or (row and (row[0].strip() or (width == 1 and not row[0]))):
            rows.append(row)
    return rows, reader.line_num


def _lines(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")


class _Text:
    """A file's text, in blocks that end where a line does."""

    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self._encoding = encoding
        try:
            self._file = io.TextIOWrapper(file, encoding, newline="")
        except LookupError:
            raise InvalidQueryError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from None

    def block(self) -> str:
        try:
            return (self._file.read(_BLOCK) + self.line()).removeprefix("\ufeff")
        except UnicodeError:
            raise self.wrong_encoding() from None

    def line(self) -> str:
        try:
            line = self._file.readline(MAX_LINE)
        except UnicodeError:
            raise self.wrong_encoding() from None
        if len(line) == MAX_LINE:
            raise InvalidQueryError(f"It has a line of more than {MAX_LINE:,} characters.")
        return line

    def wrong_encoding(self) -> InvalidQueryError:
        return InvalidQueryError(
            f"It is not {self._encoding} text. Save it as UTF-8, or name its encoding with --encoding "
            "(in Python, `CaseFile(path, encoding=...)`), such as cp1252 or utf-16."
        )
