"""Measured figures beside their targets."""

from dataclasses import dataclass
from statistics import geometric_mean

from tests.data import NETWORKS

LARGE_NETWORKS = [name for name in NETWORKS if name not in {"asia", "cancer", "earthquake", "sachs", "survey"}]


@dataclass(frozen=True)
class Figure:
    row: str
    what: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "×"

    def __str__(self):
        line = f"{self.row:<4}{self.what:<72}{self.value:>9.4g}{self.unit:<4}"
        if self.at_least is not None:
            return f"{line}at least {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            return f"{line}at most {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        return line


def mean_and_worst(row, what, ratios, mean=None, worst=None):
    """The two figures of a row, from its speed-up on each network."""
    slowest = min(ratios, key=ratios.get)
    yield Figure(row, f"{what}: geometric mean of {len(ratios)}", geometric_mean(ratios.values()), mean)
    yield Figure(row, f"{what}: worst ({slowest})", ratios[slowest], worst)
