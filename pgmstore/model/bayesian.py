"""Bayesian networks."""

import graphlib
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pgmstore.errors import InvalidModelError, suggest
from pgmstore.model.annotations import Annotations
from pgmstore.model.cpd import TabularCPD
from pgmstore.model.factor import Factor, require_buildable
from pgmstore.model.frozen import FrozenDict
from pgmstore.model.network import sketch
from pgmstore.model.structure import BayesianStructure
from pgmstore.model.table import require_same_states
from pgmstore.model.variables import ByName, Name, States, Variables


class _Cpds(ByName[TabularCPD], FrozenDict[str, TabularCPD]):
    """Each variable's CPD."""


class BayesianNetwork(BayesianStructure):
    """A directed acyclic graph with a CPD for each variable. The variables are in the order of the CPDs."""

    kind = "bayesian"
    tables: tuple[TabularCPD, ...]
    cpds: Mapping[str, TabularCPD]
    topological_order: tuple[str, ...]
    """The variables, each after its parents."""

    def __init__(self, cpds: Iterable[TabularCPD], annotations: Annotations | None = None) -> None:
        by_name = _by_variable(cpds)
        variables = Variables({name: cpd.states for name, cpd in by_name.items()})
        for name, cpd in by_name.items():
            for parent, states in cpd.parents.items():
                if parent not in variables:
                    raise InvalidModelError(f"{parent!r}, a parent of {name!r}, has no CPD.")
                if variables[parent] != states:
                    require_same_states(parent, variables[parent], states, f"The CPD of {name!r}")
        super().__init__(variables, by_name.values(), annotations)
        vars(self).update(cpds=_Cpds(by_name), topological_order=_topological_order(by_name))

    @classmethod
    def from_edges(
        cls, edges: Iterable[tuple[Name, Name]], states: Mapping[str, States] | None = None
    ) -> "BayesianNetwork":
        """A network with uniform tables, from pairs of parent and child. Variables are binary unless in `states`."""
        variables, pairs = sketch(edges, states)
        parents: dict[str, list[str]] = {name: [] for name in variables}
        for parent, child in pairs:
            parents[child].append(parent)
        return cls(_uniform(name, variables[name], variables.select(parents[name])) for name in variables)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(cpd.to_factor(self.variables) for cpd in self.tables)

    @cached_property
    def edges(self) -> tuple[tuple[str, str], ...]:
        return tuple((parent, cpd.variable) for cpd in self.tables for parent in cpd.parents)

    def replace(self, *cpds: TabularCPD) -> "BayesianNetwork":
        """A copy in which these CPDs take the place of their variables' own."""
        revised = _by_variable(cpds)
        for name in revised:
            if name not in self.cpds:
                raise InvalidModelError(f"There is no CPD of {name!r} to replace. {suggest(name, self.cpds)}")
        return BayesianNetwork({**self.cpds, **revised}.values(), self.annotations)

    def __reduce__(self) -> tuple[Any, ...]:
        return BayesianNetwork, (self.tables, self.annotations)


def _by_variable(cpds: Iterable[TabularCPD]) -> dict[str, TabularCPD]:
    by_name: dict[str, TabularCPD] = {}
    for cpd in cpds:
        if not isinstance(cpd, TabularCPD):
            raise InvalidModelError(f"A Bayesian network is built from TabularCPDs, not from {type(cpd).__name__}.")
        if cpd.variable in by_name:
            raise InvalidModelError(f"{cpd.variable!r} has two CPDs.")
        by_name[cpd.variable] = cpd
    return by_name


def _topological_order(cpds: dict[str, TabularCPD]) -> tuple[str, ...]:
    """Kahn's algorithm. `graphlib` takes three times as long, so it is only asked to name a cycle."""
    waiting = {name: len(cpd.parents) for name, cpd in cpds.items()}
    children: dict[str, list[str]] = {name: [] for name in cpds}
    for name, cpd in cpds.items():
        for parent in cpd.parents:
            children[parent].append(name)
    order = [name for name, count in waiting.items() if not count]
    for name in order:
        for child in children[name]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    if len(order) < len(cpds):
        try:
            graphlib.TopologicalSorter({name: cpd.parents for name, cpd in cpds.items()}).prepare()
        except graphlib.CycleError as error:
            raise InvalidModelError(f"The edges form a cycle: {' -> '.join(error.args[1])}.") from None
    return tuple(order)


def _uniform(name: str, states: tuple[str, ...], parents: Variables) -> TabularCPD:
    columns = math.prod(parents.sizes)
    require_buildable(columns * len(states), f"The CPD of {name!r}")
    return TabularCPD(name, states, np.full((len(states), columns), 1 / len(states)), parents)
