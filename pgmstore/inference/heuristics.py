"""The textbook heuristics for triangulation. Each scores a variable, and the lowest score is eliminated next."""

import heapq
import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import combinations
from typing import Final, TypeAlias

from pgmstore.inference.budget import Budget


class Neighbourhood:
    """A variable in the graph that remains, with the quantities that the heuristics are defined by."""

    def __init__(self, variable: int, neighbours: list[set[int]], sizes: list[int]) -> None:
        self.states, self.around = sizes[variable], neighbours[variable]
        self._neighbours, self._sizes = neighbours, sizes

    def size(self, others: Iterable[int] | None = None) -> int:
        """The cells in the clique of the variable and these others: by default, all its neighbours."""
        return self.states * math.prod(self._sizes[other] for other in (self.around if others is None else others))

    def cliques(self) -> list[int]:
        """The size of each maximal clique that is already among the variable and its neighbours."""
        import networkx as nx

        graph = nx.Graph({other: self._neighbours[other] & self.around for other in self.around})
        return [self.size(clique) for clique in nx.find_cliques(graph)] or [self.states]

    def gaps(self) -> list[int]:
        """For each pair of neighbours that have no edge, the product of their numbers of states."""
        pairs = combinations(self.around, 2)
        return [self._sizes[a] * self._sizes[b] for a, b in pairs if b not in self._neighbours[a]]


Heuristic: TypeAlias = Callable[[Neighbourhood], int | Fraction]

# H1 to H6 are from Cano and Moral, "Heuristic Algorithms for the Triangulation of Graphs".
HEURISTICS: Final[dict[str, Heuristic]] = {
    "H1": lambda variable: variable.size(),
    "H2": lambda variable: variable.size() // variable.states,
    "H3": lambda variable: variable.size() - max(variable.cliques()),
    "H4": lambda variable: variable.size() - sum(variable.cliques()),
    "H5": lambda variable: Fraction(variable.size(), max(variable.cliques())),
    "H6": lambda variable: Fraction(variable.size(), sum(variable.cliques())),
    "min-fill": lambda variable: len(variable.gaps()),
    "weighted-min-fill": lambda variable: sum(variable.gaps()),
    "min-degree": lambda variable: len(variable.around),
}


def heuristic_order(heuristic: Heuristic, sizes: list[int], scopes: list[list[int]], budget: Budget) -> list[int]:
    """Scores are exact and are updated after each elimination. Ties go to the variable that comes first."""
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(other for other in scope if other != variable)

    scores: dict[int, int | Fraction] = {}
    queue: list[tuple[int | Fraction, int]] = []
    order: list[int] = []
    stale = set(range(len(sizes)))
    while len(order) < len(sizes):
        for variable in stale:
            budget.check()
            scores[variable] = heuristic(Neighbourhood(variable, neighbours, sizes))
            heapq.heappush(queue, (scores[variable], variable))
        score, chosen = heapq.heappop(queue)
        stale = set()
        if scores.get(chosen) == score:
            del scores[chosen]
            order.append(chosen)
            stale = _eliminate(chosen, neighbours)
    return order


def _eliminate(variable: int, neighbours: list[set[int]]) -> set[int]:
    """Join the variable's neighbours and remove it. Returns those whose neighbourhood has changed."""
    changed = set(neighbours[variable])
    for first, second in combinations(neighbours[variable], 2):
        if second not in neighbours[first]:
            changed |= neighbours[first] & neighbours[second]
            neighbours[first].add(second)
            neighbours[second].add(first)
    for other in neighbours[variable]:
        neighbours[other].remove(variable)
    return changed - {variable}
