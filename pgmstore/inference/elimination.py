"""The plain NumPy engine. It works in logs, so the default engine also turns to it when doubles are too narrow."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pgmstore.errors import ImpossibleEvidenceError
from pgmstore.inference.buckets import Buckets, LogTable, clique_posteriors
from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.engine import Inference, Task, relevant_factors
from pgmstore.inference.results import Explanation, Posteriors, SlotPosteriors
from pgmstore.model.evidence import Evidence
from pgmstore.model.factor import Factor, factor_product
from pgmstore.model.variables import Names


class VariableElimination(Inference):
    """Exact variable elimination, a bucket at a time."""

    def query(self, variables: Names, evidence: Mapping[Any, Any] | None = None) -> Factor:
        known = self.model.variables
        return self.compute_joint(known.find_all(variables), Evidence(known, evidence), Budget())

    def compute_log_weight(self, evidence: Evidence, budget: Budget) -> float:
        return self._buckets(Task.WEIGHT, (), evidence, budget).eliminate()[0]

    def compute_marginals(self, targets: tuple[str, ...], evidence: Evidence, budget: Budget) -> Posteriors:
        buckets = self._buckets(Task.MARGINALS, targets, evidence, budget)
        found = dict(clique_posteriors(_possible(buckets.eliminate()), budget))
        wanted = self.model.variables.select(targets or self.model.variables)
        cells = [found[name] if name in found else _certain(buckets, name).cells for name in wanted]
        return SlotPosteriors(wanted, np.concatenate(cells))

    def compute_joint(self, targets: tuple[str, ...], evidence: Evidence, budget: Budget) -> Factor:
        budget.admit(super().estimate_cost(Task.JOINT, targets, evidence, budget))
        buckets = self._buckets(Task.JOINT, targets, evidence, budget)
        known, scope = self.model.variables, self.model.variables.select(targets)
        tables = [table for table in _possible(buckets.eliminate()) if table.names[0] in targets]
        return factor_product(
            Factor(scope, np.ones(math.prod(scope.sizes))),
            *(Factor(known.select(names), np.exp(logs)) for names, logs in tables),
            *(_certain(buckets, name) for name in targets if name in buckets.fixed),
        ).normalize()

    def compute_map(self, targets: tuple[str, ...], evidence: Evidence, budget: Budget) -> Explanation:
        wanted = dict.fromkeys(targets or evidence.unobserved())
        buckets = self._buckets(Task.MAP, tuple(wanted), evidence, budget)
        best = buckets.eliminate(maximised=wanted)
        chosen = dict(buckets.fixed)
        for (name, *later), logs in reversed(_possible(best)):
            if name in wanted:
                chosen[name] = int(logs[:, *(chosen[other] for other in later)].argmax())
        log_best = best[0]
        del best
        assignment = {name: self.model.variables[name][chosen[name]] for name in wanted}
        return Explanation(assignment, log_best - self.compute_log_weight(evidence, budget))

    def estimate_cost(
        self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget
    ) -> Estimate:
        own = self._buckets(
            task, targets or (evidence.unobserved() if task is Task.MAP else ()), evidence, budget
        )
        return (
            own.estimate + super().estimate_cost(task, targets, evidence, budget)
            if task is Task.JOINT
            else own.estimate
        )

    def _buckets(self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget) -> Buckets:
        if task is Task.MARGINALS and not targets:
            return Buckets(self.factors, evidence, budget)
        factors = relevant_factors(self.model, self.factors, {*targets, *evidence.hard, *evidence.soft})
        return Buckets(factors, evidence, budget, last=() if task is Task.MARGINALS else targets)


def _possible(eliminated: tuple[float, list[LogTable]]) -> list[LogTable]:
    log_weight, conditionals = eliminated
    if log_weight == -math.inf:
        raise ImpossibleEvidenceError
    return conditionals


def _certain(buckets: Buckets, name: str) -> Factor:
    scope = buckets.variables.select([name])
    return Factor(scope, np.arange(scope.sizes[0]) == buckets.fixed[name])
