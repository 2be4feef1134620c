"""The passes over a plan: up to the total weight, then down to the marginals or to the best assignment."""

import math
from typing import NamedTuple

import numpy as np

from pgmstore.inference.kernels.compilation import inner, inner_sum
from pgmstore.inference.kernels.contraction import (
    DRIVER,
    OTHER,
    OUTPUT,
    SIZE,
    Loops,
    add_axis,
    advance,
    backward,
    forward,
    lay_out,
)
from pgmstore.inference.kernels.planning import Plan, axes_of, cells_of, inputs_of, product_size, size_of
from pgmstore.inference.kernels.spans import Floats, Ints, recast
from pgmstore.inference.kernels.tiling import is_worth_tiling, multiply_tiles

TINY = 2.0**-1000
"""A product below this may have lost digits."""
DRIFT = 2.0**32
"""How far from 1 a table's largest cell may get before the table is rescaled."""
TOLERANCE = 2.0**-50
HUGE = int(np.float64(1e308).view(np.int64))

HIGHEST, LOWEST, FILLED, SCALE, DOUBT = range(5)


class Tables(NamedTuple):
    """The numbers of a plan that is being run."""

    workspace: Floats
    """The plan's cells, then its spare ones."""
    facts: Floats
    """A row for each table: its HIGHEST cell and its LOWEST above zero, how many cells are FILLED, the power of two
    that it was multiplied by (SCALE), and a bound on what underflow can have taken from any cell (DOUBT)."""
    wanted: Ints
    """For each table, whether the pass down must reach it."""


@inner
def pass_up(plan: Plan, loops: Loops, tables: Tables, maximise_last: bool) -> float:
    """Run the steps. Returns the log of the total weight, or NaN if underflow may have changed it."""
    facts, log_weight = tables.facts, 0.0
    for table in range(plan.tables):
        cells, doubt = cells_of(plan, tables.workspace, table), 0.0
        if table > plan.unit:
            driver, other = _choose_driver(plan, facts, table)
            first, second = cells_of(plan, tables.workspace, driver), cells_of(plan, tables.workspace, other)
            maximise = maximise_last and plan.phases[table] == 1
            cells[:] = 0.0
            if not maximise and is_worth_tiling(plan, table, facts[driver, FILLED] / len(first)):
                multiply_tiles(plan, loops, (driver, other, table), first, second, cells)
            else:
                forward(loops, lay_out(plan, loops, driver, other, table), first, second, cells, maximise)
            doubt = _doubt_of_product(facts[driver], facts[other])
            if doubt:
                doubt *= product_size(plan, driver, other) / len(cells)
        log_weight -= _survey(cells, facts[table], doubt)

        highest, doubt = facts[table, HIGHEST], facts[table, DOUBT]
        if not doubt * len(cells) <= TOLERANCE * highest or loops.stop[0]:
            return math.nan
        if highest == 0:
            return -math.inf
        if len(cells) == 1:
            log_weight += math.log(highest)
    return log_weight


@inner
def _doubt_of_product(first: Floats, second: Floats) -> float:
    """From the facts of two tables, a bound on the error in the product of a cell of each."""
    if first[DOUBT] + second[DOUBT] == 0 and first[LOWEST] * second[LOWEST] >= TINY:
        return 0.0
    return float(first[DOUBT] * (second[HIGHEST] + second[DOUBT]) + second[DOUBT] * first[HIGHEST] + TINY)


@inner
def _choose_driver(plan: Plan, facts: Floats, table: int) -> tuple[int, int]:
    """Put first the input that costs less to visit cell by cell, counting the work that its zeros save."""
    first, second = inputs_of(plan, table)
    if size_of(plan, second) > 16:
        product = product_size(plan, first, second)
        first_cost = size_of(plan, first) + facts[first, FILLED] * (4 + product / size_of(plan, first))
        second_cost = size_of(plan, second) + facts[second, FILLED] * (4 + product / size_of(plan, second))
        if second_cost < first_cost:
            plan.inputs[2 * table], plan.inputs[2 * table + 1] = second, first
    return inputs_of(plan, table)


@inner
def _survey(cells: Floats, facts: Floats, doubt: float) -> float:
    """Record a table's facts, rescaling it if it has drifted. Returns the log of the scale."""
    highest, lowest, filled = _extremes(cells)
    scale = 1.0
    if highest > 0 and not 1 / DRIFT < highest < DRIFT:
        scale = math.ldexp(1.0, min(-math.frexp(highest)[1], 1020))
        for place in range(len(cells)):
            cells[place] *= scale
        doubt = doubt * scale + TINY * (lowest * scale < TINY)
    facts[HIGHEST], facts[LOWEST], facts[FILLED] = highest * scale, lowest * scale, filled
    facts[SCALE], facts[DOUBT] = scale, doubt
    return 0.0 if scale == 1 else math.log(scale)


