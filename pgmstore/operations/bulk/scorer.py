"""Asking one question of many cases: from the states that they observe to the columns of answers."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Final, TypeAlias

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from pgmstore.errors import ImpossibleEvidenceError
from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.engines import DEFAULT_ENGINE
from pgmstore.inference.rows import RowEngine
from pgmstore.model.bayesian import BayesianNetwork
from pgmstore.model.cpd import TabularCPD
from pgmstore.model.factor import Factor
from pgmstore.model.markov import MarkovNetwork
from pgmstore.model.network import Network
from pgmstore.operations.bulk.operation import Question, answer_columns, targets_of
from pgmstore.operations.map import MAP
from pgmstore.operations.marginals import Marginals
from pgmstore.operations.probability import Probability
from pgmstore.tables.matrix import Matrix
from pgmstore.tables.states import BLANK
from pgmstore.tables.stream import power_of_two

_BATCH_BYTES: Final = 2**25
_CHUNK_BYTES: Final = 2**24
_CHUNK_SECONDS: Final = 0.4
_MOST_ROWS: Final = 2**16


Computed: TypeAlias = tuple[NDArray[np.float64], pa.Array | None]
"""A row of values for each answer column; and each case's error, unless none has one."""


class Scorer:
    """A resolved question on a model, for cases that have a column for each variable in `observed`."""

    def __init__(self, model: Network, question: Question, observed: Sequence[str], budget: Budget) -> None:
        variables = model.variables
        self._budget = budget
        self._row_bytes = 8 * len(answer_columns(question, variables)) + 4 * len(observed)
        self._most_distinct = math.prod(len(variables[name]) + 1 for name in observed)
        method = _AllAtOnce if question.engine in (None, DEFAULT_ENGINE) else _OneByOne
        self._method = method(model, question, observed, budget)

    def answer(self, states: Matrix) -> Matrix:
        """A row of values for each answer column. Where a case has an error, its values mean nothing."""
        self._budget.check()
        values, errors = self._method.compute(states.values.astype(np.int32, copy=False))
        answers = Matrix(values, states.errors)
        return answers if errors is None else answers.with_errors(errors)

    def estimate(self, rows: int) -> Estimate:
        """The cost of so many cases, a batch at a time, if as few of them repeat as can."""
        batch = min(max(rows, 1), self.batch_rows())
        cost = self._method.estimate(min(batch, self._most_distinct))
        return Estimate(cost.memory + batch * self._row_bytes, cost.seconds * max(rows, 1) / batch)

    def batch_rows(self) -> int:
        """How many cases to answer at a time in one process: enough to make Python's share negligible."""
        wanted = max(_BATCH_BYTES / self._row_bytes, 2048)
        return power_of_two(min(wanted, self._budget.memory / 8 / self._row_bytes), 1, _MOST_ROWS)

    def chunk_rows(self, blanks: bool = False) -> int:
        """How many cases to give a worker at a time: few enough that a small query need not wait long.

        Cases with `blanks` can cost many times as much as full ones.
        """
        few, many = (self._method.estimate(rows, blanks).seconds for rows in (1024, 2048))
        in_time = _CHUNK_SECONDS * 1024 / max(many - few, 1e-9)
        in_time = math.inf if self._most_distinct <= in_time else in_time
        return power_of_two(min(in_time, _CHUNK_BYTES / self._row_bytes), 1, _MOST_ROWS)

    def chunks(self, states: Matrix) -> Iterator[Matrix]:
        """The cases in chunks, each halved for as long as its blanks make it too slow."""
        rows = self.chunk_rows()
        with_blanks = (states.values == BLANK).any(axis=0)
        slow_rows = self.chunk_rows(blanks=True) if with_blanks.any() else rows

        def pieces(start: int, size: int) -> Iterator[Matrix]:
            slow = int(with_blanks[start : start + size].sum())
            if slow > slow_rows:
                yield from chain(pieces(start, size // 2), pieces(start + size // 2, size // 2))
            elif start < states.rows:
                yield states.cut(start, size)

        return chain.from_iterable(pieces(start, rows) for start in range(0, states.rows, rows))


class _AllAtOnce:
    """The bulk kernel. Evidence that all the cases share becomes further columns."""

    def __init__(self, model: Network, question: Question, observed: Sequence[str], budget: Budget) -> None:
        variables = model.variables
        self._question, self._targets = question, targets_of(question, variables)
        shared = question.observed(variables)
        model, self._signals, self._log_scale = _with_signals(model, shared.soft)
        fixed = {name: variables[name].index(state) for name, state in shared.hard.items()}
        fixed |= dict.fromkeys(self._signals, 0)
        self._fixed = np.array(list(fixed.values()), np.int32)[:, None]
        self._engine = RowEngine(model, [*observed, *fixed], budget)

    def estimate(self, rows: int, blanks: bool = False) -> Estimate:
        cost = self._engine.estimate(rows, self._targets, blanks)
        return Estimate(cost.memory, cost.seconds * (2 if isinstance(self._question, MAP) else 1))

    def compute(self, states: NDArray[np.int32]) -> Computed:
        if len(self._fixed):
            states = np.vstack([states, self._fixed.repeat(states.shape[1], axis=1)])
        if isinstance(self._question, Marginals):
            values, log_weight = self._engine.marginals(states.T, self._targets)
            return values, _impossible(log_weight)
        if isinstance(self._question, MAP):
            positions, logs, log_weight = self._engine.most_probable(states.T, [*self._targets, *self._signals])
            return np.vstack([positions[: len(self._targets)], np.exp(logs)]), _impossible(log_weight)
        logs = self._engine.log_probability(states.T) + self._log_scale
        with np.errstate(over="ignore"):
            return np.vstack([np.exp(logs), logs]), None


class _NotConvergedError(Exception):
    """A single query says so beside its numbers, and a row has only `error` to say it in."""


class _OneByOne:
    """An engine that the question names answers each distinct case as a query of its own."""

    def __init__(self, model: Network, question: Question, observed: Sequence[str], budget: Budget) -> None:
        self._model, self._question, self._observed, self._budget = model, question, observed, budget

    def estimate(self, rows: int, blanks: bool = False) -> Estimate:
        one = self._query([BLANK if blanks else 0] * len(self._observed)).estimate(self._model, self._budget)
        return Estimate(one.memory, one.seconds * rows)

    def compute(self, states: NDArray[np.int32]) -> Computed:
        distinct, places = np.unique(states.T, axis=0, return_inverse=True)
        values = np.zeros((len(answer_columns(self._question, self._model.variables)), len(distinct)))
        errors: list[str | None] = [None] * len(distinct)
        for place, case in enumerate(distinct.tolist()):
            self._budget.check()
            try:
                values[:, place] = self._values(self._query(case))
            except (ImpossibleEvidenceError, _NotConvergedError) as error:
                errors[place] = str(error)
        return values[:, places], pa.array(errors, pa.string()).take(places)

    def _query(self, case: list[int]) -> Question:
        states = self._model.variables
        found = {name: states[name][at] for name, at in zip(self._observed, case, strict=True) if at != BLANK}
        return replace(self._question, evidence={**found, **(self._question.evidence or {})})

    def _values(self, query: Question) -> list[float]:
        model, variables = self._model, self._model.variables
        if isinstance(query, Probability):
            likelihood = query.compute(model, self._budget)
            return [likelihood.probability, likelihood.log_probability]
        targets = targets_of(query, variables)
        if isinstance(query, Marginals):
            posteriors = query.compute(model, self._budget)
            if not (posteriors.approximation or {}).get("converged", True):
                raise _NotConvergedError("The approximate engine did not converge.")
            return [posteriors[name][state] for name in targets for state in variables[name]]
        explanation = query.compute(model, self._budget)
        assignment = query.observed(variables).hard | dict(explanation.assignment)
        return [*(variables[name].index(assignment[name]) for name in targets), explanation.probability]


def _impossible(log_weight: NDArray[np.float64]) -> pa.Array | None:
    if (possible := log_weight > -np.inf).all():
        return None
    cause = pa.array([str(ImpossibleEvidenceError())])
    return cause.take(pa.array(np.zeros(len(possible), np.int8), mask=possible))


def _with_signals(model: Network, soft: dict[str, tuple[float, ...]]) -> tuple[Network, list[str], float]:
    """Soft evidence as hard evidence: each likelihood becomes a new child, to be observed in its first state.

    Returns the model, the new variables, and the log of what the likelihoods were divided by to fit in a CPD.
    """
    if not soft:
        return model, [], 0.0
    cpds: list[TabularCPD] = []
    log_scale = 0.0
    for name, likelihoods in soft.items():
        scale = max(likelihoods) or 1.0
        seen = np.array(likelihoods) / scale
        signal = f"signal {len(cpds)} for {model.digest}"
        cpds.append(TabularCPD(signal, 2, np.array([seen, 1 - seen]), {name: model.variables[name]}))
        log_scale += math.log(scale)
    signals = [cpd.variable for cpd in cpds]
    if isinstance(model, BayesianNetwork):
        return BayesianNetwork([*model.tables, *cpds]), signals, log_scale
    factors = [*model.factors, *(Factor(cpd.scope, cpd.cells) for cpd in cpds)]
    return MarkovNetwork(factors, model.variables), signals, log_scale
