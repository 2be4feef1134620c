"""The output of a bulk query: the cases' own columns, then the answers, then `error`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Final

import numpy as np
import pyarrow as pa

from pgmstore.tables.matrix import Matrix
from pgmstore.tables.stream import Stream

ERROR: Final = "error"


class Output:
    """`answers` maps each answer column to the states that it can hold, or to None if it holds numbers."""

    def __init__(self, cases: Stream, answers: Mapping[str, Sequence[str] | None]) -> None:
        self._width = len(cases.names)
        self._states = {place: pa.array(states) for place, states in enumerate(answers.values()) if states}
        number, text = pa.float64(), pa.string()
        fields = [pa.field(name, text if states else number) for name, states in answers.items()]
        self.schema = pa.schema([*list(cases.schema)[: self._width], *fields, pa.field(ERROR, text)])

    def batch(self, cases: pa.RecordBatch, answers: Matrix) -> pa.RecordBatch:
        """The output for these cases. Numbers are not copied."""
        rows, failures = answers.rows, answers.failures
        failed = answers.failed() if failures else None
        validity = None if failed is None else pa.py_buffer(np.packbits(~failed, bitorder="little"))
        number = pa.float64()
        columns = cases.columns[: self._width]
        for place, values in enumerate(np.ascontiguousarray(answers.values)):
            if place in self._states:
                columns.append(self._states[place].take(pa.array(values.astype(np.int32), mask=failed)))
            else:
                columns.append(
                    pa.Array.from_buffers(number, rows, [validity, pa.py_buffer(values)], failures)
                )
        return pa.RecordBatch.from_arrays([*columns, answers.errors], schema=self.schema)

    def batches(self, cases: Iterable[pa.RecordBatch], answers: Iterable[Matrix]) -> Iterator[pa.RecordBatch]:
        """The output, from cases and answers that need not be cut at the same rows."""
        chunks = iter(answers)
        chunk = None
        for batch in cases:
            while len(batch):
                if chunk is None or not chunk.rows:
                    chunk = next(chunks)
                rows = min(len(batch), chunk.rows)
                yield self.batch(batch[:rows], chunk.cut(0, rows))
                batch, chunk = batch[rows:], chunk.cut(rows, chunk.rows)
