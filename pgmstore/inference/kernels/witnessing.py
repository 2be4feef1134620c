"""Witnesses: whole assignments of a Bayesian network that are known to be possible.

Much of the evidence is often separated from the targets. It cannot change their posteriors, but it could be
impossible, which is an error. One witness that agrees with all the evidence proves that it is not.
"""

import numpy as np

from pgmstore.inference.kernels.arena import SUPPLIED, new_rows
from pgmstore.inference.kernels.chance import next_luck
from pgmstore.inference.kernels.compilation import inner, kernel
from pgmstore.inference.kernels.network import PackedNetwork, count_states, scope_of
from pgmstore.inference.kernels.spans import Ints, Words

WORDS = 4
"""The witnesses are `WORDS` words for each slot, with a bit for each assignment that says if it has that state."""


@kernel
def draw_witnesses(network: PackedNetwork, order: Ints, witnesses: Words, arena: Ints = SUPPLIED) -> None:
    """Sample the variables, parents first, into `witnesses`, which must hold zeros."""
    drawn, chance = new_rows(arena, len(order), 64, np.int64), np.uint64(0)
    for word in range(WORDS):
        for variable in order:
            cells = network.cells[network.cell_starts[variable] : network.cell_starts[variable + 1]]
            columns = len(cells) // count_states(network, variable)
            for bit in range(64):
                column = 0
                for parent in scope_of(network, variable)[1:]:
                    column = column * count_states(network, parent) + drawn[parent, bit]
                chance, luck = next_luck(chance)
                for state in range(count_states(network, variable)):
                    if luck > 0 and cells[state * columns + column] > 0:
                        drawn[variable, bit], luck = state, luck - cells[state * columns + column]
                slot = network.slot_starts[variable] + drawn[variable, bit]
                witnesses[WORDS * slot + word] |= np.uint64(1) << np.uint64(bit)


@inner
def is_witnessed(witnesses: Words, observed: Ints) -> bool:
    """Whether one of the assignments has all the observed states."""
    for word in range(WORDS if len(witnesses) else 0):
        agreeing = ~np.uint64(0)
        for slot in observed:
            if slot >= 0:
                agreeing &= witnesses[WORDS * slot + word]
        if agreeing:
            return True
    return False
