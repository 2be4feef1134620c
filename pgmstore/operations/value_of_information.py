"""What to observe next."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import force_setattr

from pgmstore.errors import InvalidQueryError
from pgmstore.inference.budget import Budget, Estimate
from pgmstore.inference.engine import Inference, Task
from pgmstore.inference.engines import engine_for
from pgmstore.model.display import Row, Tabular
from pgmstore.model.evidence import Evidence
from pgmstore.model.frozen import FrozenDict
from pgmstore.model.network import Network
from pgmstore.model.table import Floats
from pgmstore.model.variables import Variables, as_text, as_texts
from pgmstore.operations.query import EvidenceField, NamesField, Query


class Advice(Tabular, FrozenDict[str, float]):
    """Variable → the bits that observing it is expected to tell about the target, best first."""

    def rows(self) -> Iterator[Row]:
        yield ["variable", "bits"]
        yield from self.items()


class ValueOfInformation(Query[Advice], frozen=True, tag="value_of_information"):
    """The mutual information of the target with each candidate: by default, every other unobserved variable."""

    target: str | int
    evidence: EvidenceField = None
    candidates: NamesField = ()

    def __post_init__(self) -> None:
        Query.__post_init__(self)
        force_setattr(self, "target", as_text(self.target))
        force_setattr(self, "candidates", as_texts(self.candidates))

    def exact_names(self, variables: Variables) -> dict[str, Any]:
        candidates = sorted(variables.find_all(self.candidates))
        return {"target": variables.find(self.target), "candidates": tuple(candidates)}

    def estimate(self, model: Network, budget: Budget) -> Estimate:
        known, engine = model.variables, engine_for(model, self.engine)
        target, evidence = known.find(self.target), self.observed(known)
        given = _given(evidence, target, known[target][0])
        each = engine.estimate_cost(Task.MARGINALS, self._candidates(evidence), given, budget)
        prior = engine.estimate_cost(Task.MARGINALS, (target,), evidence, budget)
        return prior + Estimate(each.memory, each.seconds * len(known[target]))

    def answer(self, engine: Inference, budget: Budget) -> Advice:
        """One propagation for each state of the target gives every candidate's distribution under that state."""
        known = engine.model.variables
        target, evidence = known.find(self.target), self.observed(known)
        candidates = self._candidates(evidence)
        budget.admit(self.estimate(engine.model, budget))
        posteriors = engine.compute_marginals((target,), evidence, budget)
        if posteriors.approximation:
            raise InvalidQueryError("The value of information needs an exact engine.")
        prior = {state: p for state, p in posteriors[target].items() if p > 0}
        given = [engine.compute_marginals(candidates, _given(evidence, target, state), budget) for state in prior]
        conditional = np.array([[*chain(*(each[name].values() for name in candidates))] for each in given])
        by_state = _information(np.array(list(prior.values())), conditional)
        owners = np.repeat(np.arange(len(candidates)), known.select(candidates).sizes)
        bits = dict(zip(candidates, np.bincount(owners, by_state).clip(0).tolist(), strict=True))
        return Advice(sorted(bits.items(), key=lambda item: (-round(item[1], 12), known.positions[item[0]])))

    def dump(self, result: Advice) -> dict[str, Any]:
        return {"bits": dict(result)}

    def load(self, data: dict[str, Mapping[str, float]]) -> Advice:
        return Advice(data["bits"])

    def _candidates(self, evidence: Evidence) -> tuple[str, ...]:
        target = evidence.variables.find(self.target)
        named = evidence.variables.find_all(self.candidates)
        return named or tuple(name for name in evidence.unobserved() if name != target)


def _given(evidence: Evidence, name: str, state: str) -> Evidence:
    return Evidence(evidence.variables, {**evidence.findings(), name: state})


def _information(prior: Floats, conditional: Floats) -> Floats:
    """What each column's state adds to the mutual information, in bits. There is a row for each entry of `prior`."""
    joint = prior[:, None] * conditional
    with np.errstate(divide="ignore", invalid="ignore"):
        surprise = np.log2(conditional) - np.log2(joint.sum(axis=0))
        return np.where(joint > 0, joint * surprise, 0.0).sum(axis=0)  # type: ignore[no-any-return]
