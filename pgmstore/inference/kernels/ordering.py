"""The greedy elimination order: least weighted fill first, with the scores kept up to date edge by edge."""

from typing import NamedTuple

import numpy as np

from pgmstore.inference.kernels.compilation import Floats, Ints, at, inner, kernel

NONE = -1


class Hypergraph(NamedTuple):
    """Variables and the scopes that link them. Scope `s` is `members[starts[s]:starts[s + 1]]`."""

    sizes: Ints
    starts: Ints
    members: Ints
    phases: Ints
    """Variables of phase 0 are all eliminated before those of phase 1."""


class Graph(NamedTuple):
    """The graph that remains. Each edge is two links, one in each end's linked list of neighbours."""

    first_link: Ints
    next_link: Ints
    neighbour: Ints
    """Where each link leads. Links to eliminated variables are dropped when they are next met."""
    edges: Ints
    """A hash set of pairs, with open addressing. Its length is a power of two."""
    counts: Ints
    """The number of links in use, and of variables in `stale`."""
    weight: Floats
    """Zero once eliminated."""
    around: Floats
    """The total weight of each variable's neighbours."""
    fill: Floats
    """Over the pairs of each variable's neighbours that have no edge, the sum of the products of their weights."""
    stale: Ints
    """The variables whose scores have changed."""
    is_stale: Ints


@kernel
def greedy_order(hypergraph: Hypergraph, weights: Ints) -> Ints:
    """The order of least fill, with ties going to the lightest neighbourhood. It adds no edge to a chordal graph.

    An edge counts as the product of the weights of its ends: usually their numbers of states.
    """
    count = len(hypergraph.sizes)
    order = np.empty(count, np.int64)
    leaves = 1
    while leaves < count:
        leaves *= 2
    room = 64
    while room < 4 * len(hypergraph.members):
        room *= 2
    while True:
        ints, floats = np.empty(3 * room + 4 * count + 2 * leaves + 2, np.int64), np.empty(3 * count + leaves)
        if _eliminate_all(hypergraph, weights, order, ints, floats, room):
            return order
        room *= 4


@inner
def _eliminate_all(hypergraph: Hypergraph, weights: Ints, order: Ints, ints: Ints, floats: Floats, room: int) -> bool:
    """Fill `order`, using `ints` and `floats` as scratch. False if the links outgrow `room`."""
    count = len(order)
    ints[:] = NONE
    floats[:] = 0.0
    links, per_variable, rest = ints[: 3 * room], ints[3 * room :], ints[3 * room + 4 * count :]
    graph = Graph(
        per_variable[:count],
        links[:room],
        links[room : 2 * room],
        links[2 * room :],
        rest[:2],
        floats[:count],
        floats[count : 2 * count],
        floats[2 * count : 3 * count],
        per_variable[count : 2 * count],
        per_variable[2 * count : 3 * count],
    )
    clique, winners, scores = per_variable[3 * count : 4 * count], rest[2:], floats[3 * count :]
    graph.counts[:] = 0
    for variable in range(count):
        graph.weight[variable] = weights[variable]
    for scope in range(len(hypergraph.starts) - 1):
        if not _connect_all(graph, hypergraph.members[hypergraph.starts[scope] : hypergraph.starts[scope + 1]]):
            return False

    done = 0
    for phase in range(2):
        for variable in range(len(scores)):
            waiting = variable < count and hypergraph.phases[variable] == phase
            scores[variable] = _score(graph, variable) if waiting else np.inf
            winners[len(scores) + variable] = variable
        for match in range(len(scores) - 1, 0, -1):
            _play(winners, scores, match)
        while scores[winners[1]] < np.inf:
            order[done] = chosen = winners[1]
            done += 1
            if not _eliminate(graph, chosen, clique):
                return False
            _rescore(winners, scores, chosen, np.inf)
            for variable in graph.stale[: graph.counts[1]]:
                graph.is_stale[variable] = NONE
                if scores[variable] < np.inf:
                    _rescore(winners, scores, variable, _score(graph, variable))
            graph.counts[1] = 0
        if done == count:
            break
    return True


