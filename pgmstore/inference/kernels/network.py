"""A model and a question, as the kernels read them."""

from typing import NamedTuple

from pgmstore.inference.kernels.compilation import inner
from pgmstore.inference.kernels.spans import Floats, Ints, Words

WEIGHT, MARGINALS, JOINT, MAP = range(4)  # as in `Task`


class PackedNetwork(NamedTuple):
    """A model as flat arrays. Run `i` of `things` is `things[thing_starts[i]:thing_starts[i + 1]]`.

    After the model's factors come one more for each variable, whose cells are a question's `likelihoods`.
    """

    directed: bool
    """If so, factor `v` is the CPD of variable `v`, which comes first in its scope."""
    slot_starts: Ints
    """A run of slots for each variable: one for each state."""
    owners: Ints
    """The variable of each slot."""
    scope_starts: Ints
    scopes: Ints
    cell_starts: Ints
    cells: Floats
    mask_starts: Ints
    masks: Words
    """For a factor with zeros: for each state of each variable of its scope, a bit set over its cells that
    are not zero, which marks those that have the state."""
    longest_mask: int
    holder_starts: Ints
    holders: Ints
    """For each variable, the model's factors that have it."""


class Question(NamedTuple):
    """All of a question but its hard evidence."""

    task: int
    targets: Ints
    """For marginals and MAP, none means all."""
    likelihoods: Floats
    """One for each slot, NaN for a variable that has no soft evidence; or empty if none has."""
    witnesses: Words
    """From `draw_witnesses`, if only posteriors are wanted and the weight may be off by a factor; or else empty."""


@inner
def scope_of(network: PackedNetwork, factor: int) -> Ints:
    """A factor's variables."""
    return network.scopes[network.scope_starts[factor] : network.scope_starts[factor + 1]]


@inner
def holders_of(network: PackedNetwork, variable: int) -> Ints:
    """The model's factors that have a variable."""
    return network.holders[network.holder_starts[variable] : network.holder_starts[variable + 1]]


@inner
def count_states(network: PackedNetwork, variable: int) -> int:
    """How many states a variable has."""
    return network.slot_starts[variable + 1] - network.slot_starts[variable]  # type: ignore[no-any-return]
