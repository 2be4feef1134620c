"""The probability of the evidence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pgmstore.errors import ImpossibleEvidenceError
from pgmstore.inference.budget import Budget, Estimate
from pgmstore.model.display import Row, Tabular
from pgmstore.model.network import Network
from pgmstore.operations.partition import PartitionFunction, Weight
from pgmstore.operations.query import EvidenceField, Query


@dataclass(frozen=True, repr=False)
class Likelihood(Tabular):
    """The probability of some evidence. Soft evidence is never rescaled, so it can exceed 1."""

    log_probability: float

    @property
    def probability(self) -> float:
        """It may underflow to zero where `log_probability` is finite."""
        return Weight(self.log_probability).value

    def rows(self) -> Iterator[Row]:
        yield ["probability", "log_probability"]
        yield [self.probability, self.log_probability]


class Probability(Query[Likelihood], frozen=True, tag="probability"):
    """The probability of the evidence. Zero is an answer here, not an error."""

    evidence: EvidenceField = None

    def estimate(self, model: Network, budget: Budget) -> Estimate:
        return sum((weight.estimate(model, budget) for weight in self._weights(model)), Estimate(0, 0.0))

    def compute(self, model: Network, budget: Budget) -> Likelihood:
        return self._ratio([weight.compute(model, budget) for weight in self._weights(model)])

    def dump(self, result: Likelihood) -> dict[str, Any]:
        return {"probability": result.probability, "log_probability": result.log_probability}

    def load(self, data: dict[str, Any]) -> Likelihood:
        return Likelihood(-math.inf if data["log_probability"] is None else data["log_probability"])

    def _weights(self, model: Network) -> list[PartitionFunction]:
        """The weight of the evidence and, unless it is known to be 1, that of the whole model."""
        agreeing = PartitionFunction(self.evidence, engine=self.engine)
        return [agreeing] if model.kind == "bayesian" else [agreeing, PartitionFunction(engine=self.engine)]

    @staticmethod
    def _ratio(weights: list[Weight]) -> Likelihood:
        log_total = weights[1].log_value if len(weights) > 1 else 0.0
        if log_total == -math.inf:
            raise ImpossibleEvidenceError(
                "The model gives every assignment weight zero, so it has no probabilities."
            )
        return Likelihood(weights[0].log_value - log_total)
