"""Turning an elimination order into steps that each multiply two tables, and pricing them."""

from typing import NamedTuple

import numpy as np

from pgmstore.inference.kernels.compilation import Floats, Ints, at, inner, kernel, view
from pgmstore.inference.kernels.ordering import NONE, Hypergraph

MAX_AXES = 50
"""Planning stops at a step of more than 2^50 cells, so no table has more axes than this."""
WINDOW = 6
"""How many of a bucket's tables are compared when choosing the next two."""


class Plan(NamedTuple):
    """Tables are numbered: first one for each factor, then `unit`, which holds a 1, then one for each step.

    A variable is known by its rank in the order. Scopes are sorted, and the last axis of a table is fastest.
    """

    unit: int
    tables: int
    work: float
    """The multiplications in all the steps. Infinite if planning was given up."""
    cells: int
    """The cells in all the tables, which lie end to end."""
    spare: int
    """The most cells that the two inputs of a step have, or that the last table has."""
    ranks: Ints
    """The rank of each of the hypergraph's variables."""
    sizes: Ints
    scope_starts: Ints
    scopes: Ints
    cell_starts: Ints
    inputs: Ints
    """At `2t` and `2t + 1`, the two tables whose product gives table `t`."""
    phases: Ints
    """The phase of the variables that are eliminated in making each table."""


class Buckets(NamedTuple):
    """The tables that wait to be multiplied, in a linked list for the first variable of their scopes."""

    first: Ints
    following: Ints
    uses: Ints
    """How many waiting tables each variable is in."""
    phases: Ints
    window: Ints


@kernel
def make_plan(graph: Hypergraph, order: Ints, keep_last: bool) -> Plan:
    """With `keep_last`, the variables of phase 1 are not eliminated but end up in one table, the last."""
    count, unit = len(order), len(graph.starts) - 1
    most = 2 * unit + count + 2
    ints = np.empty(5 * count + 6 * most + WINDOW, np.int64)
    per_variable, per_table = ints[: 5 * count], ints[5 * count :]
    plan = Plan(
        unit,
        0,
        0.0,
        0,
        0,
        per_variable[:count],
        per_variable[count : 2 * count],
        per_table[:most],
        np.empty(len(graph.members) + MAX_AXES * (most - unit), np.int64),
        per_table[most : 2 * most],
        per_table[2 * most : 4 * most],
        per_table[4 * most : 5 * most],
    )
    buckets = Buckets(
        per_variable[2 * count : 3 * count],
        per_table[5 * most : 6 * most],
        per_variable[3 * count : 4 * count],
        per_variable[4 * count :],
        per_table[6 * most :],
    )
    kept_from = _add_factors(plan, buckets, graph, order, keep_last)
    tables, work, spare = _add_steps(plan, buckets, kept_from)
    return Plan(unit, tables, work, plan.cell_starts[tables], max(spare, size_of(plan, tables - 1)), *plan[5:])


@inner
def _add_factors(plan: Plan, buckets: Buckets, graph: Hypergraph, order: Ints, keep_last: bool) -> int:
    """Make the tables up to the unit. Returns the rank of the first variable that is kept."""
    kept_from = len(order)
    for rank in range(len(order)):
        plan.ranks[order[rank]], plan.sizes[rank] = rank, graph.sizes[order[rank]]
        buckets.first[rank], buckets.uses[rank], buckets.phases[rank] = NONE, 0, graph.phases[order[rank]]
        kept_from -= keep_last and buckets.phases[rank] == 1
    plan.scope_starts[0] = plan.cell_starts[0] = 0
    for table in range(plan.unit):
        start, end = graph.starts[table], graph.starts[table + 1]
        for place in range(start, end):
            rank = plan.ranks[at(graph.members[at(place)])]
            buckets.uses[at(rank)] += 1
            while place > start and plan.scopes[at(place - 1)] > rank:
                plan.scopes[at(place)] = plan.scopes[at(place - 1)]
                place -= 1
            plan.scopes[at(place)] = rank
        _close(plan, buckets, table, end, kept_from)
    _close(plan, buckets, plan.unit, len(graph.members), kept_from)
    return kept_from


