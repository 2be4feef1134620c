"""Bucket elimination in NumPy, on the logs of the weights, where nothing underflows or overflows."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.ordering import elimination_tree, hypergraph_of
from pgmstore.inference.search import search_order
from pgmstore.model.evidence import Evidence
from pgmstore.model.factor import Factor
from pgmstore.model.table import Floats

SECONDS_PER_CELL = 4e-8
SECONDS_PER_BUCKET = 8e-5


class LogTable(NamedTuple):
    """Logs of weights, with an axis for each of `names`, which are in the order of their elimination."""

    names: tuple[str, ...]
    logs: Floats

    def spread(self, names: Sequence[str]) -> Floats:
        """The logs, ready to broadcast over more variables."""
        lengths = dict(zip(self.names, self.logs.shape, strict=True))
        return self.logs.reshape([lengths.get(name, 1) for name in names])


class Buckets:
    """Some factors under evidence, and an order for the variables that are still free.

    The variables in `last` come after all others. `fixed` has the state position of each variable that is
    observed or has one state.
    """

    def __init__(
        self,
        factors: Sequence[Factor],
        evidence: Evidence,
        budget: Budget,
        last: Collection[str] = (),
        order: Sequence[str] | None = None,
    ) -> None:
        known = self.variables = evidence.variables
        self.budget = budget
        self.factors = [*factors, *(Factor(known.select([name]), row) for name, row in evidence.soft.items())]
        self.fixed = {name: 0 for name, states in known.items() if len(states) == 1}
        self.fixed |= {name: known[name].index(state) for name, state in evidence.hard.items()}

        free = list(dict.fromkeys(name for f in self.factors for name in f.scope if name not in self.fixed))
        number = {name: place for place, name in enumerate(free)}
        sizes = [len(known[name]) for name in free]
        scopes = [[number[name] for name in factor.scope if name in number] for factor in self.factors]
        graph = hypergraph_of(sizes, scopes, [number[name] for name in last if name in number])
        if order is None:
            numbers = search_order(graph, SECONDS_PER_CELL, budget)
        else:
            numbers = np.array([number[name] for name in order if name in number], np.int64)
        tree = elimination_tree(graph, numbers)
        self.order = [free[variable] for variable in tree.order]
        cliques = [min(tree.clique_size(variable, sizes), 2**900) for variable in tree.order]
        self.estimate = Estimate(
            memory=8 * (sum(cliques) + 4 * max(cliques, default=0) + sum(f.cells.size for f in self.factors)),
            seconds=SECONDS_PER_CELL * sum(cliques) + SECONDS_PER_BUCKET * len(self.factors),
        )

    def eliminate(self, maximised: Collection[str] = ()) -> tuple[float, list[LogTable]]:
        """The log of the total weight, and for each variable its log probability given those after it.

        For a variable that is maximised, not summed, the best state has log 0. Where the later variables are in
        impossible states, the distribution is uniform.
        """
        self.budget.admit(self.estimate)
        rank = {name: place for place, name in enumerate(self.order)}
        buckets: list[list[LogTable]] = [[] for _ in range(len(rank) + 1)]

        def drop(table: LogTable) -> None:
            buckets[rank[table.names[0]] if table.names else -1].append(table)

        for factor in self.factors:
            drop(self._log_table(factor, rank))
        conditionals = []
        for name, bucket in zip(self.order, buckets, strict=False):
            self.budget.check()
            names = tuple(sorted({name for table in bucket for name in table.names}, key=rank.__getitem__))
            logs = np.zeros(self.variables.select(names).sizes)
            while bucket:
                logs += bucket.pop().spread(names)
            message = logs.max(axis=0) if name in maximised else log_sum(logs, (0,))
            drop(LogTable(names[1:], message))
            possible = message > -np.inf
            logs -= np.where(possible, message, 0)
            np.copyto(logs, -math.log(len(logs)), where=~possible)
            conditionals.append(LogTable(names, logs))
        return math.fsum(float(table.logs) for table in buckets[-1]), conditionals

    def _log_table(self, factor: Factor, rank: dict[str, int]) -> LogTable:
        free = sorted((name for name in factor.scope if name in rank), key=rank.__getitem__)
        observed = [name for name in factor.scope if name not in rank and len(self.variables[name]) > 1]
        cells = factor.spread(self.variables.select([*observed, *free]))
        with np.errstate(divide="ignore"):
            return LogTable(tuple(free), np.log(cells[tuple(self.fixed[name] for name in observed)]))


def clique_posteriors(conditionals: Sequence[LogTable], budget: Budget) -> Iterator[tuple[str, Floats]]:
    """Each variable's posterior, last first. Turns each conditional, in place, into its clique's log posterior."""
    cliques = {table.names[0]: table for table in conditionals}
    for names, logs in reversed(conditionals):
        budget.check()
        if len(names) > 1:
            parent = cliques[names[1]]
            logs += log_sum(parent.logs, tuple(axis for axis, name in enumerate(parent.names) if name not in names))
        posterior = np.exp(log_sum(logs, tuple(range(1, len(names)))))
        yield names[0], posterior / posterior.sum()


def log_sum(logs: Floats, axes: tuple[int, ...]) -> Floats:
    """The log of the sum of the weights along these axes."""
    peak = np.maximum(logs.max(axis=axes, keepdims=True), np.finfo(np.float64).min)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - peak).sum(axis=axes)) + peak.squeeze(axes)  # type: ignore[no-any-return]
