"""Numbers for a run of cases, with what went wrong in each: evidence going in, or answers coming out."""

from typing import Any, Final, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_FORMAT: Final = {"pgmstore.matrix": "1"}


class Matrix(NamedTuple):
    """`values` has the shape (columns, cases). `errors` has a text for each case that failed, else null."""

    values: NDArray[Any]
    errors: pa.Array

    @property
    def rows(self) -> int:
        return len(self.errors)

    @property
    def failures(self) -> int:
        return int(len(self.errors) - self.errors.null_count)

    def failed(self) -> NDArray[np.bool_]:
        return np.asarray(self.errors.is_valid())

    def cut(self, start: int, rows: int) -> "Matrix":
        return Matrix(self.values[:, start : start + rows], self.errors.slice(start, rows))

    def with_errors(self, errors: pa.Array) -> "Matrix":
        """With these errors too, on the cases that have none yet."""
        return Matrix(self.values, pc.coalesce(self.errors, errors) if self.failures else errors)

    def to_bytes(self) -> bytes:
        """An Arrow stream of one record. The values go case by case, so that repeated cases compress well."""
        failed = np.flatnonzero(self.failed())
        lists = {"shape": self.values.shape, "values": self.values.T.ravel(), "failed": failed}
        arrays = {name: pa.array(values) for name, values in lists.items()} | {"errors": self.errors.take(failed)}
        record = pa.record_batch(
            {name: pa.ListArray.from_arrays([0, len(array)], array) for name, array in arrays.items()}, metadata=_FORMAT
        )
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(sink, record.schema, options=options) as writer:
            writer.write(record)
        return bytes(sink.getvalue())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        record = pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()
        shape, values, failed, texts = (column.values for column in record.columns)
        columns, rows = shape.to_pylist()
        places = np.full(rows, -1)
        places[failed.to_numpy()] = np.arange(len(failed))
        errors = texts.take(pa.array(places, mask=places < 0)) if len(failed) else pa.nulls(rows, pa.string())
        return cls(values.to_numpy().reshape(rows, columns).T.copy(), errors)
