"""Rebuilding tables that have been checked before. It takes a third of the time of building them anew.

The caller must compare the digest of what it gets with that of the original, which vouches for the rest.
"""

import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from pgmstore.model.cpd import TabularCPD
from pgmstore.model.factor import Factor
from pgmstore.model.table import STORED_CELL, Table, table_digest
from pgmstore.model.variables import Variables


def trusted_table(is_cpd: bool, scope: Sequence[tuple[str, tuple[str, ...]]], cells: Sequence[float]) -> Table:
    """A CPD's own variable is the first of its scope."""
    variables = Variables(scope)
    if len(cells) != math.prod(map(len, variables.values())):  # kernels index the cells without checking
        raise ValueError("the cells do not fit the scope")
    kind, packed = TabularCPD if is_cpd else Factor, _packer(len(cells))(*cells)
    table = object.__new__(kind)
    fields = vars(table)
    fields["scope"] = variables
    fields["cells"] = np.frombuffer(packed, STORED_CELL)
    fields["digest"] = table_digest(kind, scope, packed)
    if is_cpd:
        fields["variable"], fields["states"] = scope[0]
        fields["parents"] = Variables(scope[1:])
    return table


@lru_cache(maxsize=1024)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{count}d").pack
