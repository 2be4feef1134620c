"""A whole query in one call: prune, order, plan, price, and run if the price is right."""

import math
from typing import NamedTuple

import numpy as np

from pgmstore.inference.kernels.compilation import Flags, Floats, Ints, at, inner, kernel
from pgmstore.inference.kernels.contraction import BLOCK, Loops
from pgmstore.inference.kernels.ordering import NONE, greedy_order
from pgmstore.inference.kernels.passes import Tables, pass_down, pass_up, trace_back
from pgmstore.inference.kernels.planning import MAX_AXES, Plan, axes_of, cells_of, make_plan, size_of
from pgmstore.inference.kernels.pruning import JOINT, MAP, MARGINALS, PackedNetwork, Pruned, Question, prune, scope_of

SECONDS_PER_TABLE = 1.5e-7
SECONDS_PER_CELL = 1.5e-9
SECONDS_PER_PRODUCT = 0.4e-9
BOTH_PASSES = 2.5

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
                order = _restrict(means.order, pruned, scratch[:count], np.empty(len(pruned.free), np.int64))
            else:
                order = greedy_order(graph, graph.sizes, graph.sizes[:0])
            plan = make_plan(graph, order, question.task == JOINT)
            answer[SECONDS], answer[CELLS] = price(plan, question.task), plan.cells + plan.spare
            log_weight = math.inf
            if answer[SECONDS] <= means.seconds and answer[CELLS] <= len(means.workspace):
                longest = BLOCK
                for size in graph.sizes:
                    longest = max(longest, size)
                offsets = np.empty((4, longest), np.int64)
                loops = Loops(np.empty((MAX_AXES, 5), np.int64), offsets[0], offsets[1], offsets[2], offsets[3], means.stop)
                tables = Tables(means.workspace, np.empty((plan.tables, 5)), np.empty(plan.tables, np.int64))
                log_weight = _run(network, question, pruned, plan, loops, tables, scratch, answer)
        answer[LOG_WEIGHT] = log_weight
    return log_weight


@inner
def price(plan: Plan, task: int) -> float:
    """The seconds that a plan is expected to take."""
    seconds = SECONDS_PER_TABLE * plan.tables + SECONDS_PER_CELL * plan.cells + SECONDS_PER_PRODUCT * plan.work
    return seconds * BOTH_PASSES if task == MARGINALS else seconds


@inner
def _restrict(whole_order: Ints, pruned: Pruned, positions: Ints, order: Ints) -> Ints:
    """The free variables' positions, as the order lists them."""
    positions[:] = NONE
    for position in range(len(order)):
        positions[pruned.free[position]] = position
    length = 0
    for variable in whole_order:
        if positions[variable] != NONE:
            order[length] = positions[variable]
            length += 1
    return order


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
    ranks[:] = NONE
    for position in range(free):
        ranks[pruned.free[position]] = plan.ranks[position]
        starts[plan.ranks[position]] = network.slot_starts[pruned.free[position]]

    given, workspace = len(network.cell_starts) - 1, tables.workspace
    for table in range(plan.unit):
        factor, cells = pruned.factors[table], cells_of(plan, workspace, table)
        source, start = network.cells, network.cell_starts[min(factor, given)]
        if factor >= given:
            source, start = question.likelihoods, network.slot_starts[factor - given]
        places = cells.view(np.int64)
        _locate_cells(network, pruned.allowed, ranks, scope_of(network, factor), axes_of(plan, table), places)
        for cell in range(len(cells)):
            cells[cell] = source[at(start + places[cell])]
    workspace[plan.cell_starts[plan.unit]] = 1.0

    log_weight = pass_up(plan, loops, tables, question.task == MAP)
    if not math.isfinite(log_weight):
        return log_weight
    if question.task == MARGINALS:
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
            answer[variable] = _nth_allowed(pruned.allowed[network.slot_starts[variable] :], state)
    elif question.task == JOINT:
        kept = len(axes_of(plan, plan.tables - 1)) > 0
        table = plan.tables - 1 if kept else plan.unit
        cells, places = cells_of(plan, workspace, table), workspace[plan.cells :].view(np.int64)
        _locate_cells(network, pruned.allowed, ranks, question.targets, axes_of(plan, table), places)
        total = 0.0
        for cell in cells:
            total += cell
        for cell in range(len(cells)):
            answer[places[cell]] = cells[cell] / total
        log_weight += math.log(total)
    return log_weight


@inner
def _locate_cells(network: PackedNetwork, allowed: Flags, ranks: Ints, scope: Ints, axes: Ints, places: Ints) -> None:
    """For each cell of a table of the plan, write its place in the full table over `scope`."""
    starts, length, place = network.slot_starts, 1, 0
    for variable in scope:
        fixed = _nth_allowed(allowed[starts[variable] :], 0) if ranks[variable] == NONE else 0
        place = place * (starts[variable + 1] - starts[variable]) + fixed
    places[0] = place
    for axis in range(len(axes) - 1, -1, -1):
        stride, position = 1, len(scope) - 1
        while ranks[at(scope[at(position)])] != axes[axis]:
            stride *= starts[at(scope[at(position)] + 1)] - starts[at(scope[at(position)])]
            position -= 1
        start, end = starts[scope[position]], starts[scope[position] + 1]
        written, first = 0, 0
        for state in range(end - start):
            if allowed[at(start + state)]:
                for cell in range(length if written or state else 0):
                    places[at(written + cell)] = places[cell] + (state - first) * stride
                first = first if written else state
                written += length
        length = written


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
    """Normalise a marginal that is packed at the front, and move it out to the allowed states. False if it overflowed."""
    if not free:
        marginal[0] = 1.0
    total, packed = 0.0, 0
    for state in range(len(marginal)):
        total, packed = total + marginal[state], packed + allowed[state]
    for state in range(len(marginal) - 1, -1, -1):
        packed -= allowed[at(state)]
        marginal[at(state)] = marginal[at(packed)] / total if allowed[at(state)] else 0.0
    return 0.5 < total < 2


@inner
def _nth_allowed(allowed: Flags, skipped: int) -> int:
    state = 0
    while skipped or not allowed[at(state)]:
        skipped -= allowed[at(state)]
        state += 1
    return state
