"""A worker's share of a long query. Only `split` makes these."""

import math
from typing import Any

import numpy as np

from pgmstore.inference.budget import Budget
from pgmstore.inference.compiled import CompiledEngine
from pgmstore.inference.engine import Problem, Task
from pgmstore.inference.engines import DEFAULT_ENGINE, engine_revision
from pgmstore.inference.exact import Solution
from pgmstore.inference.sharing import SolvedShare, shares_of
from pgmstore.inference.strategy import Strategy
from pgmstore.model.evidence import Evidence
from pgmstore.model.network import Network
from pgmstore.operations.base import Operation


class Piece(Operation[SolvedShare], frozen=True, tag="piece"):
    """The pieces from `start` up to `stop`."""

    task: Task
    evidence: dict[str, Any]
    strategy: Strategy
    start: int
    stop: int

    def engine_revision(self) -> str:
        return engine_revision(DEFAULT_ENGINE)

    def size(self) -> int:
        return self.stop - self.start

    def compute(self, model: Network, budget: Budget) -> SolvedShare:
        evidence, pieces = Evidence(model.variables, self.evidence), range(self.start, self.stop)
        return self._solved(
            model.derived(CompiledEngine).solve_pieces(self.task, evidence, self.strategy, pieces, budget)
        )

    def dump(self, result: SolvedShare) -> dict[str, Any]:
        return {"log_weight": float(result.solution.log_weight), "values": result.solution.values.tolist()}

    def load(self, data: dict[str, Any]) -> SolvedShare:
        log_weight = -math.inf if data["log_weight"] is None else data["log_weight"]
        return self._solved(Solution(log_weight, np.array(data["values"], np.float64)))

    def _solved(self, solution: Solution) -> SolvedShare:
        return SolvedShare(self.task, bool(self.evidence), tuple(self.strategy.targets), solution)


def pieces_of(problems: list[Problem], model: Network, budget: Budget) -> list[Piece]:
    """The parts of a query that has these problems, or none if it is best computed whole."""
    return [
        Piece(problem.task, problem.evidence.findings(), strategy, pieces.start, pieces.stop)
        for problem, strategy, pieces in shares_of(problems, model.derived(CompiledEngine), budget)
    ]
