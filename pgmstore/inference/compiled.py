"""The default engine. It plans every query afresh in compiled code, and chooses how to run it by its price."""

import math
from collections.abc import Hashable
from typing import Final

import numpy as np

from pgmstore.inference import warm_up
from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.elimination import VariableElimination
from pgmstore.inference.engine import Task
from pgmstore.inference.exact import ExactEngine, Solution, join_groups
from pgmstore.inference.kernels.answering import CELLS, LOG_WEIGHT, SECONDS, Means, answer_rows
from pgmstore.inference.kernels.compilation import Floats, Ints
from pgmstore.inference.packing import pack
from pgmstore.inference.pieces import run_pieces
from pgmstore.inference.recorder import Recorder
from pgmstore.inference.solving import (
    QUICK_CELLS,
    QUICK_SECONDS,
    answer,
    answer_width,
    make_question,
    numbered,
    scratch,
)
from pgmstore.inference.strategy import Planner, Strategy
from pgmstore.inference.tape import SECONDS_PER_TERM, Tape
from pgmstore.model.evidence import Evidence
from pgmstore.model.network import Network

SECONDS_PER_CALL: Final = 1e-5
TAPE_TRIALS: Final = frozenset({12, 200, 3000})
"""After how many queries on the same variables a tape is tried. Each trial may take longer than the last."""
MAX_REMEMBERED: Final = 64
MAX_TAPE_BYTES: Final = 2**26

# A tape adds in another order, which could break a tie between assignments otherwise than the plan does.
_TAPED: Final = frozenset({Task.WEIGHT, Task.MARGINALS})


class CompiledEngine(ExactEngine):
    """Exact inference in Numba kernels."""

    def __init__(self, model: Network) -> None:
        super().__init__(model)
        warm_up()
        self.network = pack(model, self.factors)
        self.tapes: dict[Hashable, Tape | None] = {}
        self._asked: dict[Hashable, int] = {}
        self._strategies: dict[Hashable, tuple[list[Strategy], Estimate]] = {}

    def solve(
        self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget
    ) -> tuple[float, Floats]:
        pattern = (task, targets, evidence.names) if task in _TAPED and not evidence.soft else None
        means = scratch.means
        if budget.memory < 8 * QUICK_CELLS or budget.seconds < QUICK_SECONDS:
            return self._solve_slowly(task, targets, evidence, budget)
        if tape := self.tapes.get(pattern):
            log_weight, values = tape.run_one(evidence.slots)
            if log_weight == log_weight:
                return log_weight, values

        question = make_question(task, targets, evidence)
        answers = np.zeros((1, answer_width(self.network, question) + 3))
        log_weight = answer_rows(self.network, question, means, np.array([evidence.slots], np.int64), answers)
        if log_weight == math.inf:
            return self._solve_slowly(task, targets, evidence, budget)
        if log_weight != log_weight:
            return self.solve_in_logs(task, targets, evidence, budget)
        if pattern and not tape:
            times = self._asked[pattern] = self._asked.get(pattern, 0) + 1
            if times in TAPE_TRIALS:
                self._try_tape(task, targets, evidence, answers[0, SECONDS], times, budget)
            elif len(self._asked) > MAX_REMEMBERED:
                self._asked.clear()
        return log_weight, answers[0, :LOG_WEIGHT]

    def estimate_solving(
        self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget
    ) -> Estimate:
        return (
            self.quick_estimate(task, targets, evidence, budget)
            or self.strategies(task, targets, evidence, budget)[1]
        )

    def quick_estimate(
        self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget
    ) -> Estimate | None:
        """The cost of the greedy plan, if that is what `solve` would run."""
        question, observed = make_question(task, targets, evidence), np.array([evidence.slots], np.int64)
        priced = answer(self.network, question, Means(-1.0, *scratch.means[1:]), observed)[0]
        estimate = Estimate(8 * int(priced[CELLS]) + priced.nbytes, SECONDS_PER_CALL + float(priced[SECONDS]))
        is_quick = priced[SECONDS] <= QUICK_SECONDS and priced[CELLS] <= QUICK_CELLS
        return estimate if is_quick and estimate.memory <= budget.memory else None

    def strategies(
        self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget
    ) -> tuple[list[Strategy], Estimate]:
        """How to solve a dear problem, and the cost. They are kept, as a job is priced and split before it is run."""
        key = (task, targets, evidence.findings(), budget.memory, budget.seconds)
        if (known := self._strategies.get(key)) is None:
            observed = np.array(sorted(evidence.slots), np.int64)
            planner = Planner(self.network, make_question(task, targets, evidence), observed, budget)
            strategies = planner.strategies()
            if len(self._strategies) >= 4:
                self._strategies.clear()
            known = self._strategies[key] = strategies, planner.estimate(strategies)
        return known

    def solve_pieces(
        self, task: Task, evidence: Evidence, strategy: Strategy, pieces: range, budget: Budget
    ) -> Solution:
        """The solution from some of a strategy's pieces."""
        names = list(self.model.variables)
        targets = tuple(names[variable] for variable in strategy.targets)

        def in_logs(slots: Ints) -> Solution:
            share = budget.with_memory(budget.memory // strategy.threads)
            return self.solve_in_logs(task, targets, evidence.with_slots(slots.tolist()), share)

        question = make_question(task, targets, evidence)
        return run_pieces(
            self.network, question, np.array(evidence.slots, np.int64), strategy, pieces, budget, in_logs
        )

    def solve_in_logs(
        self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget
    ) -> Solution:
        """For when the cells of one table differ by more than a double can span."""
        return self.model.derived(VariableElimination).solve(task, targets, evidence, budget)

    def keep_tape(self, key: Hashable, tape: Tape | None) -> None:
        """Keep it, or the fact that there is none, for later queries, within a bound on all that are kept."""
        if (
            len(self.tapes) >= MAX_REMEMBERED
            or self.tape_bytes() + (tape.bytes if tape else 0) > MAX_TAPE_BYTES
        ):
            self.tapes.clear()
        self.tapes[key] = tape

    def tape_bytes(self) -> int:
        """The memory of the tapes that are kept."""
        return sum(tape.bytes for tape in list(self.tapes.values()) if tape)

    def _solve_slowly(
        self, task: Task, targets: tuple[str, ...], evidence: Evidence, budget: Budget
    ) -> Solution:
        strategies, estimate = self.strategies(task, targets, evidence, budget)
        budget.admit(estimate)
        return join_groups(
            self.solve_pieces(task, evidence, each, range(each.pieces), budget) for each in strategies
        )

    def _try_tape(
        self,
        task: Task,
        targets: tuple[str, ...],
        evidence: Evidence,
        planned: float,
        times: int,
        budget: Budget,
    ) -> None:
        """Record a tape, if that is quick beside the queries so far and it would be quicker than planning."""
        known = self.model.variables
        asked = (targets or known) if task is Task.MARGINALS else ()
        places = {known.positions[name]: known.first_slots[name] for name in asked}
        columns = numbered(known, evidence.names)
        recorder = Recorder(self.network, task, places, columns, np.zeros(len(columns), np.bool_))
        tape = recorder.record(
            4 * times * planned, int(planned / SECONDS_PER_TERM / (3 if places else 1)), budget
        )
        if tape:
            self.keep_tape((task, targets, evidence.names), tape)
