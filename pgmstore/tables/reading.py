"""Opening a table of cases: a file of any supported kind, or a data frame."""

import gzip
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, Final

import pyarrow as pa

from pgmstore.errors import InvalidQueryError, NotFoundError
from pgmstore.model.variables import repeated
from pgmstore.tables.expansion import PARQUET_FACTOR, Allowance
from pgmstore.tables.sheet import Expected
from pgmstore.tables.stream import FAULT, Stream

MAX_COLUMNS: Final = 20_000

_DAMAGE: Final = (pa.ArrowException, OSError, EOFError, zlib.error, zipfile.BadZipFile)


@contextmanager
def open_file(
    source: str | PathLike[str] | IO[bytes], expected: Expected, encoding: str | None = None, sheet: str | None = None
) -> Iterator[Stream]:
    """The table in a file of CSV or similar text, Parquet or xlsx, maybe gzipped. Its content tells which."""
    with ExitStack() as stack:
        name, file = "The cases", source
        if isinstance(file, str | PathLike):
            name = str(file)
            try:
                file = stack.enter_context(Path(file).expanduser().open("rb"))
            except FileNotFoundError:
                raise NotFoundError(f"There is no file {name!r}.") from None
            except OSError as error:
                raise InvalidQueryError(f"{name}: {error.strerror}.") from None
        with _blaming(name):
            stream = checked_columns(_read(file, stack, expected, encoding, sheet))

        def batches() -> Iterator[pa.RecordBatch]:
            with _blaming(name):
                yield from stream.batches

        yield stream._replace(batches=batches())


def open_frame(frame: Any) -> Stream:
    """The rows of an Arrow table, a pandas or Polars frame, a mapping of columns or a list of records."""
    with _blaming("The cases"):
        if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
            frame = _from_pandas(frame)
        elif isinstance(frame, Mapping):
            frame = pa.table({str(name): column for name, column in frame.items()})
        elif isinstance(frame, list | tuple) and frame and isinstance(frame[0], dict):
            frame = pa.Table.from_struct_array(pa.array(frame))
        if isinstance(frame, pa.Table):
            return checked_columns(Stream(frame.schema.remove_metadata(), iter(frame.to_batches()), len(frame)))
        if not hasattr(frame, "__arrow_c_stream__"):
            raise InvalidQueryError(
                f"Expected a path, an Arrow table, or a pandas or Polars frame, not a {type(frame).__name__}."
            )
        reader = pa.RecordBatchReader.from_stream(frame)
        rows = len(frame) if hasattr(frame, "__len__") else None
        return checked_columns(Stream(reader.schema.remove_metadata(), iter(reader), rows))


def _from_pandas(frame: Any) -> pa.Table:
    """An index with a name becomes a column, and a column of mixed values, as from Excel, becomes text."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except pa.ArrowException:
            columns.append(pa.array(column.astype("string"), from_pandas=True))
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _read(file: IO[bytes], stack: ExitStack, expected: Expected, encoding: str | None, sheet: str | None) -> Stream:
    if not file.seekable():
        file = _spooled(file, stack)
    start = file.tell()
    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    if _signature(file).startswith(b"\x1f\x8b"):
        _measure_gzip(file)
        file.seek(start)
        file = stack.enter_context(gzip.open(file))  # type: ignore[arg-type]  # noqa: SIM115
        if _signature(file) in (b"PAR1", b"PK\x03\x04"):  # these are read from their ends
            file = _spooled(file, stack)
    match _signature(file):
        case b"PAR1":
            from pgmstore.tables.parquet import read_parquet

            return read_parquet(file, Allowance(size, PARQUET_FACTOR))
        case b"PK\x03\x04":
            from pgmstore.tables.workbook import read_workbook

            return read_workbook(file, sheet, expected, Allowance(size))
        case b"\xd0\xcf\x11\xe0":
            raise InvalidQueryError("It is an old or an encrypted workbook. Save it as plain .xlsx or as CSV.")
    from pgmstore.tables.delimited import read_delimited

    return read_delimited(file, encoding or "UTF-8", expected)


def _measure_gzip(file: IO[bytes]) -> None:
    """Unpacking it an extra time costs little beside answering it, and refuses it before any row is stored."""
    start = file.tell()
    with gzip.open(file) as unpacked:
        while unpacked.read(2**16):
            Allowance(file.tell() - start).require(unpacked.tell())


def _signature(file: IO[bytes]) -> bytes:
    start = file.tell()
    signature = file.read(4)
    file.seek(start)
    return signature


def _spooled(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def checked_columns(stream: Stream) -> Stream:
    """The table, if its columns are allowed, with types that come back from Parquet as they went in."""
    names = stream.schema.names
    if len(names) - (FAULT in names) > MAX_COLUMNS:
        raise InvalidQueryError(f"It has {len(stream.names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    if len(set(names)) < len(names):
        raise InvalidQueryError(f"Two columns have the name {repeated(names)!r}.")
    if not any(map(pa.types.is_dictionary, stream.schema.types)):
        return stream
    schema = pa.schema(field.with_type(_storable(field.type)) for field in stream.schema)
    return Stream(schema, (batch.cast(schema) for batch in stream.batches), stream.rows)


def _storable(kind: pa.DataType) -> pa.DataType:
    if not pa.types.is_dictionary(kind):
        return kind
    if kind.value_type in (pa.string(), pa.large_string(), pa.string_view()):
        return pa.dictionary(pa.int32(), pa.string(), kind.ordered)
    return kind.value_type


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Say which table an error is about."""
    try:
        yield
    except InvalidQueryError as error:
        raise InvalidQueryError(f"{name}: {error}") from None
    except _DAMAGE as error:
        raise InvalidQueryError(f"{name}: It cannot be read: {str(error).rstrip('.')}.") from None