@inner
def _score(graph: Graph, variable: int) -> float:
    return float(graph.fill[at(variable)] + graph.around[at(variable)] * 2.0**-20)


@inner
def _play(winners: Ints, scores: Floats, match: int) -> None:
    """`winners` is a knock-out tournament: match `m` is between the winners of `2m` and `2m + 1`."""
    left, right = winners[at(2 * match)], winners[at(2 * match + 1)]
    winners[at(match)] = left if scores[at(left)] <= scores[at(right)] else right


@inner
def _rescore(winners: Ints, scores: Floats, variable: int, score: float) -> None:
    scores[at(variable)] = score
    match = (len(scores) + variable) >> 1
    while match:
        before = winners[at(match)]
        _play(winners, scores, match)
        if before == winners[at(match)] != variable:
            return
        match >>= 1


@inner
def _eliminate(graph: Graph, variable: int, clique: Ints) -> bool:
    """Join the variable's neighbours, then remove it."""
    degree = 0
    link = graph.first_link[variable]
    while link != NONE:
        clique[at(degree)] = graph.neighbour[at(link)]
        degree += graph.weight[at(graph.neighbour[at(link)])] > 0
        link = graph.next_link[at(link)]
    if graph.fill[variable] > 0 and not _connect_all(graph, clique[:degree]):
        return False
    weight = graph.weight[variable]
    for other in clique[:degree]:
        graph.around[at(other)] -= weight
        strangers = graph.around[at(other)] - (graph.around[variable] - graph.weight[at(other)])
        graph.fill[at(other)] -= weight * strangers
        _touch(graph, other)
    graph.weight[variable] = 0
    return True


@inner
def _connect_all(graph: Graph, variables: Ints) -> bool:
    for place in range(1, len(variables)):
        for other in variables[:place]:
            position = _locate(graph.edges, variables[place], other)
            if graph.edges[at(position)] == NONE:
                if graph.counts[0] == len(graph.neighbour):
                    return False
                graph.edges[at(position)] = _pair(variables[place], other)
                _connect(graph, variables[place], other)
    return True


@inner
def _connect(graph: Graph, first: int, second: int) -> None:
    """A new edge closes a gap for the common neighbours of its ends, and opens gaps to their other ones."""
    if graph.around[at(first)] > graph.around[at(second)]:
        first, second = second, first
    common = 0.0
    previous, link = NONE, graph.first_link[at(first)]
    while link != NONE:
        third, following = graph.neighbour[at(link)], graph.next_link[at(link)]
        if graph.weight[at(third)] == 0 and previous != NONE:
            graph.next_link[at(previous)] = following
        else:
            previous = link
            if graph.edges[at(_locate(graph.edges, second, third))] != NONE:
                common += graph.weight[at(third)]
                graph.fill[at(third)] -= graph.weight[at(first)] * graph.weight[at(second)]
                _touch(graph, third)
        link = following
    for end, other in ((first, second), (second, first)):
        graph.fill[at(end)] += graph.weight[at(other)] * (graph.around[at(end)] - common)
        graph.around[at(end)] += graph.weight[at(other)]
        link = graph.counts[0]
        graph.neighbour[at(link)], graph.next_link[at(link)] = other, graph.first_link[at(end)]
        graph.first_link[at(end)] = link
        graph.counts[0] += 1


@inner
def _touch(graph: Graph, variable: int) -> None:
    if graph.is_stale[at(variable)] == NONE:
        graph.is_stale[at(variable)] = 1
        graph.stale[at(graph.counts[1])] = variable
        graph.counts[1] += 1


@inner
def _pair(first: int, second: int) -> int:
    return min(first, second) << 32 | max(first, second)


@inner
def _locate(edges: Ints, first: int, second: int) -> int:
    """Where the pair is in the hash set, or the free place where it would go."""
    pair = _pair(first, second)
    position = (pair * 0x1E3779B97F4A7C15) >> 32 & (len(edges) - 1)
    while edges[at(position)] != pair and edges[at(position)] != NONE:
        position = (position + 1) & (len(edges) - 1)
    return position
