"""Every exact way of solving, forced in turn."""

import numpy as np

from pgmstore.inference.compiled import CompiledEngine
from pgmstore.inference.elimination import VariableElimination
from pgmstore.inference.engine import Task
from pgmstore.inference.exact import join_groups
from pgmstore.inference.kernels.pruning import prune
from pgmstore.inference.solving import make_question, numbered
from pgmstore.inference.strategy import Strategy


class Searched(CompiledEngine):
    """Every problem is treated as a dear one."""

    def solve(self, task, targets, evidence, budget):
        return self._solve_slowly(task, targets, evidence, budget)


class Conditioned(CompiledEngine):
    """Targets go in two groups, and two variables are cut, with the pieces on two threads."""

    def solve(self, task, targets, evidence, budget):
        known = self.model.variables
        names = targets or tuple(known)
        groups = [names[: len(names) // 2 + 1], names[len(names) // 2 + 1 :]] if task is Task.MARGINALS else [targets]
        observed = np.array(evidence.slots, np.int64)
        solutions = []
        for group in (group for group in groups if group or task is not Task.MARGINALS):
            pruned = prune(self.network, make_question(task, group, evidence), observed)
            free = pruned.free[pruned.graph.phases == 1] if task is Task.MAP else pruned.free
            cuts = [list(range(*self.network.slot_starts[variable : variable + 2])) for variable in free[::2][:2]]
            strategy = Strategy(numbered(known, group).tolist(), [], cuts, 2**23, 1.0, 2)
            solutions.append(self.solve_pieces(task, evidence, strategy, range(strategy.pieces), budget))
        return join_groups(solutions)


class Taped(CompiledEngine):
    """A tape is recorded before the first query."""

    def solve(self, task, targets, evidence, budget):
        if task in (Task.WEIGHT, Task.MARGINALS) and not evidence.soft:
            self.habits.record((task, targets, evidence.names), 0.01, 100, budget)
        return super().solve(task, targets, evidence, budget)


class TapedForAnyEvidence(CompiledEngine):
    def solve(self, task, targets, evidence, budget):
        if task in (Task.WEIGHT, Task.MARGINALS):
            self.habits.record_general(task, 0.01, budget)
        return super().solve(task, targets, evidence, budget)


class LogsInPieces(VariableElimination):
    """Two small variables are cut, if they are free."""

    def _buckets(self, task, targets, evidence, budget):
        buckets = super()._buckets(task, targets, evidence, budget)
        known = self.model.variables
        cuttable = targets if task is Task.MAP and targets else known
        buckets.cut_to(0, [name for name in cuttable if len(known[name]) < 10][:2])
        return buckets


EXACT_ENGINES = [CompiledEngine, VariableElimination, LogsInPieces, Searched, Conditioned, Taped, TapedForAnyEvidence]
