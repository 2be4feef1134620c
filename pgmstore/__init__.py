"""A database-backed store of discrete Bayesian and Markov networks, with an asynchronous job runner."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "errors": "ConflictError ImpossibleEvidenceError InvalidModelError InvalidQueryError JobCancelledError "
    "NotFoundError PgmstoreError TooExpensiveError UnavailableError",
    "model.annotations": "Annotations Note",
    "model.bayesian": "BayesianNetwork",
    "model.cpd": "TabularCPD",
    "model.factor": "Factor factor_product",
    "model.markov": "MarkovNetwork",
    "inference.engine": "Inference",
    "inference.elimination": "VariableElimination",
    "formats": "read write",
    "operations.drawing": "draw",
    "formats.libraries": "from_pgmpy from_pyagrum to_pgmpy to_pyagrum",
    "operations": "estimate run",
    "operations.bulk.operation": "Bulk",
    "operations.cases": "CaseFile CaseSet Sql",
    "operations.convert": "Convert",
    "operations.impact.operation": "Impact",
    "operations.joint": "Joint",
    "operations.map": "MAP",
    "operations.marginals": "Marginals",
    "operations.partition": "PartitionFunction",
    "operations.probability": "Probability",
    "operations.sample": "Sample",
    "operations.triangulate": "Triangulate",
    "operations.value_of_information": "ValueOfInformation",
    "jobs.job": "Job",
    "store": "Store",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that a program loads only the libraries that it needs."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'pgmstore' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"pgmstore.{_MODULE_OF[name]}"), name)
    return value
