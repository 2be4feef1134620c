"""Searching for a good elimination order. Effort is counted in moves, so every machine finds the same order."""

import math
import random
from itertools import count
from typing import Final, NamedTuple

import numpy as np

from pgmstore.inference.budget import Budget
from pgmstore.inference.kernels.annealing import anneal
from pgmstore.inference.kernels.ordering import Hypergraph, greedy_order
from pgmstore.inference.kernels.spans import Ints

MAX_SEARCHED_VARIABLES: Final = 20_000
"""The search takes memory for the square of the number of variables. Larger graphs keep the greedy order."""
SECONDS_PER_MOVE: Final = 8e-8
MOST_MOVES: Final = 24_000_000
"""In one tournament."""
WARM, COOL = 0.25, 0.04

SHARE: Final = 0.2
"""How much of a query's expected time may go on searching."""


class Found(NamedTuple):
    """An order, with the cells in its maximal cliques and its width."""

    total_size: float
    width: int
    order: Ints


def search_order(graph: Hypergraph, seconds_per_cell: float, budget: Budget, at_most: float = math.inf) -> Ints:
    """An order that is worth the time spent on finding it: ever longer tournaments, while they are cheap.

    `at_most` is the most seconds that the query is taken to need.
    """
    order = greedy_order(graph, graph.sizes)
    if not 3 < len(order) <= MAX_SEARCHED_VARIABLES:
        return order
    best, moves, spent = _annealed(graph, order, 0, 0.0, 0), 15 * len(order), 0.0
    for seed in count():
        expected, spent = best.total_size * seconds_per_cell, spent + moves * SECONDS_PER_MOVE
        # The first second of a search can shrink a plan a thousandfold, and the tenth hardly at all.
        hopeless = expected > budget.seconds * max(3000 / spent**3, 3)
        if hopeless or spent > SHARE * min(expected, budget.seconds, at_most):
            break
        best, moves = _tournament(graph, best, moves, seed, budget), min(2 * moves, MOST_MOVES)
    return best.order


def polish_order(graph: Hypergraph, order: Ints, seconds: float, budget: Budget) -> Ints:
    """Adapt an order to a graph that has changed a little."""
    if len(order) > MAX_SEARCHED_VARIABLES:
        return order
    budget.check()
    return _annealed(graph, order, int(min(seconds, 0.3) / SECONDS_PER_MOVE), COOL, 0).order


def smallest_order(graph: Hypergraph, budget: Budget) -> Ints:
    """The order with the least total size, and then the least width, that about a second's moves find."""
    order = greedy_order(graph, graph.sizes)
    if len(order) > MAX_SEARCHED_VARIABLES:
        return order
    moves = min(600 * len(order) ** 2, 12_000_000)
    best = _tournament(graph, _annealed(graph, order, 0, 0.0, 0), moves, 0, budget)
    return _annealed(graph, best.order, moves // 4, COOL, 0).order


def _tournament(graph: Hypergraph, champion: Found, moves: int, seed: int, budget: Budget) -> Found:
    """Anneal the champion and some random greedy orders, drop the worse half, and so on until one is left.

    Annealing alone stays near its start, and the starts of one graph differ widely.
    """
    chance, variables = random.Random(seed), len(champion.order)
    rounds = min((moves // (50 * variables)).bit_length() // 2 + 1, 6)
    field = [champion]
    for entrant in range(1, 2 ** (rounds - 1)):
        budget.check()
        noise = 32 + np.frombuffer(chance.randbytes(variables), np.uint8).astype(np.int64) % 48
        field.append(Found(np.inf, 0, greedy_order(graph, noise * graph.sizes if entrant % 2 else noise)))
    for _ in range(rounds):
        for place, found in enumerate(field):
            budget.check()
            field[place] = _annealed(graph, found.order, moves // rounds // len(field), WARM, chance.getrandbits(62))
        field = sorted(field, key=lambda found: found[:2])[: max(len(field) // 2, 1)]
    return field[0]


def _annealed(graph: Hypergraph, start: Ints, moves: int, heat: float, seed: int) -> Found:
    slowdown = 1 + len(start) // 1500  # a move handles sets that have a bit for every variable
    order, total_size, width = anneal(graph, start, moves // slowdown, heat, seed)
    return Found(total_size, width, order[graph.phases[order].argsort(kind="stable")])
