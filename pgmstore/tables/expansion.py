"""How far a compressed table may expand, so that a small file cannot take unbounded time and storage."""

from typing import Final

from pgmstore.errors import InvalidQueryError

ALWAYS_ALLOWED: Final = 256 * 2**20
MAX_RATIO: Final = 250
PARQUET_FACTOR: Final = 16
"""Parquet is allowed so many times more: it stores a run of equal or blank cells in almost nothing."""


class Allowance:
    """Counts the bytes that come out of a file of `size` bytes."""

    def __init__(self, size: int, factor: int = 1) -> None:
        self._size = size
        self._floor, self._ratio = factor * ALWAYS_ALLOWED, factor * MAX_RATIO
        self._spent = 0

    def require(self, size: int) -> None:
        if size > self._floor and size > self._ratio * self._size:
            raise InvalidQueryError(
                f"It expands to more than {self._floor >> 20:,} MiB and {self._ratio:,} times its size, "
                "which is the limit. Save it as plain CSV, or split it."
            )

    def spend(self, size: int) -> None:
        self._spent += size
        self.require(self._spent)
