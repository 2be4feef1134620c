"""Shrinking a network to what a question needs: no barren variables, no impossible states."""

from typing import NamedTuple

import numpy as np

from pgmstore.inference.kernels.compilation import Flags, Floats, Ints, Words, at, inner, kernel, view
from pgmstore.inference.kernels.ordering import Hypergraph

WEIGHT, MARGINALS, JOINT, MAP = range(4)  # as in `Task`
QUEUED = 2  # in `needed`, for a factor that waits to be looked at again


class PackedNetwork(NamedTuple):
    """A model as flat arrays. Run `i` of `things` is `things[thing_starts[i]:thing_starts[i + 1]]`.

    After the model's factors come one more for each variable, whose cells are a question's `likelihoods`.
    """

    directed: bool
    """If so, factor `v` is the CPD of variable `v`."""
    slot_starts: Ints
    """A run of slots for each variable: one for each state."""
    owners: Ints
    """The variable of each slot."""
    scope_starts: Ints
    scopes: Ints
    cell_starts: Ints
    cells: Floats
    mask_starts: Ints
    masks: Words
    """For a factor with zeros: for each state of each variable of its scope, a bit set over its cells that
    are not zero, which marks those that have the state."""
    longest_mask: int
    watcher_starts: Ints
    watchers: Ints
    """For each variable, the factors on it that have masks."""


class Question(NamedTuple):
    """All of a question but its hard evidence."""

    task: int
    targets: Ints
    """For marginals and MAP, none means all."""
    likelihoods: Floats
    """One for each slot, NaN for a variable that has no soft evidence; or empty if none has."""


class Pruned(NamedTuple):
    """What is left. The free variables are those that matter and still have several states."""

    possible: bool
    allowed: Flags
    """For each slot, whether the state is still possible."""
    factors: Ints
    free: Ints
    graph: Hypergraph
    """Over positions in `free`, with a scope for each of `factors`."""


@kernel
def prune(network: PackedNetwork, question: Question, observed: Ints) -> Pruned:
    """`observed` has the slots of the observed states. Negative ones are ignored."""
    count = len(network.slot_starts) - 1
    allowed, remaining = np.empty(len(network.owners), np.bool_), np.empty(count, np.int64)
    _observe(network, question, observed, allowed, remaining)

    needed, stack = (np.empty(len(network.scope_starts), np.int64), np.empty(len(network.scope_starts), np.int64))
    _mark_needed(network, question, observed, needed, stack)
    possible = _propagate(network, allowed, remaining, needed, stack, np.empty(network.longest_mask, np.uint64))

    free, sizes, phases = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    starts, members = np.empty(len(needed), np.int64), np.empty(len(network.scopes), np.int64)
    kept, left = _collect(network, question, remaining, needed, stack, free, Hypergraph(sizes, starts, members, phases))
    graph = Hypergraph(sizes[:left], starts[: kept + 1], members[: starts[kept]], phases[:left])
    return Pruned(possible, allowed, stack[:kept], free[:left], graph)


@inner
def _observe(network: PackedNetwork, question: Question, observed: Ints, allowed: Flags, remaining: Ints) -> None:
    """Rule out the states that the evidence excludes, and count those that remain to each variable."""
    starts = network.slot_starts
    allowed[:] = True
    for variable in range(len(remaining)):
        remaining[variable] = starts[variable + 1] - starts[variable]
    for slot in range(len(question.likelihoods)):
        if question.likelihoods[slot] == 0:
            allowed[slot] = False
            remaining[network.owners[slot]] -= 1
    for slot in observed:
        if slot >= 0:
            variable, was_allowed = network.owners[slot], allowed[slot]
            allowed[starts[variable] : starts[variable + 1]] = False
            allowed[slot] = remaining[variable] = was_allowed


@inner
def _mark_needed(network: PackedNetwork, question: Question, observed: Ints, needed: Ints, stack: Ints) -> None:
    """Mark the factors that matter. A CPD does only if it is an ancestor's of a target or of the evidence."""
    given = len(network.cell_starts) - 1
    everything = not network.directed or (question.task != WEIGHT and len(question.targets) == 0)
    needed[:given] = everything
    needed[given:] = False
    for slot in range(len(question.likelihoods)):
        if question.likelihoods[slot] >= 0:
            needed[given + network.owners[slot]] = True
    if everything:
        return
    for slot in observed:
        if slot >= 0:
            needed[network.owners[slot]] = True
    for variable in question.targets:
        needed[variable] = True
    height = 0
    for variable in range(given):
        needed[variable] |= needed[at(given + variable)]
        stack[at(height)] = variable
        height += needed[variable]
    while height:
        height -= 1
        for parent in scope_of(network, stack[height]):
            if not needed[parent]:
                needed[parent], stack[height] = True, parent
                height += 1


