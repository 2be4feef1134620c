"""A Bayesian network as a file tells it, piece by piece. The readers share its checks and messages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pgmstore.errors import InvalidModelError, InvalidQueryError
from pgmstore.formats.cells import parse_cells
from pgmstore.formats.limits import Tally
from pgmstore.formats.text import Malformed
from pgmstore.model.annotations import Annotations, Note
from pgmstore.model.bayesian import BayesianNetwork
from pgmstore.model.cpd import TabularCPD
from pgmstore.model.table import Floats, describe
from pgmstore.model.variables import Variables, repeated


@dataclass(slots=True)
class Family:
    """A variable and its parents: the shape of a table that is known to be within the limits."""

    child: str
    states: tuple[str, ...]
    parents: Variables
    size: int
    owner: str
    """The table's name in a message."""

    def child_slowest(self, words: list[str]) -> Floats:
        return parse_cells(words, self.size, self.owner).reshape(len(self.states), -1)

    def child_fastest(self, words: list[str]) -> Floats:
        return parse_cells(words, self.size, self.owner).reshape(-1, len(self.states)).T

    def distribution(self, words: list[str], what: str) -> Floats:
        return parse_cells(words, len(self.states), f"{what} of {self.child!r}")

    def columns(self, labels: list[str], rows: int) -> list[int]:
        """The column that each row stands for, from all the rows' labels laid end to end."""
        columns = [0] * rows
        for axis, (parent, states) in enumerate(self.parents.items()):
            named, size = labels[axis :: len(self.parents)], len(states)
            places = dict(zip(states, range(size), strict=True))
            for state in set(named).difference(places):
                places[state] = places[_found(self.parents.find_state, parent, state)]
            columns = [column * size + places[state] for column, state in zip(columns, named, strict=True)]
        return columns

    def from_rows(self, columns: list[int], rows: Floats, default: Floats | None) -> Floats:
        """The table with each row in its column, and `default` in the columns that are left."""
        count, listed = self.size // len(self.states), set(columns)
        if len(listed) < len(columns):
            twice = int(repeated(map(str, columns)))
            raise InvalidModelError(f"{self.owner} has two rows for {describe(self.parents, twice)}.")
        if not listed and default is None:
            raise InvalidModelError(f"{self.owner} has no numbers.")
        if len(listed) < count and default is None:
            missing = describe(self.parents, next(column for column in range(count) if column not in listed))
            raise InvalidModelError(f"{self.owner} is missing the row for {missing}, and has no default.")
        table = np.empty((count, len(self.states)))
        if default is not None:
            table[:] = default
        table[columns] = rows.reshape(-1, len(self.states))
        return table.T


@dataclass
class Draft:
    """A reader adds every variable, then every table. Each has a place, which `line_at` turns into a line."""

    line_at: Callable[[int], int] = int
    title: str = ""
    comment: str = ""
    _states: dict[str, tuple[str, ...]] = field(default_factory=dict)
    _notes: dict[str, Note] = field(default_factory=dict)
    _cpds: dict[str, TabularCPD] = field(default_factory=dict)
    _places: dict[str, int] = field(default_factory=dict)
    _variables: Variables | None = None
    _tally: Tally = field(default_factory=Tally)

    def add_variable(self, name: str, states: Sequence[str], place: int) -> None:
        if name in self._states:
            raise InvalidModelError(f"The variable {name!r} is declared twice.")
        self._tally.add("variables", 1)
        self._tally.add("states", len(states))
        self._states.update(Variables.declare({name: states}))
        self._places[name] = place

    def add_note(
        self, name: str, label: str = "", comment: str = "", position: Sequence[float] | None = None
    ) -> None:
        """A label that only repeats the name is dropped, and so is a position that is no point."""
        label = "" if label == name else label
        is_point = position is not None and len(position) == 2 and all(map(math.isfinite, position))
        point = (position[0], position[1]) if position and is_point else None
        if name in self._states and (label or comment or point):
            self._notes[name] = Note(label, comment, point)

    def declares(self, name: str) -> bool:
        return name in self._states

    def family(self, child: str, parents: Sequence[str]) -> Family:
        if self._variables is None:
            self._variables = Variables(self._states)
        find = self._variables.find
        child, *parents = [name if name in self._states else _found(find, name) for name in (child, *parents)]
        if child in self._cpds:
            raise InvalidModelError(f"{child!r} has two tables.")
        given, states, owner = self._variables.select(parents), self._states[child], f"The table of {child!r}"
        if len(given) < len(parents):
            raise InvalidModelError(f"{child!r} has the parent {repeated(parents)!r} twice.")
        size = self._tally.add_table([len(states), *map(len, given.values())], owner)
        return Family(child, states, given, size, owner)

    def add_table(self, family: Family, values: Floats, place: int) -> None:
        self._cpds[family.child] = TabularCPD(family.child, family.states, values, family.parents)
        self._places[family.child] = place

    def build(self) -> BayesianNetwork:
        if not self._states:
            raise Malformed("The file declares no variables.", 1)
        for name in self._states:
            if name not in self._cpds:
                raise Malformed(f"The variable {name!r} has no table.", self.line_at(self._places[name]))
        annotations = Annotations(self.title, self.comment, self._notes)
        try:
            return BayesianNetwork([self._cpds[name] for name in self._states], annotations)
        except InvalidModelError as error:  # all that is left to be wrong is a cycle
            cycle = error.__context__.args[1] if error.__context__ else self._states
            raise Malformed(str(error), self.line_at(max(self._places[name] for name in cycle))) from None


def unsupported(name: str, kind: str) -> InvalidModelError:
    """The refusal of a node that is not a discrete chance node."""
    reasons = {
        "decision": "is a decision node, so this is an influence diagram",
        "utility": "is a utility node, so this is an influence diagram",
        "continuous": "is a continuous node",
        "temporal": "is a temporal node, so this is a dynamic network, which must be unrolled first",
        "input": "is an input of a class, so this is part of an object-oriented network",
        "instance": "is an instance of a class, so this is an object-oriented network",
    }
    reason = reasons.get(kind, f"is a node of the type {kind!r}")
    return InvalidModelError(f"{name!r} {reason}. pgmstore holds networks of discrete chance nodes only.")


def unwritable(name: str, title: str, rule: str) -> InvalidModelError:
    """The refusal to write a name that would not be read back the same."""
    return InvalidModelError(f"{title} cannot hold {name!r}: {rule}. Change it, or write the model as JSON.")


def _found(find: Callable[..., str], *names: str) -> str:
    """Find a name as queries do, which forgives letter case."""
    try:
        return find(*names)
    except InvalidQueryError as error:
        raise InvalidModelError(str(error)) from None
