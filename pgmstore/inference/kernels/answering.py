"""A whole query in one call: prune, order, plan, price, and run if the price is right."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from pgmstore.inference.kernels.compilation import Flags, Floats, Ints, at, inner, kernel
from pgmstore.inference.kernels.contraction import Loops, make_loops
from pgmstore.inference.kernels.locating import locate_cells, locate_factors, nth_allowed
from pgmstore.inference.kernels.ordering import NONE, greedy_order
from pgmstore.inference.kernels.passes import Tables, pass_down, pass_up, trace_back
from pgmstore.inference.kernels.planning import Plan, axes_of, cells_of, make_plan, size_of
from pgmstore.inference.kernels.pruning import JOINT, MAP, MARGINALS, PackedNetwork, Pruned, Question, prune

SECONDS_PER_TABLE = 1.5e-7
SECONDS_PER_CELL = 1.8e-9
SECONDS_PER_PRODUCT = 0.3e-9
BOTH_PASSES = 2.2

# The last three columns of an answer.
LOG_WEIGHT, SECONDS, CELLS = -3, -2, -1


class Means(NamedTuple):
    """What a call may use."""

    seconds: float
    """A row is not run if its plan is priced above this, or does not fit the workspace."""
    workspace: Floats
    stop: Flags
    order: Ints
    """The model's variables in the order to eliminate them, or empty to leave it to the greedy search."""


@kernel
def answer_rows(network: PackedNetwork, question: Question, means: Means, observed: Ints, answers: Floats) -> float:
    """Answer the question for each row of observed slots, into that row of `answers`, which must hold zeros.

    A row of `answers` starts with a probability for each slot (marginals), a state position for each variable (MAP)
    or the cells of the joint. It ends with LOG_WEIGHT, and the plan's price in SECONDS and CELLS. The log weight,
    which for MAP is the best assignment's, is +inf if the plan was not run, and NaN if doubles are too narrow.
    Returns the last row's.
    """
    count = len(network.slot_starts) - 1
    log_weight = 0.0
    for row in range(len(observed)):
        answer, log_weight = answers[row], -math.inf
        pruned = prune(network, question, observed[row])
        if pruned.possible:
            graph, scratch = pruned.graph, np.empty(count + 2 * len(pruned.free), np.int64)
            if len(means.order):
                order = np.empty(len(pruned.free), np.int64)
                _restrict(means.order, pruned, scratch[:count], order)
            else:
                order = greedy_order(graph, graph.sizes)
            plan = make_plan(graph, order, question.task == JOINT)
            answer[SECONDS], answer[CELLS] = price(plan, question.task), plan.cells + plan.spare
            log_weight = math.inf
            if answer[SECONDS] <= means.seconds and answer[CELLS] <= len(means.workspace):
                loops = make_loops(plan, means.stop)
                tables = Tables(means.workspace, np.empty((plan.tables, 5)), np.empty(plan.tables, np.int64))
                log_weight = _run(network, question, pruned, plan, loops, tables, scratch, answer)
        answer[LOG_WEIGHT] = log_weight
    return log_weight


@register_jitable
def price(plan: Plan, task: int) -> float:
    """The seconds that a plan is expected to take."""
    seconds = SECONDS_PER_TABLE * plan.tables + SECONDS_PER_CELL * plan.cells + SECONDS_PER_PRODUCT * plan.work
    return seconds * BOTH_PASSES if task == MARGINALS else seconds


@inner
def _restrict(whole_order: Ints, pruned: Pruned, positions: Ints, order: Ints) -> None:
    """Write the free variables' positions, as the whole order lists them."""
    positions[:] = NONE
    for position in range(len(order)):
        positions[pruned.free[position]] = position
    length = 0
    for variable in whole_order:
        if positions[variable] != NONE:
            order[length] = positions[variable]
            length += 1


@inner
def _run(
    network: PackedNetwork,
    question: Question,
    pruned: Pruned,
    plan: Plan,
    loops: Loops,
    tables: Tables,
    scratch: Ints,
    answer: Floats,
) -> float:
    count, free = len(network.slot_starts) - 1, len(pruned.free)
    ranks, by_rank, starts = scratch[:count], scratch[count : count + free], scratch[count + free :]
    workspace, given = tables.workspace, len(network.cells)
    sources = workspace[: plan.cell_starts[plan.unit]].view(np.int64)
    locate_factors(network, pruned, plan, ranks, sources)
    for cell in range(len(sources)):
        source = sources[cell]
        workspace[cell] = network.cells[at(source)] if source < given else question.likelihoods[at(source - given)]
    workspace[len(sources)] = 1.0

    log_weight = pass_up(plan, loops, tables, question.task == MAP)
    if not math.isfinite(log_weight):
        return log_weight
    if question.task == MARGINALS:
        for position in range(free):
            starts[plan.ranks[position]] = network.slot_starts[pruned.free[position]]
        _choose_holders(question, plan, ranks, by_rank, tables.wanted)
        pass_down(plan, loops, tables, by_rank, starts, answer)
        for place in range(len(question.targets) or count):
            variable = question.targets[place] if len(question.targets) else place
            start, end = network.slot_starts[variable], network.slot_starts[variable + 1]
            if not _spread(pruned.allowed[start:end], ranks[variable] != NONE, answer[start:end]):
                return math.nan
    elif question.task == MAP:
        trace_back(plan, loops, workspace, by_rank)
        for variable in range(count):
            state = max(by_rank[ranks[variable]], 0) if ranks[variable] != NONE else 0
            answer[variable] = nth_allowed(pruned.allowed[network.slot_starts[variable] :], state)
    elif question.task == JOINT:
        kept = len(axes_of(plan, plan.tables - 1)) > 0
        table = plan.tables - 1 if kept else plan.unit
        cells, places = cells_of(plan, workspace, table), workspace[plan.cells :].view(np.int64)
        places[0] = 0
        locate_cells(network, pruned.allowed, ranks, question.targets, axes_of(plan, table), places)
        total = 0.0
        for cell in cells:
            total += cell
        for cell in range(len(cells)):
            answer[places[cell]] = cells[cell] / total
        log_weight += math.log(total)
    return log_weight


@inner
def _choose_holders(question: Question, plan: Plan, ranks: Ints, holders: Ints, wanted: Ints) -> None:
    """Read each target's marginal from the smallest table that has it."""
    holders[:] = NONE if len(question.targets) else plan.unit
    for variable in question.targets:
        if ranks[variable] != NONE:
            holders[ranks[variable]] = plan.unit
    for table in range(plan.tables):
        wanted[table] = False
        for rank in axes_of(plan, table):
            holder = holders[at(rank)]
            if holder == plan.unit or (holder != NONE and size_of(plan, table) <= size_of(plan, holder)):
                holders[at(rank)] = table
    for holder in holders:
        if holder != NONE:
            wanted[holder] = True


@inner
def _spread(allowed: Flags, free: bool, marginal: Floats) -> bool:
    """Normalise a marginal that is packed at the front, and spread it over the allowed states. False on overflow."""
    if not free:
        marginal[0] = 1.0
    total, packed = 0.0, 0
    for state in range(len(marginal)):
        total, packed = total + marginal[state], packed + allowed[state]
    for state in range(len(marginal) - 1, -1, -1):
        packed -= allowed[at(state)]
        marginal[at(state)] = marginal[at(packed)] / total if allowed[at(state)] else 0.0
    return 0.5 < total < 2
