"""The posterior of each of some variables."""

from typing import Any, Final

import msgspec

from pgmstore.inference.budget import Budget
from pgmstore.inference.engine import Inference, Task
from pgmstore.inference.results import JsonPosteriors, Posteriors, SlotPosteriors
from pgmstore.operations.query import TargetQuery


class _Stored(msgspec.Struct):
    marginals: dict[str, msgspec.Raw]
    approximation: dict[str, Any] | None = None


_STORED: Final = msgspec.json.Decoder(_Stored)


class Marginals(TargetQuery[Posteriors], frozen=True, tag="marginals"):
    """The posterior of each target, or of every variable if there are no targets."""

    task = Task.MARGINALS

    def answer(self, engine: Inference, budget: Budget) -> Posteriors:
        targets, evidence = self.question(engine.model)
        return engine.compute_marginals(targets, evidence, budget)

    def dump(self, result: Posteriors) -> dict[str, Any]:
        exact = {"marginals": result.to_dict()}
        return exact if result.approximation is None else exact | {"approximation": result.approximation}

    def dump_json(self, result: Posteriors) -> bytes:
        if isinstance(result, SlotPosteriors) and not self.targets and result.approximation is None:
            return b'{"marginals":%s}' % result.all_as_json()
        return super().dump_json(result)

    def load(self, data: dict[str, Any]) -> Posteriors:
        return Posteriors(data["marginals"], data.get("approximation"))

    def load_json(self, text: str | bytes) -> Posteriors:
        stored = _STORED.decode(text)
        return JsonPosteriors(stored.marginals, stored.approximation)  # type: ignore[arg-type]
