"""A Bayesian network as a file tells it, piece by piece. The readers share its checks and messages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pgmstore.errors import InvalidModelError
from pgmstore.formats.family import Family, found
from pgmstore.formats.limits import Tally
from pgmstore.formats.text import Malformed
from pgmstore.model.annotations import Annotations, Note
from pgmstore.model.bayesian import BayesianNetwork
from pgmstore.model.cpd import TabularCPD
from pgmstore.model.table import Floats
from pgmstore.model.variables import Variables, repeated


@dataclass
class Draft:
    """A reader adds every variable, then every table. Each has a place, which `line_at` turns into a line."""

    line_at: Callable[[int], int] = int
    title: str = ""
    comment: str = ""
    _states: dict[str, tuple[str, ...]] = field(default_factory=dict)
    _notes: dict[str, Note] = field(default_factory=dict)
    _tables: dict[str, tuple[Variables, Floats]] = field(default_factory=dict)
    _places: dict[str, int] = field(default_factory=dict)
    _variables: Variables | None = None
    _tally: Tally = field(default_factory=Tally)

    def add_variable(self, name: str, states: Sequence[str], place: int) -> None:
        if name in self._states:
            raise InvalidModelError(f"The variable {name!r} is declared twice.")
        self._tally.add("variables", 1)
        self._tally.add("states", len(states))
        own = tuple(states)
        if not (name and own and all(own)) or len(set(own)) < len(own):
            Variables.declare({name: own})  # which says what is wrong
        self._states[name] = own
        self._places[name] = place

    def add_note(self, name: str, label: str = "", comment: str = "", position: Sequence[float] | None = None) -> None:
        """A label that only repeats the name is dropped, and so is a position that is no point."""
        label = "" if label == name else label
        is_point = position is not None and len(position) == 2 and all(map(math.isfinite, position))
        point = (position[0], position[1]) if position and is_point else None
        if name in self._states and (label or comment or point):
            self._notes[name] = Note(label, comment, point)

    def declares(self, names: Sequence[str]) -> bool:
        return all(map(self._states.__contains__, names))

    def family(self, child: str, parents: Sequence[str]) -> Family:
        declared = self._states
        try:
            states, given = declared[child], Variables([(name, declared[name]) for name in parents])
        except KeyError:
            self._variables = self._variables or Variables(declared)
            child, *parents = [found(self._variables.find, name) for name in (child, *parents)]
            return self.family(child, parents)
        if len(given) < len(parents):
            raise InvalidModelError(f"{child!r} has the parent {repeated(parents)!r} twice.")
        owner = f"The table of {child!r}"
        size = self._tally.add_table(map(len, (states, *given.values())), owner)
        return Family(child, states, given, size, owner)

    def add_table(self, family: Family, values: Floats, place: int) -> None:
        if family.child in self._tables:
            raise InvalidModelError(f"{family.child!r} has two tables.")
        self._tables[family.child] = family.parents, values
        self._places[family.child] = place

    def build(self) -> BayesianNetwork:
        if not self._states:
            raise Malformed("The file declares no variables.", 1)
        cpds = [self._cpd(name) for name in self._states]
        try:
            return BayesianNetwork(cpds, Annotations(self.title, self.comment, self._notes))
        except InvalidModelError as error:  # all that is left to be wrong is a cycle
            cycle = error.__context__.args[1] if error.__context__ else self._states
            raise Malformed(str(error), self.line_at(max(self._places[name] for name in cycle))) from None

    def _cpd(self, name: str) -> TabularCPD:
        try:
            if name not in self._tables:
                raise InvalidModelError(f"The variable {name!r} has no table.")
            parents, values = self._tables.pop(name)
            return TabularCPD(name, self._states[name], values, parents)
        except InvalidModelError as error:
            raise Malformed(str(error), self.line_at(self._places[name])) from None
