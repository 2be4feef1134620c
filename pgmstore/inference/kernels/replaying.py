"""Running a tape: a flat list of multiply-adds, for one row or for `LANES` rows at a time.

Nothing is rescaled here. No cell of a tape exceeds 2^400, nor does the derivative of the total by any cell, so
underflow cannot matter to a total that is not itself tiny. A row whose total is tiny is left to the plan.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmstore.inference.kernels.arena import SUPPLIED, clear, new_floats, new_ints
from pgmstore.inference.kernels.compilation import inner, kernel
from pgmstore.inference.kernels.lanes import equal, lanes_of, larger, load, store
from pgmstore.inference.kernels.recording import Terms
from pgmstore.inference.kernels.spans import Floats, Ints, recast

SMALLEST_TOTAL = 2.0**-480


class Program(NamedTuple):
    """A tape's instructions. Its registers are the constants, then those loaded for each row, then the computed."""

    maximises: bool
    constants: int
    computed_from: int
    cells: Floats
    log_scale: float
    """What scaling `cells` took from the log weight."""
    loads: Ints
    """A row for each table that is loaded: the end of its registers, and the end of its `strides`."""
    strides: Ints
    """A row for each observed variable of each loaded table: its column, and its stride in `cells`."""
    sources: Ints
    """For each loaded register, its place in `cells` less the strides times the observed slots. A table whose
    one stride is zero holds the evidence on a column that may be blank, and then this is the register's slot."""
    sums: Terms
    maxima: Terms
    down: Terms
    """The terms that the pass down must visit."""
    roots: Ints
    """The registers whose product is the total weight."""
    readings: NDArray[np.uint32]
    """A row for each cell that adds to an output: the output's register, which is a computed one, and the cell's."""
    outputs: Ints
    """A row for each target that is free: its first register, its place in the answer, and its states."""
    certain: Ints
    """A row for each target that is not free: its column or -1, and what to add to that slot to get its place."""


@kernel
def replay(
    program: Program,
    registers: Floats,
    slopes: Floats,
    observed: Ints,
    answers: Floats,
    start: int,
    arena: Ints = SUPPLIED,
) -> float:
    """For each row of observed slots, fill a column of `answers`, from `start` on. Its last row gets the log weight.

    The outputs are posteriors or, if the tape maximises, 1 at the best assignment's states. `registers` must hold
    the constants. The log weight is NaN if the row is left to the plan. Returns the last row's.
    """
    lanes, rows = lanes_of(registers), len(observed)
    flat = recast(registers, np.float64, (len(registers) * lanes,))
    flat_slopes = recast(slopes, np.float64, (len(flat),))
    clear(arena)
    offsets, totals = new_ints(arena, lanes), new_floats(arena, lanes)
    for first in range(0, rows, lanes):
        block = observed[first : first + lanes]
        _load(program, block, offsets, flat)
        flat[program.computed_from * lanes :] = 0.0
        run_terms(program.sums, program.maxima, registers)
        _weigh(program, flat, lanes, answers[len(answers) - 1][start + first : start + first + len(block)])
        if len(program.outputs):
            flat_slopes[:] = 0.0
            for root in program.roots:
                flat_slopes[root * lanes : (root + 1) * lanes] = 1.0
            _pass_down(program, registers, slopes)
        _write(program, flat, totals, block, answers, start + first)
    return answers[len(answers) - 1, start + rows - 1]  # type: ignore[no-any-return]


@inner
def _load(program: Program, block: Ints, offsets: Ints, flat: Floats) -> None:
    register, stride, lanes = program.constants, 0, len(offsets)
    for table in range(len(program.loads)):
        register_end, stride_end = program.loads[table, 0], program.loads[table, 1]
        indicator = program.strides[stride, 1] == 0
        offsets[:] = 0
        for axis in range(stride, stride_end):
            column, step = program.strides[axis, 0], max(program.strides[axis, 1], 1)
            for lane in range(lanes):
                offsets[lane] += step * block[min(lane, len(block) - 1), column]
        for loaded in range(register, register_end):
            source = program.sources[loaded - program.constants]
            for lane in range(lanes):
                offset = offsets[lane]
                flat[loaded * lanes + lane] = (
                    (offset < 0) | (offset == source) if indicator else program.cells[source + offset]
                )
        register, stride = register_end, stride_end


@kernel
def run_terms(sums: Terms, maxima: Terms, registers: Floats) -> None:
    """Add, and then maximise, each product into its register."""
    for term in range(len(sums)):
        product = load(registers, sums[term, 1]) * load(registers, sums[term, 2])
        store(registers, sums[term, 0], load(registers, sums[term, 0]) + product)
    for term in range(len(maxima)):
        product = load(registers, maxima[term, 1]) * load(registers, maxima[term, 2])
        store(registers, maxima[term, 0], larger(load(registers, maxima[term, 0]), product))


@inner
def _weigh(program: Program, flat: Floats, lanes: int, log_weights: Floats) -> None:
    for lane in range(len(log_weights)):
        log_weight, weight = program.log_scale, 1.0
        for root in program.roots:
            total = flat[root * lanes + lane]
            weight *= total if total > SMALLEST_TOTAL else math.nan
            if not SMALLEST_TOTAL < weight < 1 / SMALLEST_TOTAL:
                log_weight, weight = log_weight + math.log(weight), 1.0
        log_weights[lane] = log_weight + math.log(weight)


@inner
def _pass_down(program: Program, registers: Floats, slopes: Floats) -> None:
    """When summing, a slope is a derivative. When maximising, it is 1 on the cells of the best assignment."""
    terms, readings = program.down, program.readings
    for term in range(len(terms) - 1, -1, -1):
        output, first, second = terms[term, 0], terms[term, 1], terms[term, 2]
        slope = load(slopes, output)
        if program.maximises:
            to_first = to_second = slope * equal(
                load(registers, output), load(registers, first) * load(registers, second)
            )
            store(slopes, output, slope - to_first)
        else:
            to_first, to_second = slope * load(registers, second), slope * load(registers, first)
        store(slopes, first, load(slopes, first) + to_first)
        store(slopes, second, load(slopes, second) + to_second)
    for reading in range(len(readings)):
        output, cell = readings[reading, 0], readings[reading, 1]
        share = load(slopes, cell) if program.maximises else load(slopes, cell) * load(registers, cell)
        store(registers, output, load(registers, output) + share)


@inner
def _write(program: Program, flat: Floats, totals: Floats, block: Ints, answers: Floats, first: int) -> None:
    lanes = len(totals)
    for target in range(len(program.outputs)):
        register, place, states = program.outputs[target, 0], program.outputs[target, 1], program.outputs[target, 2]
        totals[:] = 0.0
        for state in range(states):
            for lane in range(len(block)):
                totals[lane] += flat[(register + state) * lanes + lane]
        for state in range(states):
            for lane in range(len(block)):
                answers[place + state, first + lane] = flat[(register + state) * lanes + lane] / totals[lane]
    for target in range(len(program.certain)):
        column, shift = program.certain[target, 0], program.certain[target, 1]
        for lane in range(len(block)):
            answers[shift + (block[lane, column] if column >= 0 else 0), first + lane] = 1.0
