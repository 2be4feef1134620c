"""Random numbers that are the same on every machine."""

import numpy as np

from pgmstore.inference.kernels.compilation import inner


@inner
def next_luck(chance: np.uint64) -> tuple[np.uint64, float]:
    """A step of Knuth's linear congruential generator: its next state, and a number above 0 and up to 1."""
    chance = chance * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return chance, ((chance >> np.uint64(11)) + np.uint64(1)) * 2.0**-53
