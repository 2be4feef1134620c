"""A model as the flat arrays that the kernels read."""

from collections.abc import Sequence
from itertools import chain
from typing import Final

import numpy as np

from pgmstore.inference.kernels.compilation import Words
from pgmstore.inference.kernels.pruning import PackedNetwork
from pgmstore.inference.ordering import running_starts
from pgmstore.model.factor import Factor
from pgmstore.model.network import Network

MAX_MASKED_STATES: Final = 512
"""Masks take a bit per cell for each state in the scope. Past this they are not worth their memory."""


def pack(model: Network, factors: Sequence[Factor]) -> PackedNetwork:
    """Pack `factors`, which must cover every variable."""
    sizes, positions = model.variables.sizes, model.variables.positions
    scopes = [[positions[name] for name in factor.scope] for factor in factors]
    masks = [_masks(factor) for factor in factors]
    watchers: list[list[int]] = [[] for _ in sizes]
    for number, (scope, mask) in enumerate(zip(scopes, masks, strict=True)):
        for variable in scope if mask.size else ():
            watchers[variable].append(number)
    scopes += [[variable] for variable in range(len(sizes))]
    return PackedNetwork(
        directed=model.kind == "bayesian",
        slot_starts=running_starts(sizes),
        owners=np.repeat(np.arange(len(sizes), dtype=np.int64), sizes),
        scope_starts=running_starts(list(map(len, scopes))),
        scopes=np.fromiter(chain.from_iterable(scopes), np.int64),
        cell_starts=running_starts([factor.cells.size for factor in factors]),
        cells=np.concatenate([factor.cells for factor in factors]),
        mask_starts=running_starts([mask.size for mask in masks]),
        masks=np.concatenate([mask.ravel() for mask in masks]),
        longest_mask=max(mask.shape[1] for mask in masks),
        watcher_starts=running_starts(list(map(len, watchers))),
        watchers=np.fromiter(chain.from_iterable(watchers), np.int64),
    )


def _masks(factor: Factor) -> Words:
    sizes = factor.scope.sizes
    if not 0 < sum(sizes) <= MAX_MASKED_STATES or factor.cells.all():
        return np.empty((0, 0), np.uint64)
    index = np.flatnonzero(factor.cells)
    masks = np.zeros((sum(sizes), 8 * (len(index) // 64 + 1)), np.uint8)
    row = len(masks)
    for size in reversed(sizes):
        index, state = np.divmod(index, size)
        bits = np.packbits(state == np.arange(size)[:, None], axis=1)
        masks[row - size : row, : bits.shape[1]] = bits
        row -= size
    return masks.view(np.uint64)
