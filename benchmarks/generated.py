"""Seeded models of kinds that the published networks lack."""

import numpy as np

from pgmstore import BayesianNetwork, TabularCPD


def _network(random, sizes, parents_of):
    def cpd(variable):
        parents = {f"v{parent}": sizes[parent] for parent in parents_of(variable)}
        columns = random.dirichlet(np.ones(sizes[variable]), int(np.prod(list(parents.values()))))
        return TabularCPD(f"v{variable}", sizes[variable], columns.T, parents)

    return BayesianNetwork(map(cpd, range(len(sizes))))


def generated_models(seed):
    random = np.random.default_rng(seed)

    def some(count, among):
        return random.permutation(among)[:count]

    def sizes(count, most):
        return random.integers(2, most + 1, count).tolist()

    def above_and_left(variable):
        return [variable - 12] * (variable >= 12) + [variable - 1] * (variable % 12 > 0)

    return {
        "dense": _network(random, sizes(30, 3), lambda v: some(4, v)),
        "sparse": _network(random, sizes(500, 5), lambda v: some(random.integers(1, 3), range(max(v - 25, 0), v))),
        "chain": _network(random, sizes(2000, 6), lambda v: [v - 1] * (v > 0)),
        "diagnosis": _network(random, sizes(90, 2), lambda v: some(3, 24) if v >= 24 else []),
        "grid": _network(random, sizes(144, 2), above_and_left),
    }
