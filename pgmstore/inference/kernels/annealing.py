"""Improving an elimination order by simulated annealing on its tree.

A move swaps a variable with its parent in the elimination tree. Only their two cliques change, so a move is cheap.
The arithmetic is exact or correctly rounded, with no library functions, so every machine makes the same moves.
"""

from typing import NamedTuple

import numpy as np

from pgmstore.inference.kernels.compilation import Floats, Ints, Words, at, inner, kernel, lowest_bit
from pgmstore.inference.kernels.ordering import NONE

ONE = np.uint64(1)


class Tree(NamedTuple):
    """An elimination tree. Sets of variables are rows of bits. One more node, the last, is above the roots."""

    sizes: Ints
    phases: Ints
    neighbours: Words
    """In the graph before any elimination."""
    separators: Words
    parents: Ints
    first_child: Ints
    next_sibling: Ints
    degrees: Ints
    """How many variables each separator has."""
    costs: Floats
    """The cells in each variable's clique, or zero if the clique is not maximal."""


@kernel
def anneal(tree: Tree, movable: Ints, temperatures: Floats, seed: int, best: Ints) -> float:
    """Offer each movable variable a move at each temperature.

    Returns the least total size that was seen, and leaves that tree's parents in `best`.
    """
    state, lowest = np.uint64(seed), np.inf
    separator = np.empty(tree.separators.shape[1], np.uint64)
    for temperature in temperatures:
        total = 0.0
        for cost in tree.costs:
            total += cost
        if total < lowest:
            lowest = total
            for variable in range(len(best)):
                best[variable] = tree.parents[variable]
        for child in movable:
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            luck = (state >> np.uint64(11)) * 2.0**-53
            if tree.phases[at(child)] == tree.phases[at(tree.parents[at(child)])] and luck < 0.75:
                _offer_swap(tree, child, 1 + temperature * (0.75 / (luck + 2.0**-53) - 1), separator)
    return lowest


@inner
def _offer_swap(tree: Tree, child: int, tolerance: float, separator: Words) -> None:
    """Put `child` above its parent, unless that multiplies the size of their cliques by more than `tolerance`.

    The child gets the parent's separator. The parent keeps its other children, and takes those of the child's
    that it is a neighbour of. Its new separator is built in `separator`.
    """
    parent, separators = tree.parents[at(child)], tree.separators
    for word in range(len(separator)):
        separator[word] = tree.neighbours[at(parent), word] & separators[at(parent), word]
    widest_moved = widest_kept = 0
    for owner in (parent, child):
        below = tree.first_child[at(owner)]
        while below != NONE:
            if not separators[at(below), at(parent >> 6)] & _bit(parent):
                widest_kept = max(widest_kept, tree.degrees[at(below)])
            elif below != child:
                widest_moved = max(widest_moved, tree.degrees[at(below)])
                for word in range(len(separator)):
                    separator[word] |= separators[at(below), word]
            below = tree.next_sibling[at(below)]
    separator[at(parent >> 6)] &= ~_bit(parent)
    separator[at(child >> 6)] |= _bit(child)

    degree, cells = _measure(tree, separator)
    parent_cost = cells * tree.sizes[at(parent)] if widest_moved <= degree else 0.0
    child_cost = 0.0
    if max(widest_kept, degree) <= tree.degrees[at(parent)]:
        child_cost = _measure(tree, separators[at(parent)])[1] * tree.sizes[at(child)]
    if parent_cost + child_cost > (tree.costs[at(parent)] + tree.costs[at(child)]) * tolerance:
        return

    _adopt(tree, tree.parents[at(parent)], child)
    _adopt(tree, child, parent)
    below = tree.first_child[at(child)]
    while below != NONE:
        following = tree.next_sibling[at(below)]
        if separators[at(below), at(parent >> 6)] & _bit(parent):
            _adopt(tree, parent, below)
        below = following
    for word in range(len(separator)):
        separators[at(child), word], separators[at(parent), word] = separators[at(parent), word], separator[word]
    tree.degrees[at(child)], tree.degrees[at(parent)] = tree.degrees[at(parent)], degree
    tree.costs[at(child)], tree.costs[at(parent)] = child_cost, parent_cost


@inner
def _adopt(tree: Tree, parent: int, child: int) -> None:
    """Move a variable to another parent."""
    former = tree.parents[at(child)]
    elder = tree.first_child[at(former)]
    if elder == child:
        tree.first_child[at(former)] = tree.next_sibling[at(child)]
    else:
        while tree.next_sibling[at(elder)] != child:
            elder = tree.next_sibling[at(elder)]
        tree.next_sibling[at(elder)] = tree.next_sibling[at(child)]
    tree.parents[at(child)], tree.next_sibling[at(child)] = parent, tree.first_child[at(parent)]
    tree.first_child[at(parent)] = child


@inner
def _measure(tree: Tree, variables: Words) -> tuple[int, float]:
    """How many variables a set has, and how many combinations of states."""
    count, cells = 0, 1.0
    for word in range(len(variables)):
        bits = variables[word]
        while bits:
            count, cells = count + 1, cells * tree.sizes[at(64 * word + lowest_bit(bits))]
            bits &= bits - ONE
    return count, cells


@inner
def _bit(variable: int) -> np.uint64:
    return ONE << np.uint64(variable & 63)