@inner
def _add_steps(plan: Plan, buckets: Buckets, kept_from: int) -> tuple[int, float, int]:
    """Empty each bucket in turn. Returns the number of tables, the work and the spare cells."""
    table, work, spare = plan.unit + 1, 0.0, 0
    for rank in range(len(plan.sizes)):
        while buckets.first[rank] != NONE:
            first, second = _take_pair(plan, buckets, rank)
            product = product_size(plan, first, second)
            if product > 2.0**MAX_AXES or work > 2.0**60:
                return table, np.inf, spare
            work += product
            spare = max(spare, size_of(plan, first) + size_of(plan, second))
            plan.inputs[at(2 * table)], plan.inputs[at(2 * table + 1)] = first, second
            plan.phases[at(table)] = phase = buckets.phases[rank]
            end = _merge_scopes(plan, buckets, table, phase if rank < kept_from else NONE)
            _close(plan, buckets, table, end, kept_from)
            table += 1
            if rank == kept_from and buckets.following[table - 1] == NONE:
                break
    return table, work, spare


@inner
def _take_pair(plan: Plan, buckets: Buckets, rank: int) -> tuple[int, int]:
    """Take a small table from the bucket, and the one that makes the smallest product with it, or else the unit."""
    window, count, smallest = buckets.window, 0, 0
    while count < WINDOW and buckets.first[rank] != NONE:
        window[count] = buckets.first[rank]
        buckets.first[rank] = buckets.following[at(window[count])]
        if size_of(plan, window[count]) < size_of(plan, window[smallest]):
            smallest = count
        count += 1
    first, window[smallest] = window[smallest], window[count - 1]
    if count == 1:
        return plan.unit, first
    partner, least = 0, np.inf
    for place in range(count - 1):
        product = product_size(plan, first, window[place]) if count > 2 else 0.0
        if product < least:
            partner, least = place, product
    for place in range(count - 1):
        if place != partner:
            buckets.following[at(window[place])], buckets.first[rank] = buckets.first[rank], window[place]
    return first, window[partner]


@inner
def _merge_scopes(plan: Plan, buckets: Buckets, table: int, phase: int) -> int:
    """Write the union of the inputs' scopes, less the variables of this phase that no other table has."""
    first, second = inputs_of(plan, table)
    left, left_end = plan.scope_starts[at(first)], plan.scope_starts[at(first + 1)]
    right, right_end = plan.scope_starts[at(second)], plan.scope_starts[at(second + 1)]
    end, beyond = plan.scope_starts[at(table)], len(plan.sizes)
    while left < left_end or right < right_end:
        on_left = plan.scopes[at(left)] if left < left_end else beyond
        on_right = plan.scopes[at(right)] if right < right_end else beyond
        rank = min(on_left, on_right)
        left, right = left + (on_left == rank), right + (on_right == rank)
        buckets.uses[at(rank)] -= on_left == on_right
        plan.scopes[at(end)] = rank
        end += (buckets.uses[at(rank)] > 1) | (buckets.phases[at(rank)] != phase)
    return int(end)


@inner
def _close(plan: Plan, buckets: Buckets, table: int, scope_end: int, kept_from: int) -> None:
    """Give a table whose scope is written its cells, and put it in its bucket. Kept variables share one."""
    start, size = plan.scope_starts[at(table)], 1
    for place in range(start, scope_end):
        size *= plan.sizes[at(plan.scopes[at(place)])]
    plan.scope_starts[at(table + 1)], plan.cell_starts[at(table + 1)] = (scope_end, plan.cell_starts[at(table)] + size)
    if start < scope_end:
        bucket = at(min(plan.scopes[at(start)], kept_from))
        buckets.following[at(table)], buckets.first[bucket] = buckets.first[bucket], table


@inner
def product_size(plan: Plan, first: int, second: int) -> float:
    """The cells in the product of two tables, before anything is eliminated."""
    size = float(size_of(plan, second))
    right, right_end = plan.scope_starts[at(second)], plan.scope_starts[at(second + 1)]
    for rank in axes_of(plan, first):
        while right < right_end and plan.scopes[at(right)] < rank:
            right += 1
        if right == right_end or plan.scopes[at(right)] != rank:
            size *= plan.sizes[at(rank)]
    return size


@view
def axes_of(plan: Plan, table: int) -> Ints:
    """The ranks of a table's variables."""
    return plan.scopes[at(plan.scope_starts[at(table)]) : at(plan.scope_starts[at(table + 1)])]


@inner
def size_of(plan: Plan, table: int) -> int:
    """The number of a table's cells."""
    return plan.cell_starts[at(table + 1)] - plan.cell_starts[at(table)]  # type: ignore[no-any-return]


@view
def cells_of(plan: Plan, workspace: Floats, table: int) -> Floats:
    """A table's part of the workspace."""
    return workspace[at(plan.cell_starts[at(table)]) : at(plan.cell_starts[at(table + 1)])]


@inner
def inputs_of(plan: Plan, table: int) -> tuple[int, int]:
    """The two tables whose product gives this one."""
    return plan.inputs[at(2 * table)], plan.inputs[at(2 * table + 1)]
