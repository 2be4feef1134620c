"""Rebuilding tables that have been checked before. It takes a third of the time of building them anew.

The caller must compare the digest of what it gets with that of the original, which vouches for the rest.
"""

import math
import struct
from collections.abc import Sequence

import numpy as np

from pgmstore.model.cpd import TabularCPD
from pgmstore.model.factor import Factor
from pgmstore.model.table import Table
from pgmstore.model.variables import Variables


def trusted_table(is_cpd: bool, scope: Sequence[tuple[str, tuple[str, ...]]], cells: Sequence[float]) -> Table:
    """A CPD's own variable is the first of its scope."""
    variables = Variables(scope)
    if len(cells) != math.prod(map(len, variables.values())):  # kernels index the cells without checking
        raise ValueError("the cells do not fit the scope")
    table = object.__new__(TabularCPD if is_cpd else Factor)
    fields = vars(table)
    fields["scope"] = variables
    fields["cells"] = np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
    if isinstance(table, TabularCPD):
        fields["variable"], fields["states"] = scope[0]
        fields["parents"] = Variables(scope[1:])
    return table
