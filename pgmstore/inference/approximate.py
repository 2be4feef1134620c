"""What the approximate engines have in common. They answer only marginals, and say that those are approximate."""

from typing import NoReturn

import numpy as np

from pgmstore.errors import ImpossibleEvidenceError, InvalidQueryError
from pgmstore.inference.compiled import CompiledEngine
from pgmstore.inference.engine import Inference, Task
from pgmstore.inference.kernels.pruning import prune
from pgmstore.inference.solving import make_question
from pgmstore.model.evidence import Evidence
from pgmstore.model.factor import Factor
from pgmstore.model.table import Floats


class ApproximateEngine(Inference):
    """A subclass defines `compute_marginals` and `estimate_cost`."""

    def compute_joint(self, *arguments: object, **keywords: object) -> NoReturn:
        raise InvalidQueryError("An approximate engine answers only Marginals. Use the default engine for this.")

    compute_map = compute_log_weight = compute_joint

    def relevant(self, targets: tuple[str, ...], evidence: Evidence) -> tuple[list[Factor], Floats]:
        """The factors that matter, and a log likelihood for each slot: -inf where its state is ruled out."""
        question = make_question(Task.MARGINALS, targets, evidence)
        pruned = prune(self.model.derived(CompiledEngine).network, question, np.array(evidence.slots, np.int64))
        factors = [self.factors[number] for number in pruned.factors if number < len(self.factors)]
        if not pruned.possible or not all(factor.cells.any() for factor in factors):
            raise ImpossibleEvidenceError
        likelihoods = np.nan_to_num(question.likelihoods, nan=1.0) if evidence.soft else 1.0
        with np.errstate(divide="ignore"):
            return factors, np.log(likelihoods * pruned.allowed)
