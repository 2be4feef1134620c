"""Where the cells of a plan's tables are in the model, once states are ruled out and axes are reordered."""

from pgmstore.inference.kernels.arena import new_ints
from pgmstore.inference.kernels.compilation import inner
from pgmstore.inference.kernels.network import PackedNetwork, count_states, scope_of
from pgmstore.inference.kernels.ordering import NONE
from pgmstore.inference.kernels.planning import Plan, axes_of
from pgmstore.inference.kernels.pruning import Pruned
from pgmstore.inference.kernels.spans import Flags, Ints


@inner
def rank_variables(network: PackedNetwork, pruned: Pruned, plan: Plan, arena: Ints) -> Ints:
    """The rank of each of the model's variables, or NONE if it is not free."""
    ranks = new_ints(arena, len(network.slot_starts) - 1)
    ranks[:] = NONE
    for position in range(len(pruned.free)):
        ranks[pruned.free[position]] = plan.ranks[position]
    return ranks


@inner
def locate_factor(network: PackedNetwork, pruned: Pruned, plan: Plan, ranks: Ints, table: int, places: Ints) -> None:
    """Write the place of each cell of one of the plan's first tables.

    A place is in the network's cells or, counting on from their end, in the question's likelihoods.
    """
    factor, given = pruned.factors[table], len(network.cell_starts) - 1
    places[0] = network.cell_starts[min(factor, given)] + network.slot_starts[max(factor - given, 0)]
    locate_cells(network, pruned.allowed, ranks, scope_of(network, factor), axes_of(plan, table), places)


@inner
def locate_cells(network: PackedNetwork, allowed: Flags, ranks: Ints, scope: Ints, axes: Ints, places: Ints) -> None:
    """For each cell of a table of the plan, write its place in the full table over `scope`, from `places[0]` on."""
    starts, length, place = network.slot_starts, 1, 0
    for variable in scope:
        fixed = nth_allowed(allowed[starts[variable] :], 0) if ranks[variable] == NONE else 0
        place = place * count_states(network, variable) + fixed
    places[0] += place
    for axis in range(len(axes) - 1, -1, -1):
        stride, position = 1, len(scope) - 1
        while ranks[scope[position]] != axes[axis]:
            stride *= count_states(network, scope[position])
            position -= 1
        start, end = starts[scope[position]], starts[scope[position] + 1]
        written, first = 0, 0
        for state in range(end - start):
            if allowed[start + state]:
                for cell in range(length if written or state else 0):
                    places[written + cell] = places[cell] + (state - first) * stride
                first = first if written else state
                written += length
        length = written


@inner
def nth_allowed(allowed: Flags, skipped: int) -> int:
    """The position of the allowed state that has `skipped` others before it."""
    state = 0
    while skipped or not allowed[state]:
        skipped -= allowed[state]
        state += 1
    return state
