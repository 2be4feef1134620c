"""How to solve a problem that is too dear for the greedy plan, within a budget.

Three things can help, and each is tried for as long as it pays: asking for the targets in groups, so that each
group's barren variables are pruned; searching for a better order; and conditioning on a few variables, which cuts
the problem into pieces that fit in memory and can run side by side.
"""

import math
import os
from collections.abc import Iterator
from typing import Final, NamedTuple

import numpy as np

from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.engine import Task
from pgmstore.inference.kernels.answering import SECONDS_PER_TABLE, price
from pgmstore.inference.kernels.compilation import Ints
from pgmstore.inference.kernels.ordering import Hypergraph, greedy_order
from pgmstore.inference.kernels.planning import Plan, make_plan
from pgmstore.inference.kernels.pruning import PackedNetwork, Pruned, Question, prune
from pgmstore.inference.ordering import elimination_tree, without
from pgmstore.inference.search import polish_order, search_order
from pgmstore.inference.solving import answer_width

PARALLEL_SECONDS: Final = 0.05
"""A plan that is shorter than this is not worth a second thread."""
PIECE_SECONDS: Final = 5.0
"""Plans are cut down to about this, where that costs little, so that workers can share them."""
HEADROOM: Final = 1.1


class Strategy(NamedTuple):
    """A way to answer for some targets: one piece for each combination of the slots in `cuts`."""

    targets: list[int]
    order: list[int]
    cuts: list[list[int]]
    cells: int
    """The workspace that a piece needs."""
    seconds: float
    """What a piece takes."""
    threads: int

    @property
    def pieces(self) -> int:
        """How many pieces there are."""
        return math.prod(map(len, self.cuts))

    @property
    def elapsed(self) -> float:
        """What all the pieces take."""
        return self.seconds * -(-self.pieces // self.threads)


class Planner:
    """Chooses strategies for one question and one row of evidence."""

    def __init__(self, network: PackedNetwork, question: Question, observed: Ints, budget: Budget) -> None:
        self.network, self.question, self.observed, self.budget = network, question, observed, budget
        # Which of two equal assignments wins depends on the pieces, so for MAP they must not depend on the machine.
        self.cores = 1 if question.task == Task.MAP else _cores()
        self.answer_bytes = 8 * answer_width(network, question)

    def strategies(self) -> list[Strategy]:
        """A strategy for each group of targets."""
        groups = [self.question.targets]
        if self.question.task == Task.MARGINALS and self.network.directed:
            groups = self._target_groups()
        return [self._strategy(targets) for targets in groups]

    def estimate(self, strategies: list[Strategy]) -> Estimate:
        """The cost of running them one after another."""
        memory = max(
            strategy.threads * (8 * strategy.cells + 4 * self.answer_bytes) for strategy in strategies
        )
        return Estimate(memory, sum(strategy.elapsed for strategy in strategies) + 1e-9 * self.answer_bytes)

    def _prune(self, targets: Ints) -> Pruned:
        self.budget.check()
        return prune(self.network, self.question._replace(targets=targets), self.observed)

    def _plan(self, graph: Hypergraph, order: Ints) -> tuple[Plan, float]:
        plan = make_plan(graph, order, self.question.task == Task.JOINT)
        return plan, price(plan, self.question.task)

    def _target_groups(self) -> list[Ints]:
        """Halve the targets, and the halves, wherever the parts cost less than the whole."""

        def cost(targets: Ints) -> tuple[float, float]:
            graph = self._prune(targets).graph
            plan, seconds = self._plan(graph, greedy_order(graph, graph.sizes))
            return seconds, 5e-5 + 5 * SECONDS_PER_TABLE * plan.tables

        def divide(targets: Ints, floor: float) -> tuple[float, list[Ints]]:
            seconds, overhead = cost(targets)
            if len(targets) > 1 and seconds > 3 * floor + 20 * overhead:
                halves = [divide(half, floor) for half in np.array_split(targets, 2)]
                if (parts := halves[0][0] + halves[1][0]) < seconds / 2:
                    return parts, halves[0][1] + halves[1][1]
            return seconds + overhead, [targets]

        shared = self.network.owners[self.observed[:1]]  # what every group pays for: the evidence's ancestors
        return divide(self._related_together(), cost(shared)[0] if len(shared) else 0.0)[1]

    def _related_together(self) -> Ints:
        """The targets, each just after the ancestors that no earlier one has."""
        network, count = self.network, len(self.network.slot_starts) - 1
        scopes, starts = network.scopes.tolist(), network.scope_starts.tolist()
        wanted = self.question.targets.tolist() or list(range(count))
        children = np.bincount(network.scopes[: starts[count]], minlength=count) - 1
        stack, seen, listed = sorted(wanted, key=lambda variable: -children[variable]), set(), []
        while stack:
            if (variable := stack.pop()) < 0:
                listed.append(~variable)
            elif variable not in seen:
                seen.add(variable)
                stack += [~variable, *scopes[starts[variable] + 1 : starts[variable + 1]]]
        return np.array(listed)[np.isin(listed, wanted)]

    def _strategy(self, targets: Ints) -> Strategy:
        pruned = self._prune(targets)
        if not pruned.possible:
            return Strategy(targets.tolist(), [], [], 1, 0.0, 1)
        order = search_order(
            pruned.graph, 3e-9 if self.question.task == Task.MARGINALS else 1.2e-9, self.budget
        )
        best: Strategy | None = None
        for candidate in self._conditioned(pruned, targets, order):
            if best is None or self._rating(candidate) < self._rating(best):
                best = candidate
            fits = self.estimate([best]).memory <= self.budget.memory
            wasteful = candidate.seconds * candidate.pieces > 2 * best.seconds * best.pieces
            if fits and (wasteful or candidate.seconds < PARALLEL_SECONDS or candidate.pieces >= 4096):
                break
            if candidate.seconds * candidate.pieces > 4 * self.cores * self.budget.seconds:
                break
        assert best is not None
        return best

    def _rating(self, strategy: Strategy) -> tuple[bool, float]:
        """Lower is better. Of those that do not fit, the first stays best: its estimate is the one to report."""
        if self.estimate([strategy]).memory > self.budget.memory:
            return True, 0.0
        return False, strategy.elapsed * max(strategy.seconds / PIECE_SECONDS, 1) ** 0.25

    def _conditioned(self, pruned: Pruned, targets: Ints, order: Ints) -> Iterator[Strategy]:
        """Strategies that cut no variable, then one, then two..., each time the one that is in the most cells."""
        graph, cuts = pruned.graph, list[list[int]]()
        cuttable = graph.phases == 1 if self.question.task == Task.MAP else np.ones(len(order), np.bool_)
        while True:
            plan, seconds = self._plan(graph, order)
            cells = int(HEADROOM * (plan.cells + plan.spare)) + 64
            if seconds == math.inf:
                cells, seconds = self._beyond_planning(graph, order)
            strategy = Strategy(targets.tolist(), pruned.free[order].tolist(), cuts, cells, seconds, 1)
            room = self.budget.memory // self.estimate([strategy]).memory
            parallel = seconds * strategy.pieces > PARALLEL_SECONDS
            yield strategy._replace(threads=max(min(self.cores, strategy.pieces, room), 1) if parallel else 1)

            starts = plan.scope_starts[: plan.tables + 1]
            sizes = np.repeat(np.diff(plan.cell_starts[: plan.tables + 1]), np.diff(starts))
            shares = np.bincount(plan.scopes[: starts[-1]], sizes, len(order))[plan.ranks] * cuttable
            if not shares.any():
                return
            chosen = int((shares / shares.max() / graph.sizes**0.1).argmax())
            slots = np.flatnonzero(pruned.allowed & (self.network.owners == pruned.free[chosen]))
            graph, cuts = without(graph, chosen), [*cuts, slots.tolist()]
            order = polish_order(
                graph, order, 0.02 * min(strategy.elapsed, self.budget.seconds / 4), self.budget
            )

    @staticmethod
    def _beyond_planning(graph: Hypergraph, order: Ints) -> tuple[int, float]:
        """The cells and seconds of a plan that the kernel gave up on, from the cliques alone."""
        tree, sizes = elimination_tree(graph, order), graph.sizes.tolist()
        cells = min(sum(tree.clique_size(variable, sizes) for variable in tree.order), 2**900)
        return cells, 2e-9 * cells


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
