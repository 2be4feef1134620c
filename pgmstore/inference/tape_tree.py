"""A plan's tables as a tape sees them: which vary with the evidence, and from which each marginal is read."""

import math
from collections.abc import Sequence

import numpy as np

from pgmstore.inference.kernels.planning import Plan
from pgmstore.inference.kernels.spans import Flags, Ints


class TapeTree:
    """`used` lists the cells that the tape keeps, and `loaded` marks the first tables that evidence reaches."""

    def __init__(self, plan: Plan, used: Ints, loaded: list[bool]) -> None:
        self.plan, self.used = plan, used
        self.steps = range(plan.unit + 1, plan.tables)
        self.inputs = plan.inputs[: 2 * plan.tables].reshape(-1, 2).tolist()
        starts = plan.cell_starts[: plan.tables + 1]
        self.table_of = np.repeat(np.arange(plan.tables, dtype=np.int32), np.diff(starts))
        self.used_starts = np.searchsorted(used, starts)
        self.varying = self._spread_up(loaded)
        """For each table, whether any evidence reaches it."""
        self.root_cells = starts[:-1][(np.diff(starts) == 1) & (np.arange(plan.tables) != plan.unit)]
        """The cells of the tables that have no variables."""

    def readings(self, places: dict[int, int], maximising: bool) -> tuple[Ints, Ints, Flags]:
        """Read each of some ranks from the smallest table that has it, into the outputs that start at its place.

        Returns pairs of an output and a cell, the program's `outputs`, and the tables that the pass down must reach.
        """
        plan = self.plan
        scopes, starts, sizes = (
            plan.scopes[: plan.scope_starts[plan.tables]].tolist(),
            plan.scope_starts,
            plan.sizes.tolist(),
        )
        readable = []
        for step in reversed(self.steps):
            if not maximising:
                readable += self.inputs[step]
            elif plan.phases[step] == 1:  # going down, a maximising step uses up the marks on its own cells
                readable += [table for table in self.inputs[step] if table <= plan.unit or plan.phases[table] == 0]
        holders: dict[int, int] = {}
        for table in sorted(readable, key=np.diff(self.used_starts).tolist().__getitem__, reverse=True):
            holders.update(dict.fromkeys(scopes[starts[table] : starts[table + 1]], table))

        readings, outputs, holds = [int_rows([], 2)], list[tuple[int, int, int]](), [False] * plan.tables
        register = 0
        for rank, place in places.items():
            table = holders[rank]
            cells = self.used[self.used_starts[table] : self.used_starts[table + 1]]
            stride = math.prod(sizes[later] for later in scopes[starts[table] : starts[table + 1]] if later > rank)
            states = (cells - plan.cell_starts[table]) // stride % sizes[rank]
            readings.append(np.array([register + states, cells]).T)
            outputs.append((register, place, sizes[rank]))
            register, holds[table] = register + sizes[rank], True
        wanted = self._spread_up(holds)
        above = np.zeros(plan.tables, np.bool_)
        above[self.steps.start :] = wanted[int_rows(self.inputs[self.steps.start :], 2)].any(axis=1)
        return np.concatenate(readings), int_rows(outputs, 3), above

    def _spread_up(self, marked: list[bool]) -> Flags:
        marked = marked + [False] * (self.plan.tables - len(marked))
        for step in self.steps:
            marked[step] = marked[step] or marked[self.inputs[step][0]] or marked[self.inputs[step][1]]
        return np.array(marked)


def int_rows(rows: Sequence[Sequence[int]], width: int) -> Ints:
    """An array of this width, also when there are no rows."""
    return np.array(rows, np.int64).reshape(-1, width)
