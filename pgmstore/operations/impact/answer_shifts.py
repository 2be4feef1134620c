"""Setting the answers that one model gave against another's, for one query or for a batch of cases."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmstore.model.table import Floats
from pgmstore.model.variables import Variables
from pgmstore.operations.bulk.operation import Question, answer_columns, targets_of
from pgmstore.operations.impact.movement import Movement
from pgmstore.operations.marginals import Marginals

if TYPE_CHECKING:
    import pyarrow as pa


class Answers(NamedTuple):
    """`values` has a row for each state in `scope`, and a column per case. A blank name stands for none."""

    scope: Variables
    values: Floats
    choices: Mapping[str, NDArray[Any]] | None = None
    """What was chosen in each case. None if that is each variable's most likely state."""


def _number(name: str, value: Any, choices: Mapping[str, Any]) -> Answers:
    chosen = {variable: np.atleast_1d(np.asarray(states, object)) for variable, states in choices.items()}
    return Answers(Variables({"": (name,)}), np.atleast_2d(value), chosen)


def _marginals(result: Mapping[str, Mapping[str, float]]) -> Answers:
    values = [value for marginal in result.values() for value in marginal.values()]
    return Answers(Variables({name: tuple(states) for name, states in result.items()}), np.c_[values])


def _joint(result: Any) -> Answers:
    states = tuple(map(", ".join, product(*result.scope.values())))
    return Answers(Variables({", ".join(result.scope): states}), np.c_[result.cells])


def _advice(result: Mapping[str, float]) -> Answers:
    best = {"advice": np.array([next(iter(result), "")], object)}
    return Answers(Variables(dict.fromkeys(result, ("bits",))), np.c_[list(result.values())], best)


ANSWERS_OF: Final[dict[str, Callable[[Any], Answers]]] = {
    "marginals": _marginals,
    "joint": _joint,
    "map": lambda result: _number("probability", result.probability, result.assignment),
    "probability": lambda result: _number("probability", result.probability, {}),
    "partition": lambda result: _number("log_value", result.log_value, {}),
    "value_of_information": _advice,
}
"""For each kind of query, the answer in its result."""


def bulk_answers(question: Question, variables: Variables, batch: "pa.RecordBatch") -> Answers:
    """The answers in a batch of a bulk query's output. Those of a row with an error are NaN."""
    names = list(answer_columns(question, variables))
    columns = [column.to_numpy(zero_copy_only=False) for column in batch.columns[-1 - len(names) : -1]]
    targets = targets_of(question, variables)
    if isinstance(question, Marginals):
        return Answers(variables.select(targets), np.array(columns))
    return _number("probability", columns[names.index("probability")], dict(zip(targets, columns, strict=False)))


def shifts(old: Answers, new: Answers) -> dict[str, list[Any]]:
    """For each case, the number that moved most and the choices that changed, as columns."""
    scope, before, after, moves = movement = Movement.between(old, new)
    cases, slots = np.arange(before.shape[1]), movement.largest()

    changes: list[tuple[str, NDArray[np.intp], Any, Any]] = []  # a variable, the cases, and its states in them
    if old.choices is None or new.choices is None:
        was, now = movement.most_likely()
        for place in np.flatnonzero((was != now).any(axis=1)):
            flipped = np.flatnonzero(was[place] != now[place])
            states = ([scope.pairs[slot][1] for slot in side[place, flipped].tolist()] for side in (was, now))
            changes.append((scope.pairs[was[place, 0]][0], flipped, next(states), next(states)))
    else:
        for name in filter(new.choices.__contains__, old.choices):
            flipped = np.flatnonzero(old.choices[name] != new.choices[name])
            changes.append((name, flipped, old.choices[name][flipped], new.choices[name][flipped]))

    texts: list[list[str | None]] = [[None] * len(cases), [None] * len(cases)]
    for name, flipped, *sides in changes:
        for text, states_there in zip(texts, sides, strict=True):
            for case, state in zip(flipped.tolist(), states_there, strict=True):
                text[case] = f"{text[case]}, {name}={state}" if text[case] else f"{name}={state}"
    places = [scope.pairs[slot] for slot in slots.tolist()]
    return {
        "variable": [variable or None for variable, _ in places],
        "state": [state for _, state in places],
        "old": before[slots, cases].tolist(),
        "new": after[slots, cases].tolist(),
        "shift": moves[slots, cases].tolist(),
        "flipped": [text is not None for text in texts[0]],
        "was": texts[0],
        "now": texts[1],
    }
