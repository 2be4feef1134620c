"""Walking back through a model's versions.

The walk reads only what each version changed, so its cost follows the edits and not the size of the model.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from pgmstore.database.history.content import grouped
from pgmstore.database.history.members import Members, applied
from pgmstore.database.history.versions import Commit, damaged, read_commits
from pgmstore.database.statements import Reader


class Step(NamedTuple):
    """The members that one version took away and brought, by place."""

    number: int
    removed: dict[int, Any]
    added: dict[int, Any]
    moved: dict[int, int]
    """The members that only changed their place: from the new place to the old."""

    @property
    def sides(self) -> tuple[dict[int, Any], dict[int, Any]]:
        return self.removed, self.added


def steps_back(
    reader: Reader, commit: Commit, members: Members, read: Callable[[Collection[int]], Mapping[int, Any]]
) -> Iterator[Step]:
    """The steps up to a version, newest first. Given row ids, `read` gives those members that matter."""
    for steps in _stretches(reader, commit, members):
        found = read({id_ for step in steps for side in step.sides for id_ in side.values()})
        for step in reversed(steps):
            removed, added = ({place: found[id_] for place, id_ in side.items() if id_ in found} for side in step.sides)
            yield Step(step.number, removed, added, step.moved)


def _stretches(reader: Reader, commit: Commit, members: Members) -> Iterator[list[Step]]:
    """The steps from one base into the next, with members as row ids. The newest stretch is first."""
    model, base, last = commit.entry.model, commit.fields.base, commit.number
    next_base: dict[int, int] | None = None
    while True:
        by_version = grouped((row[0], row[1:]) for row in members.changes(reader, model, base, last))
        listing = applied(by_version.pop(base, ()))
        held, steps = dict(listing), []
        for number, changes in by_version.items():
            removed = {place: held.pop(place) for place, _ in changes if place in held}
            steps.append(_step(number, removed, applied(changes)))
            held |= applied(changes)
        if next_base is not None:
            steps.append(_step(last + 1, applied(held.items()), next_base))
        yield steps
        if base == 1:
            yield [_step(1, {}, listing)]
            return
        next_base, last = listing, base - 1
        before = read_commits(reader, model, last, last)
        if not before or before[0].fields.base > last:
            raise damaged(f"{model}@{last}")
        base = before[0].fields.base


def _step(number: int, removed: dict[int, int], added: dict[int, int]) -> Step:
    places_of = grouped((id_, place) for place, id_ in reversed(removed.items()))
    moved = {place: places_of[id_].pop() for place, id_ in added.items() if places_of.get(id_)}
    vacated = set(moved.values())
    return Step(
        number,
        {place: id_ for place, id_ in removed.items() if place not in vacated},
        {place: id_ for place, id_ in added.items() if place not in moved},
        moved,
    )
