"""The chordal graph and the junction tree that an elimination order gives a model."""

from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.heuristics import HEURISTICS, heuristic_order
from pgmstore.inference.kernels.ordering import NONE, greedy_order
from pgmstore.inference.ordering import EliminationTree, elimination_tree, hypergraph_of
from pgmstore.inference.search import smallest_order
from pgmstore.model.network import Network


class JunctionTree:
    """Edges and cliques list their variables in the model's order."""

    def __init__(self, model: Network, order: Sequence[str]) -> None:
        names, sizes, scopes = list(model.variables), model.variables.sizes, _scopes(model)
        numbers = np.array([model.variables.positions[name] for name in order], np.int64)
        tree = elimination_tree(hypergraph_of(sizes, scopes), numbers)
        edges, own = sorted(_edges(tree)), _own_edges(scopes)
        founders, self.tree = _maximal_cliques(tree)
        self.order = list(order)
        self.edges = [(names[first], names[second]) for first, second in edges]
        self.fill_edges = [named for edge, named in zip(edges, self.edges, strict=True) if edge not in own]
        self.cliques = [tuple(names[i] for i in sorted({first, *tree.separators[first]})) for first in founders]
        self.total_size = sum(tree.clique_size(first, sizes) for first in founders)


def chosen_order(model: Network, heuristic: str, budget: Budget) -> list[str]:
    """The heuristic's order. A graph that is chordal already gets one that adds no edge, whatever the heuristic."""
    sizes, scopes = list(model.variables.sizes), _scopes(model)
    graph = hypergraph_of(sizes, scopes)
    tree = elimination_tree(graph, greedy_order(graph, graph.sizes))
    if sum(map(len, tree.separators)) == len(_own_edges(scopes)):
        order = tree.order
    elif heuristic == "best":
        order = smallest_order(graph, budget).tolist()
    else:
        order = heuristic_order(HEURISTICS[heuristic], sizes, scopes, budget)
    names = list(model.variables)
    return [names[variable] for variable in order]


def estimate_triangulation(model: Network, heuristic: str | None) -> Estimate:
    """The cost of finding an order, if there is a heuristic, and of listing its cliques."""
    graph = hypergraph_of(model.variables.sizes, _scopes(model))
    degrees = np.array(
        [len(around) + 1.0 for around in elimination_tree(graph, greedy_order(graph, graph.sizes)).separators]
    )
    choosing = 0.0 if heuristic is None else 1.0 if heuristic == "best" else 2e-6 * (degrees**3).sum()
    return Estimate(memory=int(400 * degrees.sum()), seconds=float(choosing + 3e-6 * degrees.sum()))


def _scopes(model: Network) -> list[list[int]]:
    return [sorted(model.variables.positions[name] for name in table.scope) for table in model.tables]


def _own_edges(scopes: list[list[int]]) -> set[tuple[int, int]]:
    return {pair for scope in scopes for pair in combinations(scope, 2)}


def _edges(tree: EliminationTree) -> list[tuple[int, int]]:
    return [(min(first, other), max(first, other)) for first in tree.order for other in tree.separators[first]]


def _maximal_cliques(tree: EliminationTree) -> tuple[list[int], list[tuple[int, int]]]:
    """The variables whose cliques are maximal, and the tree over their positions as pairs of child and parent.

    A variable's clique is not maximal exactly when it is the whole separator of one of its children.
    """
    founders: list[int] = []
    home: dict[int, int] = {}
    for variable in tree.order:
        if variable not in home:
            home[variable] = len(founders)
            founders.append(variable)
        parent = tree.parents[variable]
        if parent != NONE and len(tree.separators[variable]) > len(tree.separators[parent]):
            home.setdefault(parent, home[variable])
    links = [(home[child], home[tree.parents[child]]) for child in tree.order if tree.parents[child] != NONE]
    roots = [home[variable] for variable in tree.order if tree.parents[variable] == NONE]
    return founders, [link for link in links if link[0] != link[1]] + list(pairwise(roots))
