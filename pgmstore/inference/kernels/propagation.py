"""Ruling out every state that the evidence or some factor's zeros make impossible."""

from typing import NamedTuple

import numpy as np

from pgmstore.inference.kernels.arena import new_flags, new_ints, new_rows
from pgmstore.inference.kernels.compilation import inner
from pgmstore.inference.kernels.network import PackedNetwork, Question, count_states, holders_of, scope_of
from pgmstore.inference.kernels.spans import Flags, Ints, Words


class Domains(NamedTuple):
    """The states that are still possible."""

    allowed: Flags
    """For each slot."""
    remaining: Ints
    """How many each variable has."""


@inner
def observe(network: PackedNetwork, question: Question, observed: Ints, arena: Ints) -> Domains:
    """The states that the evidence leaves."""
    starts = network.slot_starts
    allowed, remaining = new_flags(arena, len(network.owners)), new_ints(arena, len(starts) - 1)
    allowed[:] = True
    for variable in range(len(remaining)):
        remaining[variable] = count_states(network, variable)
    for slot in range(len(question.likelihoods)):
        if question.likelihoods[slot] == 0:
            allowed[slot] = False
            remaining[network.owners[slot]] -= 1
    for slot in observed:
        if slot >= 0:
            variable, was_allowed = network.owners[slot], allowed[slot]
            allowed[starts[variable] : starts[variable + 1]] = False
            allowed[slot] = remaining[variable] = was_allowed
    return Domains(allowed, remaining)


@inner
def propagate(network: PackedNetwork, factors: Ints, domains: Domains, arena: Ints) -> bool:
    """Rule out the states that have only zeros in one of the factors, until nothing changes. False if all must go."""
    allowed, remaining = domains
    live, queue = new_rows(arena, 1, network.longest_mask, np.uint64)[0], new_ints(arena, len(factors) + 1)
    resting = new_flags(arena, len(network.mask_starts) - 1)  # those to look at again if one of their variables changes
    resting[:] = False
    front = back = 0  # the queue is a ring
    for factor in factors:
        queue[back] = factor
        back += factor < len(resting) and network.mask_starts[factor] < network.mask_starts[factor + 1]
    while front != back:
        factor, front = queue[front], front + 1 if front < len(factors) else 0
        masks = network.masks[network.mask_starts[factor] : network.mask_starts[factor + 1]]
        words = _live_cells(network, factor, masks, domains, live)
        for variable in scope_of(network, factor):
            before = remaining[variable]
            for slot in range(network.slot_starts[variable], network.slot_starts[variable + 1]):
                if allowed[slot] and not _overlap(live[:words], masks):
                    allowed[slot] = False
                    remaining[variable] -= 1
                masks = masks[words:]
            if remaining[variable] == before:
                continue
            if remaining[variable] == 0:
                return False
            for other in holders_of(network, variable):
                if resting[other]:
                    resting[other], queue[back] = False, other
                    back = back + 1 if back < len(factors) else 0
        resting[factor] = True
    empty = False
    for count in remaining:
        empty |= count == 0
    return not empty


@inner
def _live_cells(network: PackedNetwork, factor: int, masks: Words, domains: Domains, live: Words) -> int:
    """Set in `live` the bits of the cells whose states are all allowed. Returns the length of one mask."""
    states = 0
    for variable in scope_of(network, factor):
        states += count_states(network, variable)
    words = len(masks) // states
    live[:words] = ~np.uint64(0)
    for variable in scope_of(network, factor):
        first, size = network.slot_starts[variable], count_states(network, variable)
        alone = domains.remaining[variable] == 1  # then it is quicker to keep one state's cells than to drop the rest
        for state in range(size if domains.remaining[variable] < size else 0):
            if domains.allowed[first + state] == alone:
                for word in range(words):
                    live[word] &= masks[state * words + word] if alone else ~masks[state * words + word]
        masks = masks[size * words :]
    return words


@inner
def _overlap(live: Words, mask: Words) -> bool:
    word = 0
    while word < len(live) and not live[word] & mask[word]:
        word += 1
    return word < len(live)
