"""Reading Excel workbooks."""

import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import chain, islice
from typing import IO, Any, Final

import openpyxl

from pgmstore.errors import InvalidQueryError, suggest
from pgmstore.tables.expansion import Allowance
from pgmstore.tables.sheet import SAMPLE_ROWS, Expected, Row, Sheet, find_header
from pgmstore.tables.stream import Stream

_CELLS_PER_BATCH: Final = 2**18
_ROW_BYTES: Final = 100  # what even an empty row counts for
_CALCULATE_ON_LOAD: Final = re.compile(rb'fullCalcOnLoad="(1|true)"')


def read_workbook(file: IO[bytes], sheet_name: str | None, expected: Expected, allowance: Allowance) -> Stream:
    """The rows of the named sheet, or of the one sheet that has cases. Every cell is text, as in CSV."""
    with zipfile.ZipFile(file) as archive:
        allowance.require(sum(member.file_size for member in archive.infolist()))
    try:
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except (KeyError, ValueError, TypeError, SyntaxError, OSError):
        raise InvalidQueryError("It is a zip archive, but not an Excel workbook that can be read.") from None
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if sheet_name is not None and sheet_name not in sheets:
        raise InvalidQueryError(f"It has no sheet {sheet_name!r}. {suggest(sheet_name, sheets)}")
    wanted = [sheet_name] if sheet_name else [name for name in sheets if sheets[name].sheet_state == "visible"]
    tables = {name: table for name in wanted if (table := _read_sheet(sheets[name], expected, allowance))}
    likely = [name for name, table in tables.items() if any(map(expected, table.names))] or list(tables)
    if not likely:
        raise InvalidQueryError("It has no header: the first row must name the columns.")
    if len(likely) > 1:
        raise InvalidQueryError(
            f"Several sheets could hold the cases: {', '.join(map(repr, likely))}. "
            "Name one with --sheet (in Python, `CaseFile(path, sheet=...)`)."
        )
    if _awaits_calculation(file):
        _refuse_formulas(openpyxl.load_workbook(file, read_only=True)[likely[0]])
    return tables[likely[0]]


def _awaits_calculation(file: IO[bytes]) -> bool:
    """A program that writes formulas leaves a blank or a zero as their values, and asks Excel to do the rest."""
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        if "xl/workbook.xml" not in names or not _CALCULATE_ON_LOAD.search(archive.read("xl/workbook.xml")):
            return False
        return any(_has_formula(archive.open(name)) for name in names if name.startswith("xl/worksheets/"))


def _has_formula(xml: IO[bytes]) -> bool:
    """Far quicker than parsing the sheet."""
    end = b""
    while block := xml.read(2**20):
        if b"</f>" in end + block:
            return True
        end = block[-3:]
    return False


def _refuse_formulas(worksheet: Any) -> None:
    worksheet.reset_dimensions()
    for cell in chain.from_iterable(worksheet.iter_rows()):
        if cell.data_type == "f":
            raise InvalidQueryError(
                f"The formula in {cell.coordinate} has never been calculated. "
                "Open the workbook in a spreadsheet program, and save it."
            )


def _read_sheet(worksheet: Any, expected: Expected, allowance: Allowance) -> Stream | None:
    rows = _rows(worksheet, allowance)
    sample = list(islice(rows, SAMPLE_ROWS))
    place = find_header(sample, expected)
    if place is None:
        return None
    width = max(map(len, sample[place:]))
    sheet = Sheet(sample[place] + [""] * (width - len(sample[place])), sample[place + 1 :])
    body = chain(sample[place + 1 :], rows)
    blocks = iter(lambda: list(islice(body, 1 + _CELLS_PER_BATCH // width)), [])
    return Stream(sheet.schema, map(sheet.from_rows, blocks))


def _rows(worksheet: Any, allowance: Allowance) -> Iterator[Row]:
    """They can be far larger than their XML, which names a repeated text by number and leaves gaps out."""
    worksheet.reset_dimensions()  # some programs record them wrongly, which would cut rows off
    try:
        for values in worksheet.iter_rows(values_only=True):
            row = list(map(_text, values))
            allowance.spend(_ROW_BYTES + len(row) + sum(map(len, row)))
            if any(map(str.strip, row)):
                yield row
    except (ValueError, SyntaxError, IndexError) as error:
        raise InvalidQueryError(f"The sheet {worksheet.title!r} is damaged: {error}.") from None


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        case datetime() if value.time() == time.min:
            return value.date().isoformat()
    return str(value)
