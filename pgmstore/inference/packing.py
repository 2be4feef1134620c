"""A model as the flat arrays that the kernels read."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Final

import numpy as np

from pgmstore.inference.kernels.network import PackedNetwork
from pgmstore.inference.kernels.spans import Words
from pgmstore.inference.ordering import running_starts
from pgmstore.model.factor import Factor
from pgmstore.model.network import Network

MAX_MASKED_STATES: Final = 512
"""Masks take a bit per cell for each state in the scope. Past this they are not worth their memory."""


def pack(model: Network, factors: Sequence[Factor]) -> PackedNetwork:
    """Pack `factors`, which must cover every variable."""
    sizes, positions = np.array(model.variables.sizes, np.int64), model.variables.positions
    members = np.fromiter(map(positions.__getitem__, chain.from_iterable(f.scope for f in factors)), np.int64)
    lengths = [len(factor.scope) for factor in factors]
    cells = np.concatenate([factor.cells for factor in factors])
    cell_starts = running_starts([factor.cells.size for factor in factors])

    positive, starts, masks_for = cells > 0, cell_starts.tolist(), cache(_masks)  # many factors share their zeros
    with_zeros = np.flatnonzero(~np.logical_and.reduceat(positive, cell_starts[:-1])).tolist()
    masks = [
        masks_for(
            tuple(map(len, factors[number].scope.values())), positive[starts[number] : starts[number + 1]].tobytes()
        )
        for number in with_zeros
    ]
    mask_sizes = np.zeros(len(factors), np.int64)
    mask_sizes[with_zeros] = [mask.size for mask in masks]

    holders = np.repeat(np.arange(len(factors), dtype=np.int64), lengths)
    return PackedNetwork(
        directed=model.kind == "bayesian",
        slot_starts=running_starts(sizes),
        owners=np.repeat(np.arange(len(sizes), dtype=np.int64), sizes),
        scope_starts=running_starts(lengths + [1] * len(sizes)),
        scopes=np.append(members, np.arange(len(sizes), dtype=np.int64)),
        cell_starts=cell_starts,
        cells=cells,
        mask_starts=running_starts(mask_sizes),
        masks=np.concatenate([np.empty(0, np.uint64), *masks], axis=None),
        longest_mask=max((mask.shape[1] for mask in masks), default=0),
        holder_starts=running_starts(np.bincount(members, minlength=len(sizes))),
        holders=holders[members.argsort(kind="stable")],
    )


def _masks(sizes: tuple[int, ...], positive: bytes) -> Words:
    """A row for each state of each variable, from a byte for each cell that says whether it is above zero."""
    if not 0 < sum(sizes) <= MAX_MASKED_STATES:
        return np.empty((0, 0), np.uint64)
    index = np.flatnonzero(np.frombuffer(positive, np.bool_))
    masks = np.zeros((sum(sizes), 8 * (len(index) // 64 + 1)), np.uint8)
    row = len(masks)
    for size in reversed(sizes):
        index, state = np.divmod(index, size)
        bits = np.packbits(state == np.arange(size)[:, None], axis=1)
        masks[row - size : row, : bits.shape[1]] = bits
        row -= size
    return masks.view(np.uint64)