@inner
def _extremes(cells: Floats) -> tuple[float, float, int]:
    """The highest cell, the lowest above zero, and how many are. Compared as integers, they are compared in vectors."""
    highest, lowest, filled = 0, HUGE, 0
    for bits in recast(cells, np.int64, (len(cells),)):
        highest, lowest, filled = max(highest, bits), min(lowest, bits if bits > 0 else HUGE), filled + (bits > 0)
    return np.int64(highest).view(np.float64), np.int64(lowest).view(np.float64), filled


@inner
def pass_down(plan: Plan, loops: Loops, tables: Tables, holders: Ints, starts: Ints, marginals: Floats) -> None:
    """Add to `marginals[starts[rank]:]` the posterior of each variable, from the table in `holders[rank]`.

    A cell's posterior is its value times the derivative of the total by it, over the total. On the way down,
    each table is overwritten with those derivatives, its slope.
    """
    workspace, wanted = tables.workspace, tables.wanted
    for table in range(plan.unit + 1, plan.tables):
        driver, other = inputs_of(plan, table)
        wanted[table] |= wanted[driver] | wanted[other]
    for table in range(plan.tables - 1, plan.unit, -1):
        if not wanted[table]:
            continue
        slope = cells_of(plan, workspace, table)
        if len(slope) == 1:
            slope[0] = tables.facts[table, SCALE] / slope[0]
        driver, other = inputs_of(plan, table)
        slopes = workspace[plan.cells : plan.cells + size_of(plan, driver) + size_of(plan, other)]
        slopes[:] = 0.0
        driver_slope, other_slope = slopes[: size_of(plan, driver)], slopes[size_of(plan, driver) :]
        driver_cells, other_cells = cells_of(plan, workspace, driver), cells_of(plan, workspace, other)
        if is_worth_tiling(plan, table, tables.facts[driver, FILLED] / len(driver_cells)):
            if wanted[driver]:
                multiply_tiles(plan, loops, (table, other, driver), slope, other_cells, driver_slope)
            if wanted[other]:
                multiply_tiles(plan, loops, (table, driver, other), slope, driver_cells, other_slope)
        else:
            shape = lay_out(plan, loops, driver, other, table)
            backward(loops, shape, driver_cells, other_cells, slope, driver_slope, other_slope)
        for below, cells, slope in ((driver, driver_cells, driver_slope), (other, other_cells, other_slope)):
            if not wanted[below]:
                continue
            before = 1
            for rank in axes_of(plan, below):
                if holders[rank] == below:
                    _add_marginal(cells, slope, before, marginals[starts[rank] : starts[rank] + plan.sizes[rank]])
                before *= plan.sizes[rank]
            scale = tables.facts[below, SCALE]
            for place in range(len(cells) if below > plan.unit else 0):
                cells[place] = slope[place] * scale if cells[place] > 0 else 0.0


@inner_sum
def _add_marginal(cells: Floats, slope: Floats, before: int, marginal: Floats) -> None:
    after = len(cells) // (before * len(marginal))
    place = 0
    for _ in range(before):
        for state in range(len(marginal)):
            total = 0.0
            for cell in range(place, place + after):
                total += cells[cell] * slope[cell]
            place += after
            marginal[state] += total


@inner
def trace_back(plan: Plan, loops: Loops, workspace: Floats, states: Ints) -> None:
    """After a maximising pass up, choose for each variable of phase 1 its state, by rank. The first best wins."""
    states[:] = -1
    for table in range(plan.tables - 1, plan.unit, -1):
        if plan.phases[table] != 1:
            return
        first, second = inputs_of(plan, table)
        axes, first_place = _open_axes(plan, loops.outer, states, first, DRIVER, 0)
        axes, second_place = _open_axes(plan, loops.outer, states, second, OTHER, axes)
        first_cells, second_cells = cells_of(plan, workspace, first), cells_of(plan, workspace, second)
        choices, best, highest = 1, 0, -1.0
        for axis in range(axes):
            choices *= loops.outer[axis, SIZE]
        for choice in range(choices):
            product = first_cells[first_place] * second_cells[second_place]
            if product > highest:
                best, highest = choice, product
            first_place, second_place, _ = advance(loops.outer, axes, first_place, second_place, 0)
        for axis in range(axes):
            best, states[loops.outer[axis, OUTPUT]] = divmod(best, loops.outer[axis, SIZE])


@inner
def _open_axes(plan: Plan, outer: Ints, states: Ints, table: int, column: int, axes: int) -> tuple[int, int]:
    """Put a table's unassigned variables on the odometer. Returns its length, and the offset of the assigned ones.

    An axis has its variable's rank in place of an output stride, and the variable's state is minus 2 less the axis.
    """
    offset, stride = 0, 1
    scope = axes_of(plan, table)
    for axis in range(len(scope) - 1, -1, -1):
        rank = scope[axis]
        if states[rank] == -1:
            add_axis(outer[axes], plan.sizes[rank], 0, 0, rank)
            states[rank] = -2 - axes
            axes += 1
        if states[rank] < 0:
            outer[-2 - states[rank], column] = stride
        else:
            offset += states[rank] * stride
        stride *= plan.sizes[rank]
    return axes, offset
