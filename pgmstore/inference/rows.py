"""One question, asked of many rows of evidence."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.engine import Task
from pgmstore.inference.engines import engine_class
from pgmstore.model.evidence import Evidence
from pgmstore.model.network import Network
from pgmstore.model.table import Floats

Positions = NDArray[np.int32]


class RowEngine:
    """`states` has a row per case and a column per name in `columns`: a state's position, or -1 if unobserved."""

    def __init__(self, model: Network, columns: Sequence[str], budget: Budget) -> None:
        self.model, self.columns, self.budget = model, columns, budget
        self.engine = model.derived(engine_class(None))

    def marginals(self, states: Positions, targets: Sequence[str]) -> tuple[Floats, Floats]:
        weights = self._log_weights(states)
        out = np.zeros((sum(self.model.variables.select(targets).sizes), len(states)))
        for row, evidence in enumerate(self._evidence(states)):
            if weights[row] > -np.inf:
                found = self.engine.compute_marginals(tuple(targets), evidence, self.budget)
                out[:, row] = [p for name in targets for p in found[name].values()]
        return out, weights

    def most_probable(self, states: Positions, targets: Sequence[str]) -> tuple[Positions, Floats, Floats]:
        weights = self._log_weights(states)
        out, logs = np.zeros((len(targets), len(states)), np.int32), weights.copy()
        for row, evidence in enumerate(self._evidence(states)):
            if weights[row] > -np.inf:
                found = self.engine.compute_map(tuple(targets), evidence, self.budget)
                out[:, row] = [self.model.variables[name].index(found[name]) for name in targets]
                logs[row] = found.log_probability
        return out, logs, weights

    def log_probability(self, states: Positions) -> Floats:
        return self._log_weights(states) - self.engine.compute_log_weight(
            Evidence(self.model.variables), self.budget
        )

    def estimate(self, rows: int, targets: Sequence[str]) -> Estimate:
        one = self.engine.estimate_cost(
            Task.MARGINALS, tuple(targets), Evidence(self.model.variables), self.budget
        )
        return Estimate(one.memory, one.seconds * rows)

    def _log_weights(self, states: Positions) -> Floats:
        return np.array(
            [self.engine.compute_log_weight(evidence, self.budget) for evidence in self._evidence(states)]
        )

    def _evidence(self, states: Positions) -> Iterator[Evidence]:
        known = self.model.variables
        for row in states.tolist():
            yield Evidence(known, {n: known[n][s] for n, s in zip(self.columns, row, strict=True) if s >= 0})
