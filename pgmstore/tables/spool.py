"""Batches kept for later: in memory while they are few, and then in a temporary file."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO

import pyarrow as pa


class Spool:
    """Append batches, then read them any number of times, from any number of threads."""

    def __init__(self, memory: float) -> None:
        self._room = memory
        self._batches: list[pa.RecordBatch] = []
        self._file: IO[bytes] | None = None
        self._ends = [0]

    def append(self, batch: pa.RecordBatch, size: int) -> None:
        """Keep a batch that takes about `size` bytes."""
        self._room -= size
        if self._room >= 0:
            self._batches.append(batch)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="pgmstore-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write(batch)
        self._file.flush()
        self._ends.append(self._file.tell())

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self._batches
        if self._file is not None:
            for start, end in zip(self._ends, self._ends[1:], strict=False):
                yield from pa.ipc.open_stream(os.pread(self._file.fileno(), end - start, start))
