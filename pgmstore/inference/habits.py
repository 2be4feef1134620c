"""Noticing that a model is asked about the same variables again and again, and keeping tapes for that."""

from collections.abc import Hashable
from typing import Final

import numpy as np

from pgmstore.inference.budget import Budget
from pgmstore.inference.engine import Task
from pgmstore.inference.kernels.pruning import PackedNetwork
from pgmstore.inference.recorder import Recorder
from pgmstore.inference.solving import numbered
from pgmstore.inference.tape import SECONDS_PER_TERM, Tape
from pgmstore.model.variables import Variables

Pattern = tuple[Task, tuple[str, ...], tuple[str, ...]]
"""A task, its targets, and the variables that are observed."""

TRIALS: Final = frozenset({12, 200, 3000})
"""After how many queries of one pattern a tape is tried. Each trial may take longer than the last."""
MAX_PATTERNS: Final = 256
MAX_TAPE_BYTES: Final = 2**26


class Habits:
    """What is remembered of a model's queries. When a bound is reached, all is forgotten and learnt again."""

    def __init__(self, variables: Variables, network: PackedNetwork) -> None:
        self.variables, self.network = variables, network
        self.tapes: dict[Hashable, Tape | None] = {}
        self._times: dict[Pattern, int] = {}

    def note(self, pattern: Pattern, seconds: float, budget: Budget) -> None:
        """Count a query whose plan was priced at `seconds`."""
        times = self._times[pattern] = self._times.get(pattern, 0) + 1
        if times in TRIALS:
            self.record(pattern, seconds, times, budget)
        elif len(self._times) > MAX_PATTERNS:
            self._times.clear()

    def record(self, pattern: Pattern, seconds: float, times: int, budget: Budget) -> None:
        """Record a tape, if that is quick beside the queries so far and it would beat their plans."""
        task, targets, observed = pattern
        known = self.variables
        asked = (targets or known) if task is Task.MARGINALS else ()
        places = {known.positions[name]: known.first_slots[name] for name in asked}
        recorder = Recorder(
            self.network, task, places, numbered(known, observed), np.zeros(len(observed), np.bool_)
        )
        most_terms = int(seconds / SECONDS_PER_TERM / (3 if places else 1))
        if tape := recorder.record(4 * times * seconds, most_terms, budget):
            self.keep(pattern, tape)

    def keep(self, key: Hashable, tape: Tape | None) -> None:
        """Remember a tape, or that there is none worth having."""
        held = sum(kept.bytes for kept in [tape, *self.tapes.values()] if kept)
        if len(self.tapes) >= MAX_PATTERNS or held > MAX_TAPE_BYTES:
            self.tapes.clear()
            self._times.clear()
        self.tapes[key] = tape
