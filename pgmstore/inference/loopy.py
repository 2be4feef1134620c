"""Loopy belief propagation. It is exact on a tree, and elsewhere has no bound on its error, converged or not."""

from collections import defaultdict
from typing import Any, Final, NamedTuple

import numpy as np

from pgmstore.inference.approximate import ApproximateEngine
from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.engine import Task
from pgmstore.inference.kernels.spans import Ints
from pgmstore.inference.ordering import running_starts
from pgmstore.inference.results import Posteriors, SlotPosteriors
from pgmstore.model.evidence import Evidence
from pgmstore.model.factor import Factor
from pgmstore.model.table import Floats
from pgmstore.model.variables import Variables

TOLERANCE: Final = 1e-9
DAMPING: Final = 0.3
FLOOR: Final = 1e-300


class Batch(NamedTuple):
    """Factors of one shape, whose messages are computed together. The first axis of each array is the factor."""

    factors: list[Factor]
    cells: Floats
    slots: list[Ints]
    """For each axis, the slots of its variable's states."""
    messages: list[Floats]
    """For each axis, what the factor last told its variable."""


class Beliefs:
    """The state of a propagation in which all factors speak at once."""

    def __init__(self, variables: Variables, factors: list[Factor], log_likelihoods: Floats) -> None:
        self.variables, self.log_likelihoods = variables, log_likelihoods
        by_shape = defaultdict(list)
        for factor in factors:
            by_shape[factor.spread(factor.scope).shape].append(factor)
        self.batches = [self._batch(alike, shape) for shape, alike in by_shape.items() if shape]
        self.logs = log_likelihoods
        """Each slot's unnormalised belief."""

    def propagate(self, iterations: int, budget: Budget) -> tuple[int, float]:
        """Pass messages until they settle. Returns how often, and the largest change of the last time."""
        iteration, change = 0, np.inf
        self._gather()
        while iteration < iterations and change > TOLERANCE:
            budget.check()
            iteration, change = iteration + 1, max(map(self._speak, self.batches), default=0.0)
            self._gather()
        return iteration, change

    def heard(self, batch: Batch) -> list[Floats]:
        """For each axis, what its variable believes without the factor's own message, scaled to at most 1."""
        logs = [self.logs[slots] - np.log(told) for slots, told in zip(batch.slots, batch.messages, strict=True)]
        return [np.exp(rows - rows.max(axis=1, keepdims=True)) for rows in logs]

    def marginals(self) -> Floats:
        """A probability for each slot."""
        starts, sizes = running_starts(self.variables.sizes)[:-1], self.variables.sizes
        weights = np.exp(self.logs - np.repeat(np.maximum.reduceat(self.logs, starts), sizes))
        return weights / np.repeat(np.add.reduceat(weights, starts), sizes)  # type: ignore[no-any-return]

    def _batch(self, factors: list[Factor], shape: tuple[int, ...]) -> Batch:
        cells = np.array([factor.cells / factor.cells.max() for factor in factors]).reshape(-1, *shape)
        firsts = np.array([[self.variables.first_slots[name] for name in factor.axes] for factor in factors])
        slots = [firsts[:, [axis]] + np.arange(size) for axis, size in enumerate(shape)]
        return Batch(factors, cells, slots, [np.full((len(factors), size), 1 / size) for size in shape])

    def _speak(self, batch: Batch) -> float:
        heard, change = self.heard(batch), 0.0
        whole: list[Any] = [batch.cells, range(batch.cells.ndim)]
        for axis, message in enumerate(batch.messages):
            others: list[Any] = [
                part for other, rows in enumerate(heard) if other != axis for part in (rows, [0, other + 1])
            ]
            told = np.maximum(np.einsum(*whole, *others, [0, axis + 1]), FLOOR)
            told /= told.sum(axis=1, keepdims=True)
            told = told ** (1 - DAMPING) * message**DAMPING
            told /= told.sum(axis=1, keepdims=True)
            change, message[:] = max(change, float(np.abs(told - message).max())), told
        return change

    def _gather(self) -> None:
        self.logs = self.log_likelihoods.copy()
        for batch in self.batches:
            for slots, message in zip(batch.slots, batch.messages, strict=True):
                np.add.at(self.logs, slots, np.log(message))


class LoopyBeliefPropagation(ApproximateEngine):
    """It uses no random numbers."""

    iterations = 500

    def compute_marginals(self, targets: tuple[str, ...], evidence: Evidence, budget: Budget) -> Posteriors:
        budget.admit(self.estimate_cost(Task.MARGINALS, targets, evidence, budget), "Ask for fewer iterations.")
        beliefs = Beliefs(self.model.variables, *self.relevant(targets, evidence))
        iterations, change = beliefs.propagate(self.iterations, budget)
        result = SlotPosteriors(self.model.variables, beliefs.marginals(), targets)
        result.approximation = {
            "engine": "loopy",
            "converged": change <= TOLERANCE,
            "iterations": iterations,
            "residual": change,
        }
        return result

    def estimate_cost(self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget) -> Estimate:
        """If it takes all its iterations."""
        return propagation_cost(self.factors, self.iterations)


def propagation_cost(factors: tuple[Factor, ...], iterations: int) -> Estimate:
    """The cost of this many iterations."""
    products = sum(factor.cells.size * len(factor.scope) ** 2 for factor in factors)
    axes = sum(map(len, {factor.scope.sizes for factor in factors}))
    return Estimate(24 * sum(factor.cells.size for factor in factors), iterations * (2e-9 * products + 3e-5 * axes))
