"""One question, asked of many rows of evidence."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Final

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.compiled import CompiledEngine
from pgmstore.inference.engine import Task
from pgmstore.inference.kernels.answering import LOG_WEIGHT, SECONDS
from pgmstore.inference.kernels.network import Question
from pgmstore.inference.kernels.spans import Flags, Floats, Ints
from pgmstore.inference.recorder import Recorder
from pgmstore.inference.search import search_order
from pgmstore.inference.solving import (
    NO_INTS,
    QUICK_SECONDS,
    answer,
    make_question,
    numbered,
    price_rows,
    prune_for_any_row,
    scratch,
)
from pgmstore.inference.tape import SECONDS_PER_TERM_IN_LANES, Tape
from pgmstore.model.bayesian import BayesianNetwork
from pgmstore.model.evidence import Evidence
from pgmstore.model.network import Network

Positions = NDArray[np.int32]

FEWEST_TAPED_ROWS: Final = 32
MANY_ROWS: Final = 1000
"""There are just two levels of effort in recording, below this and from it up, so that chunks share tapes."""
PLANNED_BATCH: Final = 64
PRICED_ROWS: Final = 6
SEARCHED_ROW_SECONDS: Final = 5e-4


class RowEngine:
    """`states` has a row per case and a column per name in `columns`: a state's position, or -1 if unobserved.

    Each distinct row is answered once: by a tape, with rows in SIMD lanes, where that is quicker, and otherwise by
    a plan of its own. A log weight of -inf marks an impossible row, whose other values mean nothing.
    """

    def __init__(self, model: Network, columns: Sequence[str], budget: Budget) -> None:
        self.engine, self.budget = model.derived(CompiledEngine), budget
        self.variables, self.columns = model.variables, numbered(model.variables, columns)
        self.nothing = Evidence(model.variables)

    def marginals(self, states: Positions, targets: Sequence[str]) -> tuple[Floats, Floats]:
        """A row of probabilities for each state of each target, and the log weights."""
        answers = self._answer(Task.MARGINALS, tuple(targets), states)
        return answers[:-1], answers[-1]

    def most_probable(self, states: Positions, targets: Sequence[str]) -> tuple[Positions, Floats, Floats]:
        """A row of state positions for each target, the log probability of each assignment, and the log weights."""
        if len(targets) == 1:
            probabilities, log_weights = self.marginals(states, targets)
            with np.errstate(divide="ignore"):
                return (
                    probabilities.argmax(axis=0)[None].astype(np.int32),
                    np.log(probabilities.max(axis=0)),
                    log_weights,
                )
        best, log_weights = (self._answer(Task.MAP, tuple(targets), states), self._answer(Task.WEIGHT, (), states)[0])
        with np.errstate(invalid="ignore"):
            return best[:-1].astype(np.int32), np.minimum(best[-1] - log_weights, 0), log_weights

    def log_probability(self, states: Positions) -> Floats:
        """The log probability of each row."""
        log_total = self.engine.compute_log_weight(self.nothing, self.budget)
        return self._answer(Task.WEIGHT, (), states)[0] - (log_total if log_total > -math.inf else 0.0)  # type: ignore[no-any-return]

    def estimate(self, rows: int, targets: Sequence[str], blanks: bool = False) -> Estimate:
        """The cost of marginals for distinct rows, with or without blanks. It depends on no earlier call."""
        wanted, optional = tuple(targets), np.full(len(self.columns), blanks)
        planned = self._planned_cost(Task.MARGINALS, wanted, optional)
        tape = self._tape(Task.MARGINALS, wanted, optional, MANY_ROWS)
        cells = len(self.columns) + sum(self.variables.select(wanted).sizes) + 1
        seconds = 3e-9 * cells + (tape.terms * SECONDS_PER_TERM_IN_LANES if tape else planned.seconds)
        return Estimate(planned.memory + 24 * rows * cells, rows * seconds)

    def _answer(self, task: Task, targets: tuple[str, ...], states: Positions) -> Floats:
        """A column for each row: the values for the targets, then the log weight."""
        distinct, copies = _distinct_rows(states, max(self.variables.sizes))
        blank = distinct < 0
        slots = distinct + self.engine.network.slot_starts[self.columns]
        slots[blank] = -1
        gappy, optional = np.asarray(blank.any(axis=1)), np.asarray(blank.any(axis=0))
        if gappy.all() or not gappy.any():
            answers = self._answer_alike(task, targets, slots, optional)
        else:
            parts = [
                self._answer_alike(task, targets, slots[rows], optional & gappy[rows][0]) for rows in (~gappy, gappy)
            ]
            answers = np.concatenate(parts, axis=1)
            places = np.argsort(np.argsort(gappy, kind="stable"))
            copies = places if copies is None else places[copies]
        return answers if copies is None else answers.take(copies, axis=1)

    def _answer_alike(self, task: Task, targets: tuple[str, ...], slots: Ints, optional: Flags) -> Floats:
        tape = self._tape(task, targets, optional, len(slots))
        if tape is None:
            return self._answer_by_plans(task, targets, slots, optional)
        answers = tape.run_many(slots, self.budget)
        if task is Task.MAP:
            sizes = self.variables.select(targets).sizes
            chosen = [states.argmax(axis=0) for states in np.split(answers[:-1], np.cumsum(sizes)[:-1])]
            answers = np.array([*chosen, answers[-1]])
        if len(left := np.flatnonzero(np.isnan(answers[-1]))):
            answers[:, left] = self._answer_by_plans(task, targets, slots[left], optional)
        return answers

    def _answer_by_plans(self, task: Task, targets: tuple[str, ...], slots: Ints, optional: Flags) -> Floats:
        known, question = self.variables, make_question(task, targets, self.nothing)
        wanted = [known.slots[name, state] for name in targets for state in known[name]]
        picked = np.array([*(question.targets if task is Task.MAP else wanted), LOG_WEIGHT], np.int64)
        means = scratch.means._replace(
            seconds=min(QUICK_SECONDS, self.budget.seconds),
            workspace=scratch.means.workspace[: self.budget.memory // 8],
            order=self._shared_order(task, question, slots, optional),
        )
        answers = np.empty((len(picked), len(slots)))
        for start in range(0, len(slots), PLANNED_BATCH):
            self.budget.check()
            batch = slice(start, start + PLANNED_BATCH)
            answers[:, batch] = answer(self.engine.network, question, means, slots[batch])[:, picked].T
        for row in np.flatnonzero(~(answers[-1] < math.inf)):  # too dear for the greedy plan, or underflowing
            evidence = self.nothing.with_slots(slot for slot in slots[row].tolist() if slot >= 0)
            answers[-1, row], values = self.engine.solve(task, targets, evidence, self.budget)
            answers[:-1, row] = values[picked[:-1]] if answers[-1, row] > -math.inf else 0
        return answers

    def _shared_order(self, task: Task, question: Question, slots: Ints, optional: Flags) -> Ints:
        """One order for all the rows, if a search finds one that beats their own greedy orders."""
        network, sample = self.engine.network, slots[:PRICED_ROWS]
        greedy = price_rows(network, question, sample)[:, SECONDS].mean() if len(slots) > PRICED_ROWS else 0.0
        if greedy < SEARCHED_ROW_SECONDS:
            return NO_INTS
        pruned = prune_for_any_row(network, task, question.targets, self.columns, optional)
        order = pruned.free[search_order(pruned.graph, 3e-9 * len(slots), self.budget, greedy * len(slots) / 10)]
        return order if price_rows(network, question, sample, order)[:, SECONDS].mean() < greedy else NO_INTS

    def _tape(self, task: Task, targets: tuple[str, ...], optional: Flags, rows: int) -> Tape | None:
        """A tape that beats planning each row, if recording one is quick beside that."""
        tapes = self.engine.habits.tapes
        pattern = (task, targets, self.columns.tobytes(), optional.tobytes(), self.budget.memory)
        if task is not Task.MAP and (tape := tapes.get((pattern, True))):  # a tie must not turn on what ran before
            return tape
        if rows < FEWEST_TAPED_ROWS:
            return None
        with suppress(KeyError):
            return tapes[pattern, rows >= MANY_ROWS]
        key, effort = (pattern, rows >= MANY_ROWS), 20 * MANY_ROWS if rows >= MANY_ROWS else MANY_ROWS
        planned = self._planned_cost(task, targets, optional).seconds
        starts = accumulate(self.variables.select(targets).sizes, initial=0)
        places = {self.variables.positions[name]: start for name, start in zip(targets, starts, strict=False)}
        most_terms = int(planned / SECONDS_PER_TERM_IN_LANES / (3 if targets else 1))
        recorder = Recorder(self.engine.network, task, places, self.columns, optional)
        tape = recorder.record(min(effort * planned / 8, 1.0), most_terms, self.budget)
        self.engine.habits.keep(key, tape)
        return tape

    def _planned_cost(self, task: Task, targets: tuple[str, ...], optional: Flags) -> Estimate:
        """What a typical row costs with a plan of its own. In it, every fourth optional column is blank."""
        observed = self.columns[~optional | (np.cumsum(optional) % 4 != 1)]
        slots = self.engine.network.slot_starts[observed] + self.engine.model.derived(_typical_states)[observed]
        return self.engine.estimate_solving(task, targets, self.nothing.with_slots(slots.tolist()), self.budget)


def _typical_states(model: Network) -> Ints:
    """A state for each variable, for pricing rows unseen. In a Bayesian network they are possible together."""
    known, states = model.variables, dict.fromkeys(model.variables, 0)
    for name in model.topological_order if isinstance(model, BayesianNetwork) else ():
        cpd, column = model.factors[known.positions[name]], 0
        for parent in list(cpd.scope)[1:]:
            column = column * len(known[parent]) + states[parent]
        states[name] = int(cpd.cells.reshape(len(known[name]), -1)[:, column].argmax())
    return np.array(list(states.values()), np.int64)


def _distinct_rows(states: Positions, most_states: int) -> tuple[NDArray[np.signedinteger], Ints | None]:
    """The distinct rows and, unless that is all of them, which of those each row is."""
    rows = np.ascontiguousarray(states, np.min_scalar_type(-most_states))
    if rows.size == 0:
        return rows[:1], np.zeros(len(rows), np.int64)
    keys = pa.Array.from_buffers(pa.binary(rows[0].nbytes), len(rows), [None, pa.py_buffer(rows)]).dictionary_encode()
    if len(keys.dictionary) == len(rows):
        return rows, None
    distinct = np.frombuffer(keys.dictionary.buffers()[1], rows.dtype, len(keys.dictionary) * rows.shape[1])
    return distinct.reshape(-1, rows.shape[1]), keys.indices.to_numpy()
