"""Sharing the pieces of long problems among workers, and putting their solutions together again."""

import math
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.compiled import CompiledEngine
from pgmstore.inference.engine import Problem, Task
from pgmstore.inference.exact import ExactEngine, Solution, combine, join_groups
from pgmstore.inference.pieces import divide
from pgmstore.inference.solving import QUICK_SECONDS
from pgmstore.inference.strategy import Strategy
from pgmstore.model.evidence import Evidence
from pgmstore.model.network import Network

SHARE_SECONDS: Final = 2.0
"""About how long a worker's share is, where the pieces are shorter than this."""
MAX_SHARES: Final = 256


class Share(NamedTuple):
    """Some of the pieces of one strategy for one problem."""

    problem: Problem
    strategy: Strategy
    pieces: range


class SolvedShare(NamedTuple):
    """The problems of one query differ in their task or in having evidence, and their strategies in `targets`."""

    task: Task
    has_evidence: bool
    targets: tuple[int, ...]
    solution: Solution


def shares_of(problems: list[Problem], engine: CompiledEngine, budget: Budget) -> list[Share]:
    """None unless the problems are long and can be cut."""
    cost = sum((engine.estimate_cost(*problem, budget) for problem in problems), Estimate(0, 0.0))
    budget.admit(cost)
    if cost.seconds < QUICK_SECONDS:
        return []
    distinct = {(need.task, bool(need.evidence)): need for problem in problems for need in engine.needs(problem)}
    shares = [share for problem in distinct.values() for share in _shares(problem, engine, budget)]
    work = sum(share.strategy.seconds * len(share.pieces) for share in shares)
    return shares if len(shares) > 1 and work > SHARE_SECONDS else []


def _shares(problem: Problem, engine: CompiledEngine, budget: Budget) -> Iterator[Share]:
    for strategy in engine.strategies(*problem, budget)[0]:
        parts = min(strategy.pieces, MAX_SHARES, math.ceil(strategy.pieces * strategy.seconds / SHARE_SECONDS))
        for pieces in divide(range(strategy.pieces), max(parts, 1)):
            yield Share(problem, strategy._replace(threads=1), pieces)


class Solved(ExactEngine):
    """An engine whose problems others have solved."""

    def __init__(self, model: Network, shares: Iterable[SolvedShare]) -> None:
        self.model = model
        self._solutions: dict[tuple[Task, bool], dict[tuple[int, ...], Solution]] = {}
        for task, has_evidence, targets, solution in shares:
            groups = self._solutions.setdefault((task, has_evidence), {})
            groups[targets] = combine(task, [groups[targets], solution]) if targets in groups else solution

    def solve(self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget) -> Solution:
        return join_groups(self._solutions[task, bool(evidence)].values())
