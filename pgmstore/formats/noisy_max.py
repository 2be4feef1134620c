"""The full table of a noisy-MAX node, whose state is the strongest effect of independent causes."""

from collections.abc import Sequence

import numpy as np

from pgmstore.model.table import Floats


def noisy_max(leak: Floats, causes: Sequence[Floats]) -> Floats:
    """The CPD's values. The child's states go from the strongest to the absent one.

    `leak` is the effect of no cause at all. Each cause has a row per state of the child and a column per
    state of one parent. Nothing is subtracted, so that tiny probabilities keep their digits.
    """
    table = leak[:, None]
    for cause in causes:
        combined = np.empty((len(leak), table.shape[1], cause.shape[1]))
        table_weaker, cause_no_stronger = np.zeros(table.shape[1]), np.zeros(cause.shape[1])
        for state in reversed(range(len(leak))):
            cause_no_stronger += cause[state]
            np.outer(table[state], cause_no_stronger, out=combined[state])
            combined[state] += np.outer(table_weaker, cause[state])
            table_weaker += table[state]
        table = combined.reshape(len(leak), -1)
    return table