@inner
def _propagate(network: PackedNetwork, allowed: Flags, remaining: Ints, needed: Ints, stack: Ints, live: Words) -> bool:
    """Rule out every state that some factor makes impossible, until nothing changes. False if all must go."""
    height = 0
    for factor in range(len(network.mask_starts) - 1):
        if needed[factor] and network.mask_starts[factor] < network.mask_starts[factor + 1]:
            needed[factor], stack[height] = QUEUED, factor
            height += 1
    while height:
        height -= 1
        factor = stack[height]
        masks = network.masks[network.mask_starts[factor] : network.mask_starts[factor + 1]]
        words = _live_cells(network, factor, masks, allowed, remaining, live)
        mask = 0
        for variable in scope_of(network, factor):
            before = remaining[variable]
            for slot in range(network.slot_starts[variable], network.slot_starts[variable + 1]):
                if allowed[at(slot)] and not _overlap(live, masks, mask, words):
                    allowed[at(slot)] = False
                    remaining[variable] -= 1
                mask += words
            if remaining[variable] == before:
                continue
            if remaining[variable] == 0:
                return False
            for other in network.watchers[network.watcher_starts[variable] : network.watcher_starts[variable + 1]]:
                if needed[other] == 1:
                    needed[other], stack[height] = QUEUED, other
                    height += 1
        needed[factor] = 1
    empty = False
    for count in remaining:
        empty |= count == 0
    return not empty


@inner
def _live_cells(network: PackedNetwork, factor: int, masks: Words, allowed: Flags, remaining: Ints, live: Words) -> int:
    """Set in `live` the bits of the cells whose states are all allowed. Returns the length of one mask."""
    states = 0
    for variable in scope_of(network, factor):
        states += network.slot_starts[variable + 1] - network.slot_starts[variable]
    words = len(masks) // states
    live[:words] = ~np.uint64(0)
    mask = 0
    for variable in scope_of(network, factor):
        alone = remaining[variable] == 1  # then it is quicker to keep one state's cells than to drop the others'
        for slot in range(network.slot_starts[variable], network.slot_starts[variable + 1]):
            if allowed[at(slot)] == alone:
                for word in range(words):
                    live[word] &= masks[at(mask + word)] if alone else ~masks[at(mask + word)]
            mask += words
    return words


@inner
def _overlap(live: Words, masks: Words, mask: int, words: int) -> bool:
    word = 0
    while word < words and not live[at(word)] & masks[at(mask + word)]:
        word += 1
    return word < words


@inner
def _collect(
    network: PackedNetwork,
    question: Question,
    remaining: Ints,
    needed: Ints,
    factors: Ints,
    free: Ints,
    graph: Hypergraph,
) -> tuple[int, int]:
    """List the needed factors and their free variables, and count both.

    `remaining` is used up: a free variable's entry becomes the complement of its position.
    """
    kept = left = length = graph.starts[0] = 0
    for factor in range(len(needed)):
        if not needed[factor]:
            continue
        for variable in scope_of(network, factor):
            if remaining[variable] > 1:
                free[left], graph.sizes[left] = variable, remaining[variable]
                graph.phases[left] = question.task == MAP and len(question.targets) == 0
                remaining[variable] = ~left
                left += 1
            if remaining[variable] < 0:
                graph.members[length] = ~remaining[variable]
                length += 1
        factors[kept] = factor
        kept += 1
        graph.starts[kept] = length
    for variable in question.targets:
        if question.task != MARGINALS and remaining[variable] < 0:
            graph.phases[~remaining[variable]] = 1
    return kept, left


@view
def scope_of(network: PackedNetwork, factor: int) -> Ints:
    """A factor's variables."""
    return network.scopes[network.scope_starts[at(factor)] : network.scope_starts[at(factor + 1)]]
