"""The same distribution as the other kind of network."""

import math

import numpy as np

from pgmstore.errors import InvalidModelError
from pgmstore.inference.buckets import Buckets
from pgmstore.inference.budget import Budget
from pgmstore.inference.engine import covering_factors
from pgmstore.model.bayesian import BayesianNetwork
from pgmstore.model.cpd import TabularCPD
from pgmstore.model.evidence import Evidence
from pgmstore.model.factor import Factor
from pgmstore.model.network import Network


def buckets_for(model: Network, order: list[str], budget: Budget) -> Buckets:
    """The elimination whose conditionals are the CPDs."""
    return Buckets(covering_factors(model), Evidence(model.variables), budget, order=order)


def to_bayesian(model: Network, order: list[str], edges: list[tuple[str, str]], budget: Budget) -> BayesianNetwork:
    """Point each edge of the triangulation at the end that is eliminated first, which leaves no immorality."""
    known, rank = model.variables, {name: place for place, name in enumerate(order)}
    parents: dict[str, list[str]] = {name: [] for name in known}
    for edge in edges:
        child, parent = sorted(edge, key=rank.__getitem__)
        parents[child].append(parent)

    log_weight, conditionals = buckets_for(model, order, budget).eliminate()
    if log_weight == -math.inf:
        raise InvalidModelError("The model gives every assignment weight zero, so it is not a distribution.")
    tables = {names[0]: Factor(known.select(names), np.exp(logs)) for names, logs in conditionals}

    def cpd(name: str) -> TabularCPD:
        family = known.select([name, *parents[name]])
        cells = np.ones([size for size in family.sizes if size > 1])
        if name in tables:  # one of a single state has none
            cells *= tables.pop(name).spread(family)
        return TabularCPD(name, known[name], cells.reshape(len(known[name]), -1), known.select(parents[name]))

    return BayesianNetwork(map(cpd, known))
