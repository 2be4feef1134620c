"""What a computation will cost, and what it may spend."""

import copy
import math
from typing import Final, TypeVar

import msgspec

from pgmstore.errors import InvalidQueryError, PgmstoreError, TooExpensiveError

Limit = TypeVar("Limit", int, float)

DEFAULT_MEMORY: Final = 4 * 2**30
DEFAULT_TIME_LIMIT: Final = 600.0

ADVICE: Final = (
    "Observe more variables, ask for fewer targets, raise the memory or time limit, "
    "or ask an approximate engine ('loopy' or 'sampling') for marginals."
)


class Estimate(msgspec.Struct, frozen=True):
    """The peak memory, in bytes, and the time that a computation is expected to take."""

    memory: int
    seconds: float

    def __add__(self, other: "Estimate") -> "Estimate":
        """The cost of one computation and then the other."""
        return Estimate(max(self.memory, other.memory), self.seconds + other.seconds)

    def __str__(self) -> str:
        return f"about {format_bytes(self.memory)} and {self.seconds:.3g} s"


class Budget:
    """The limits of one computation, and the way for another thread to stop it."""

    __slots__ = ("_stopped_by", "memory", "seconds")

    def __init__(self, memory: int | None = None, seconds: float | None = None) -> None:
        self.memory = DEFAULT_MEMORY if memory is None else _positive("memory", memory)
        self.seconds = DEFAULT_TIME_LIMIT if seconds is None else _positive("time_limit", seconds)
        self._stopped_by: list[PgmstoreError] = []

    def admit(self, estimate: Estimate, advice: str = ADVICE) -> None:
        """Refuse work that is estimated beyond the limits."""
        if estimate.memory > self.memory or estimate.seconds > self.seconds:
            raise TooExpensiveError(
                f"This needs {estimate}, and the limits are {format_bytes(self.memory)} of memory "
                f"and {self.seconds:g} s. {advice}"
            )

    def with_memory(self, memory: int) -> "Budget":
        """A budget with less memory, that stops when this one does."""
        share = copy.copy(self)
        share.memory = memory
        return share

    def stop(self, error: PgmstoreError) -> None:
        """Make the computation raise `error` at its next `check`. Safe to call from any thread."""
        self._stopped_by.append(error)

    @property
    def stopped_by(self) -> PgmstoreError | None:
        """The error that it was first stopped with, if any."""
        return self._stopped_by[0] if self._stopped_by else None

    def check(self) -> None:
        """Raise if stopped. Long computations call this at least once a second."""
        if self._stopped_by:
            raise self._stopped_by[0]


def format_bytes(count: float) -> str:
    """A size as people say it, such as '1.5 GiB'."""
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1024
    return f"{count:.3g} PiB"


def _positive(name: str, limit: Limit) -> Limit:
    if not isinstance(limit, int | float) or not 0 < limit < math.inf:
        raise InvalidQueryError(f"{name} must be a positive, finite number, not {limit!r}.")
    return limit
