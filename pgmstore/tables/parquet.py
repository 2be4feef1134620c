"""Reading Parquet files."""

from collections.abc import Iterator
from typing import IO, Final

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from pgmstore.tables.expansion import Allowance
from pgmstore.tables.stream import Stream, power_of_two

_TEXT: Final = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def read_parquet(file: IO[bytes], allowance: Allowance) -> Stream:
    """A cell counts as one byte, and its text. That is measured while each repeated value is still held once."""
    options = {"buffer_size": 2**16, "pre_buffer": False}
    plain = pyarrow.parquet.ParquetFile(file, **options)
    metadata, schema = plain.metadata, plain.schema_arrow.remove_metadata()
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    allowance.require(sum(max(group.num_rows * len(schema), group.total_byte_size) for group in groups))
    text = [field.name for field in schema if field.type in _TEXT]
    parquet = pyarrow.parquet.ParquetFile(file, metadata=metadata, read_dictionary=text, **options)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in parquet.iter_batches(power_of_two(2**22 / max(len(schema), 1), 256, 65536), use_threads=False):
            allowance.spend(sum(map(_expanded_size, batch.columns)))
            yield batch.cast(schema)

    return Stream(schema, batches(), metadata.num_rows)


def _expanded_size(column: pa.Array) -> int:
    if isinstance(column, pa.DictionaryArray) and column.type.value_type in _TEXT:
        return len(column) + int(pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0)
    return len(column) if pa.types.is_primitive(column.type) else int(column.nbytes)
