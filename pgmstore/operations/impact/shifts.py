"""Measuring how far posteriors moved between two models, for a batch of cases at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmstore.model.variables import Variables
from pgmstore.operations.impact.result import WORST_ROWS, ImpactResult, Shift, VariableImpact, WorstRow

ROUNDING: Final = 1e-12
"""Probabilities that differ by less are the same: two models of one distribution must show no impact."""


class CasePosteriors(NamedTuple):
    """One model's answers. `values` has a row per state of each of `targets`, and a column per case."""

    targets: Variables
    values: NDArray[np.float64]
    failed: NDArray[np.bool_]
    error: Callable[[int], str]

    def of(self, name: str, states: Sequence[str]) -> NDArray[np.float64]:
        """A row for each of `states`. One that this model lacks has probability zero."""
        own, first = self.targets[name], self.targets.first_slots[name]
        rows = self.values[first : first + len(own)]
        if own == states:
            return rows
        aligned = np.zeros((len(states), rows.shape[1]))
        aligned[list(map(states.index, own))] = rows
        return aligned


class _Movement:
    """One target's posteriors on both sides. Its shift is zero in the cases that are not `compared`."""

    def __init__(self, name: str, old: CasePosteriors, new: CasePosteriors, compared: NDArray[np.bool_]) -> None:
        self.name, self.compared = name, compared
        self.states = tuple(dict.fromkeys(old.targets[name] + new.targets[name]))
        self.old, self.new = old.of(name, self.states), new.of(name, self.states)
        with np.errstate(invalid="ignore"):
            shifts = np.abs(self.new - self.old).max(axis=0)
        self.shifts = np.where(compared & (shifts > ROUNDING), shifts, 0.0)
        moved = np.flatnonzero(self.shifts)
        self.flips = np.zeros(len(compared), bool)
        self.flips[moved] = _most_likely(self.old[:, moved]) != _most_likely(self.new[:, moved])

    def at(self, case: int) -> Shift:
        old, new = self.old[:, case], self.new[:, case]
        changes = np.abs(new - old)
        state = int(_most_likely(changes))
        return Shift(
            self.name,
            float(self.shifts[case]),
            self.states[state],
            float(old[state]),
            float(new[state]),
            was=self.states[_most_likely(old)],
            now=self.states[_most_likely(new)],
            flipped=bool(self.flips[case]),
        )

    def summary(self) -> VariableImpact:
        count = int(self.compared.sum())
        largest = self.at(int(np.where(self.compared, self.shifts, -1).argmax()))
        return VariableImpact(largest, float(self.shifts.sum() / count), int(self.flips.sum()), count)


def compare(
    old: CasePosteriors,
    new: CasePosteriors,
    observed: Mapping[str, NDArray[np.bool_]],
    cells: Callable[[int], dict[str, str]] | None,
) -> ImpactResult:
    """The impact on a batch. A target is compared where both models answer and it is not `observed`."""
    answered, one_sided = ~old.failed & ~new.failed, old.failed != new.failed
    compared = {name: answered & ~observed[name] if name in observed else answered for name in old.targets}
    movements = [_Movement(name, old, new, cases) for name, cases in compared.items() if cases.any()]
    shifts, flipped = one_sided.astype(float), np.zeros(len(answered), bool)
    for movement in movements:
        np.maximum(shifts, movement.shifts, out=shifts)
        flipped |= movement.flips

    def worst_row(case: int, cells: dict[str, str]) -> WorstRow:
        if one_sided[case]:
            side, failing = ("old", old) if old.failed[case] else ("new", new)
            return WorstRow(case + 1, 1.0, None, f"In the {side} model: {failing.error(case)}", cells)
        largest = max(movements, key=lambda movement: movement.shifts[case]).at(case)
        return WorstRow(case + 1, largest.shift, largest, None, cells)

    worst = np.argsort(-shifts, kind="stable")[:WORST_ROWS].tolist()
    return ImpactResult(
        max_shift=float(shifts.max(initial=0)),
        variables={movement.name: movement.summary() for movement in movements},
        cases=len(shifts),
        flipped=int(flipped.sum()),
        lost=int((one_sided & new.failed).sum()),
        gained=int((one_sided & old.failed).sum()),
        errors=int((old.failed & new.failed).sum()),
        worst_rows=[worst_row(case, cells(case)) for case in worst if shifts[case]] if cells else [],
    )


def _most_likely(probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
    """The first of the states that tie for the greatest value, so that rounding breaks no tie."""
    return (probabilities >= probabilities.max(axis=0) - ROUNDING).argmax(axis=0)  # type: ignore[no-any-return]
