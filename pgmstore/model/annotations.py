"""What a model says to people. It is part of a version, but of no digest and no computation."""

import msgspec
from msgspec.structs import force_setattr

from pgmstore.model.frozen import FrozenDict


class Note(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A variable's display name, comment and place on a drawing."""

    label: str = ""
    comment: str = ""
    position: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.position is not None:
            x, y = self.position
            force_setattr(self, "position", (float(x), float(y)))


class Annotations(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A model's title and comment, and the notes of the variables that have one."""

    title: str = ""
    comment: str = ""
    variables: dict[str, Note] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        notes = FrozenDict({name: note for name, note in self.variables.items() if note != Note()})
        force_setattr(self, "variables", notes)
