"""Searching for a good elimination order."""

from pgmstore.inference.budget import Budget
from pgmstore.inference.kernels.compilation import Ints
from pgmstore.inference.kernels.ordering import Hypergraph
from pgmstore.inference.ordering import quick_order


def search_order(graph: Hypergraph, seconds_per_cell: float, budget: Budget) -> Ints:
    """An order that is worth the time spent on finding it."""
    return quick_order(graph)


def smallest_order(graph: Hypergraph, budget: Budget) -> Ints:
    """The order with the fewest cells in its maximal cliques that a fixed effort finds."""
    return quick_order(graph)
