"""Operations: running one on a model, and its JSON form. To add one, write its file and list it in `KINDS`."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, Final

import msgspec

from pgmstore.errors import InvalidQueryError, suggest
from pgmstore.inference.budget import Budget, Estimate
from pgmstore.model.network import Network
from pgmstore.operations.base import Operation, Result

KINDS: Final = {
    "marginals": "marginals.Marginals",
    "joint": "joint.Joint",
    "map": "map.MAP",
    "probability": "probability.Probability",
    "partition": "partition.PartitionFunction",
    "value_of_information": "value_of_information.ValueOfInformation",
    "triangulate": "triangulate.Triangulate",
    "convert": "convert.Convert",
    "sample": "sample.Sample",
    "bulk": "bulk.operation.Bulk",
    "impact": "impact.operation.Impact",
}

# The kinds that only `split` makes. Workers decode them; users cannot submit them.
PART_KINDS: Final = {
    "bulk_chunk": "bulk.chunk.BulkChunk",
    "impact_part": "impact.operation.ImpactPart",
    "piece": "piece.Piece",
}


def run(
    model: Network, operation: Operation[Result], memory: int | None = None, time_limit: float | None = None
) -> Result:
    """Compute the operation here, with no database.

    Work that is estimated beyond `memory` bytes (4 GiB by default) or `time_limit` seconds (600) is refused
    with a `TooExpensiveError` before it starts.
    """
    _check_types(model, operation)
    return operation.compute(model, Budget(memory, time_limit))


def estimate(
    model: Network, operation: Operation[Any], memory: int | None = None, time_limit: float | None = None
) -> Estimate:
    """What `run` would take, with the same limits, without running it."""
    _check_types(model, operation)
    return operation.estimate(model, Budget(memory, time_limit))


@cache
def operation_class(kind: str) -> type[Operation[Any]]:
    """The class of the operations of this kind."""
    path = KINDS.get(kind) or PART_KINDS.get(kind)
    if path is None:
        raise InvalidQueryError(f"There is no operation of the kind {kind!r}. {suggest(kind, KINDS)}")
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), name)  # type: ignore[no-any-return]


def encode_operation(operation: Operation[Any]) -> bytes:
    """The operation as JSON. That of a resolved operation is canonical."""
    try:
        return msgspec.json.encode(operation)
    except (TypeError, UnicodeError) as error:
        raise InvalidQueryError(f"This operation cannot be stored: {error}") from None


def decode_operation(data: bytes | str | Mapping[str, Any]) -> Operation[Any]:
    """The operation that some JSON, as text or already parsed, describes. Unknown fields are errors."""
    try:
        fields = data if isinstance(data, Mapping) else msgspec.json.decode(data, type=dict)
        operation: Operation[Any] = msgspec.convert(fields, operation_class(str(fields.get("kind"))))
    except msgspec.DecodeError as error:
        raise InvalidQueryError(f"The operation is malformed: {error}") from None
    return operation


def _check_types(model: object, operation: object) -> None:
    if not isinstance(model, Network):
        raise InvalidQueryError(f"Expected a BayesianNetwork or a MarkovNetwork, not a {type(model).__name__}.")
    if not isinstance(operation, Operation):
        raise InvalidQueryError(f"Expected an operation such as Marginals(), not a {type(operation).__name__}.")
