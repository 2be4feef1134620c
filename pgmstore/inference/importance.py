"""Importance sampling, with a proposal that loopy belief propagation steers towards the evidence."""

from collections import defaultdict
from typing import Final, NamedTuple

import numpy as np

from pgmstore.errors import TooExpensiveError
from pgmstore.inference.approximate import ApproximateEngine
from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.engine import Task
from pgmstore.inference.loopy import Beliefs, propagation_cost
from pgmstore.inference.results import Posteriors, SlotPosteriors
from pgmstore.inference.sampling import Draws, column_of, pick
from pgmstore.model.evidence import Evidence
from pgmstore.model.table import Floats
from pgmstore.model.variables import Variables

GUIDING_ITERATIONS: Final = 30
LEAST_BELIEF: Final = 0.01
"""The guide treats no possible state as less likely than this beside the likeliest, since it may be wrong."""
BATCH: Final = 4096


class Guide(NamedTuple):
    """What one factor says of a variable, given those drawn before it, with the later ones averaged out."""

    earlier: Variables
    logs: Floats
    """A row for each of the variable's states, a column for each combination of the earlier ones."""
    is_last: bool
    """If so, nothing was averaged out, and these are the factor's own cells."""


class ImportanceSampling(ApproximateEngine):
    """The standard errors mean little unless there are some hundreds of effective samples."""

    samples = 20_000
    seed = 0

    def compute_marginals(self, targets: tuple[str, ...], evidence: Evidence, budget: Budget) -> Posteriors:
        budget.admit(self.estimate_cost(Task.MARGINALS, targets, evidence, budget), "Ask for fewer samples.")
        known, random = self.model.variables, np.random.default_rng(self.seed)
        beliefs = Beliefs(known, *self.relevant(targets, evidence))
        beliefs.propagate(GUIDING_ITERATIONS, budget)
        guides = self._guides(beliefs)

        # By slot: the sums of the weights and of their squares, both relative to the largest weight so far.
        sums, peak = np.zeros((2, len(known.pairs))), -np.inf
        for start in range(0, self.samples, BATCH):
            draws, log_weights = self._draw(guides, beliefs, min(BATCH, self.samples - start), random, budget)
            if log_weights.max() > peak:
                sums *= np.exp(np.array([[1], [2]]) * (peak - log_weights.max()))
                peak = log_weights.max()
            weights = np.exp(log_weights - peak) if peak > -np.inf else np.zeros(len(log_weights))
            for name, states in draws.items():
                for power in (1, 2):
                    found = np.bincount(states, weights**power)
                    sums[power - 1, known.first_slots[name] :][: len(found)] += found
        if peak == -np.inf:
            raise TooExpensiveError(
                f"None of {self.samples:,} samples agreed with the evidence, which may be impossible. "
                "Ask for more samples, or use another engine."
            )
        return self._posteriors(sums, targets)

    def estimate_cost(self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget) -> Estimate:
        states = sum(sum(factor.scope.sizes) + 4 for factor in self.factors) + 4 * len(self.model.variables.pairs)
        memory = BATCH * (4 * len(self.model.variables) + 40 * max(self.model.variables.sizes))
        return propagation_cost(self.factors, GUIDING_ITERATIONS) + Estimate(memory, 5e-9 * states * self.samples)

    def _order(self) -> dict[str, int]:
        names = getattr(self.model, "topological_order", self.model.variables)
        return {name: rank for rank, name in enumerate(names)}

    def _guides(self, beliefs: Beliefs) -> dict[str, list[Guide]]:
        known, rank, guides = self.model.variables, self._order(), defaultdict(list)
        for batch in beliefs.batches:
            heard = beliefs.heard(batch)
            for row, factor in enumerate(batch.factors):
                names = sorted(factor.axes, key=rank.__getitem__)
                cells = factor.spread(known.select(names)) / factor.cells.max()
                while names:
                    name, is_last = names.pop(), cells.ndim == len(factor.axes)
                    with np.errstate(divide="ignore"):
                        logs = np.log(cells.reshape(-1, len(known[name])).T)
                    guides[name].append(Guide(known.select(names), np.ascontiguousarray(logs), is_last))
                    axis = factor.axes.index(name)
                    possible = beliefs.log_likelihoods[batch.slots[axis][row]] > -np.inf
                    cells = cells @ (np.maximum(heard[axis][row], LEAST_BELIEF) * possible)
        return {name: guides[name] for name in rank if name in guides or len(known[name]) == 1}

    def _draw(
        self, guides: dict[str, list[Guide]], beliefs: Beliefs, rows: int, random: np.random.Generator, budget: Budget
    ) -> tuple[Draws, Floats]:
        known, every = self.model.variables, np.arange(rows)
        draws: Draws = {}
        log_weights = np.zeros(rows)
        for name, its_guides in guides.items():
            budget.check()
            true = beliefs.log_likelihoods[known.first_slots[name] :][: len(known[name]), None] + np.zeros(rows)
            guessed = np.zeros_like(true)
            for guide in its_guides:
                part = true if guide.is_last else guessed
                part += guide.logs[:, column_of(guide.earlier, draws, rows)]
            proposal = true + guessed
            stuck = proposal.max(axis=0) == -np.inf
            proposal[:, stuck], log_weights[stuck] = 0.0, -np.inf
            proposal = np.exp(proposal - proposal.max(axis=0))
            states = draws[name] = pick(proposal, every, random)
            log_weights += true[states, every] - np.log(proposal[states, every] / proposal.sum(axis=0))
        return draws, log_weights

    def _posteriors(self, sums: Floats, targets: tuple[str, ...]) -> Posteriors:
        known = self.model.variables
        first = next(iter(targets or known))
        total, total_square = sums[:, known.first_slots[first] :][:, : len(known[first])].sum(axis=1)
        estimates = np.minimum(sums[0] / total, 1)
        variances = (sums[1] * (1 - 2 * estimates) + total_square * estimates**2) / total**2
        result = SlotPosteriors(known, estimates, targets)
        result.approximation = {
            "engine": "sampling",
            "samples": self.samples,
            "seed": self.seed,
            "effective_samples": float(total**2 / total_square),
            "standard_errors": dict(SlotPosteriors(known, np.sqrt(np.maximum(variances, 0)), targets)),
        }
        return result
