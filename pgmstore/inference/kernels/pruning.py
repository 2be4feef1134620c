"""Shrinking a network to what a question needs: no barren variables, no impossible states, nothing separated."""

from typing import NamedTuple

from pgmstore.inference.kernels.arena import SUPPLIED, new_flags, new_ints
from pgmstore.inference.kernels.compilation import inner, kernel
from pgmstore.inference.kernels.network import MAP, MARGINALS, WEIGHT, PackedNetwork, Question, holders_of, scope_of
from pgmstore.inference.kernels.ordering import Hypergraph
from pgmstore.inference.kernels.propagation import observe, propagate
from pgmstore.inference.kernels.spans import Flags, Ints
from pgmstore.inference.kernels.witnessing import is_witnessed


class Pruned(NamedTuple):
    """What is left. The free variables are those that matter and still have several states."""

    possible: bool
    examined: int
    """How many factors were looked at, whether or not they are left."""
    allowed: Flags
    """For each slot, whether the state is still possible."""
    factors: Ints
    free: Ints
    graph: Hypergraph
    """Over positions in `free`, with a scope for each of `factors`."""


@kernel
def prune(network: PackedNetwork, question: Question, observed: Ints, arena: Ints = SUPPLIED) -> Pruned:
    """`observed` has the slots of the observed states. Negative ones are ignored."""
    needed = _mark_needed(network, question, observed, arena)
    factors, kept = new_ints(arena, len(needed) + 1), 0
    for factor in range(len(needed)):
        factors[kept] = factor
        kept += needed[factor]
    factors, domains = factors[:kept], observe(network, question, observed, arena)
    possible = propagate(network, factors, domains, arena)
    if is_witnessed(question.witnesses, observed):
        factors = _linked_to_targets(network, question, domains.remaining, needed, factors, arena)
    free, graph = _collect(network, question, domains.remaining, factors, arena)
    return Pruned(possible, kept, domains.allowed, factors, free, graph)


@inner
def _mark_needed(network: PackedNetwork, question: Question, observed: Ints, arena: Ints) -> Flags:
    """Mark the factors that matter. A CPD does only if it is an ancestor's of a target or of the evidence."""
    given, count = len(network.cell_starts) - 1, len(network.slot_starts) - 1
    needed, stack = new_flags(arena, given + count * (len(question.likelihoods) > 0)), new_ints(arena, count)
    everything = not network.directed or (question.task != WEIGHT and len(question.targets) == 0)
    needed[:given], needed[given:] = everything, False
    for variable in range(len(needed) - given):
        needed[given + variable] = question.likelihoods[network.slot_starts[variable]] >= 0
    if everything:
        return needed
    height = 0
    for variable in range(len(needed) - given):
        if needed[given + variable]:
            height = _push_once(variable, needed, stack, height)
    for slot in observed:
        if slot >= 0:
            height = _push_once(network.owners[slot], needed, stack, height)
    for variable in question.targets:
        height = _push_once(variable, needed, stack, height)
    while height:
        height -= 1
        for parent in scope_of(network, stack[height])[1:]:
            height = _push_once(parent, needed, stack, height)
    return needed


@inner
def _push_once(item: int, pushed: Flags, stack: Ints, height: int) -> int:
    """Returns the new height."""
    if pushed[item]:
        return height
    pushed[item], stack[height] = True, item
    return height + 1


@inner
def _linked_to_targets(
    network: PackedNetwork, question: Question, remaining: Ints, needed: Flags, cpds: Ints, arena: Ints
) -> Ints:
    """Those of the needed CPDs that a chain of free variables links to a target."""
    linked, stack, height = new_flags(arena, len(needed)), new_ints(arena, len(cpds)), 0
    linked[:] = False
    for variable in question.targets:
        if remaining[variable] > 1:
            height = _push_once(variable, linked, stack, height)
    while height:
        height -= 1
        child = stack[height]
        for parent in scope_of(network, child)[1:]:
            if remaining[parent] > 1:
                height = _push_once(parent, linked, stack, height)
        if remaining[child] > 1:
            for cpd in holders_of(network, child):
                if needed[cpd]:
                    height = _push_once(cpd, linked, stack, height)
    kept = 0
    for cpd in cpds:
        cpds[kept] = cpd
        kept += linked[cpd]
    return cpds[:kept]


@inner
def _collect(
    network: PackedNetwork, question: Question, remaining: Ints, factors: Ints, arena: Ints
) -> tuple[Ints, Hypergraph]:
    """The factors' free variables, and the graph over them.

    `remaining` is used up: a free variable's entry becomes the complement of its position.
    """
    most = 0
    for factor in factors:
        most += len(scope_of(network, factor))
    free, sizes, phases = new_ints(arena, most), new_ints(arena, most), new_ints(arena, most)
    starts, members = new_ints(arena, len(factors) + 1), new_ints(arena, most)
    count = length = starts[0] = 0
    for place in range(len(factors)):
        for variable in scope_of(network, factors[place]):
            if remaining[variable] > 1:
                free[count], sizes[count], remaining[variable] = variable, remaining[variable], ~count
                count += 1
            if remaining[variable] < 0:
                members[length] = ~remaining[variable]
                length += 1
        starts[place + 1] = length
    phases[:count] = question.task == MAP and len(question.targets) == 0
    for variable in question.targets:
        if question.task != MARGINALS and remaining[variable] < 0:
            phases[~remaining[variable]] = 1
    return free[:count], Hypergraph(sizes[:count], starts, members[:length], phases[:count])
