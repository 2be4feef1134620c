"""Listing the products of a plan that can be other than zero, whatever states are observed."""

import numpy as np
from numpy.typing import NDArray

from pgmstore.inference.kernels.arena import SUPPLIED
from pgmstore.inference.kernels.compilation import inner, kernel
from pgmstore.inference.kernels.contraction import Loops, advance, lay_out, make_loops, offset_lists
from pgmstore.inference.kernels.locating import locate_factor, rank_variables
from pgmstore.inference.kernels.network import PackedNetwork
from pgmstore.inference.kernels.planning import Plan, inputs_of
from pgmstore.inference.kernels.pruning import Pruned
from pgmstore.inference.kernels.spans import Flags, Ints

Terms = NDArray[np.uint32]
"""A row for each product: the cell that it goes into, and the two cells that are multiplied."""


@kernel
def record_terms(
    network: PackedNetwork,
    pruned: Pruned,
    plan: Plan,
    support: Flags,
    sources: Ints,
    used: Flags,
    terms: Terms,
    arena: Ints = SUPPLIED,
) -> int:
    """Fill `terms`, step by step, and return how many there are, or -1 if they do not fit.

    `support` says which of the network's cells, and then likelihoods, can be other than zero. `sources` gets their
    places as from `locate_factor`. `used`, all false at first, gets the plan's cells that can add to the total.
    """
    ranks, loops, count = rank_variables(network, pruned, plan, arena), make_loops(plan, used, arena), 0
    for table in range(plan.unit):
        locate_factor(network, pruned, plan, ranks, table, sources[plan.cell_starts[table] :])
    for cell in range(len(sources)):
        used[cell] = support[sources[cell]]
    used[len(sources)] = True
    for table in range(plan.unit + 1, plan.tables):
        count = _record_step(plan, loops, table, used, terms, count)
        if count < 0:
            return count
    return _drop_unused(plan, used, terms, count)


@inner
def _record_step(plan: Plan, loops: Loops, table: int, filled: Flags, terms: Terms, count: int) -> int:
    driver, other = inputs_of(plan, table)
    shape = lay_out(plan, loops, driver, other, table)
    middle_other, middle_output, inner_other, inner_output = offset_lists(loops)
    driver_base, other_base, output_base = (plan.cell_starts[driver], plan.cell_starts[other], plan.cell_starts[table])
    for _ in range(shape.blocks):
        for cell in range(shape.middle):
            if not filled[driver_base + cell]:
                continue
            if count + shape.inner > len(terms):
                return -1
            for step in range(shape.inner):
                source = other_base + middle_other[cell] + inner_other[step]
                target = output_base + middle_output[cell] + inner_output[step]
                terms[count, 0], terms[count, 1], terms[count, 2] = (target, driver_base + cell, source)
                filled[target] |= filled[source]
                count += filled[source]
        driver_base, other_base, output_base = advance(
            loops.outer, shape.outer_axes, driver_base, other_base, output_base
        )
    return count


@inner
def _drop_unused(plan: Plan, used: Flags, terms: Terms, count: int) -> int:
    """Keep, at the front, only the terms that lead to a table with no variables."""
    used[:] = False
    for table in range(plan.tables):
        used[plan.cell_starts[table]] = plan.scope_starts[table] == plan.scope_starts[table + 1]
    for term in range(count - 1, -1, -1):
        needed = used[terms[term, 0]]
        used[terms[term, 1]] |= needed
        used[terms[term, 2]] |= needed
    kept = 0
    for term in range(count):
        needed = used[terms[term, 0]]
        for column in range(3):
            terms[kept, column] = terms[term, column]
        kept += needed
    return kept
