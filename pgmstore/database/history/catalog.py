"""From a reference to its version, and on to its model. Versions never change, so they are kept."""

import gc
import os
import threading
from collections import OrderedDict
from datetime import datetime
from typing import Final

from pgmstore.database.connection import Database
from pgmstore.database.history.references import Reference, checked_time, find_number, not_found
from pgmstore.database.history.versions import Commit, Version, damaged, read_commits, read_network, read_newest
from pgmstore.database.statements import Reader
from pgmstore.model.network import Network

MODEL_CACHE_BYTES: Final = 256 * 2**20
_MAX_VERSIONS: Final = 10_000

_lock = threading.Lock()


def _renew_lock() -> None:
    """The thread that held it at a fork does not exist in the child."""
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


class Catalog:
    """`name@3` costs a query only the first time. A name alone, or an alias, costs one every time."""

    def __init__(self, database: Database, cache_bytes: int = MODEL_CACHE_BYTES) -> None:
        self.database = database
        self._commits: dict[str, tuple[Commit, Version]] = {}  # by `name@number`
        self._models: OrderedDict[tuple[str, str | None], tuple[Network, int]] = OrderedDict()
        self._free_bytes = cache_bytes
        self._garbage_bytes, self._most_garbage = 0, cache_bytes // 4

    def resolve(self, ref: str | Version, as_of: datetime | None = None) -> Version:
        """The version that a reference means now, or meant at a time."""
        return self._find(ref, as_of)[1]

    def commit_of(self, ref: str | Version, as_of: datetime | None = None) -> Commit:
        """The same, as it is stored."""
        return self._find(ref, as_of)[0]

    def load(self, ref: str | Version, as_of: datetime | None = None) -> Network:
        """The model in that version."""
        return self.network(self.commit_of(ref, as_of))

    def network(self, commit: Commit, reader: Reader | None = None) -> Network:
        """A caller inside a transaction reads through it, rather than wait for a second connection."""
        key = (commit.fields.digest, commit.fields.annotations)
        with _lock:
            if key in self._models:
                self._models.move_to_end(key)
                return self._models[key][0]
        return self._keep_model(commit, read_network(reader or self.database, commit))

    def remember(self, commit: Commit, model: Network) -> Version:
        """Take note of what has just been committed."""
        self._keep_model(commit, model)
        return self._keep_commit(commit)[1]

    def _find(self, ref: str | Version, as_of: datetime | None) -> tuple[Commit, Version]:
        text = ref.ref if isinstance(ref, Version) else ref
        if as_of is None and isinstance(text, str) and (known := self._commits.get(text)):
            return known
        reference, as_of = Reference.parse(text), checked_time(as_of)
        found = self._look_up(reference, as_of)
        if not found or (as_of and found[1].time > as_of):
            raise not_found(self.database, reference, as_of)
        return found

    def _look_up(self, reference: Reference, as_of: datetime | None) -> tuple[Commit, Version] | None:
        name = reference.name
        if not self._commits and as_of is None and reference == Reference(name):  # a new Store saves a query
            return self._keep_checked(read_newest(self.database, name))
        number = find_number(self.database, reference, as_of) if reference.number is None else reference.number
        if not number:
            return None
        known = self._commits.get(f"{name}@{number}")
        return known or self._keep_checked(read_commits(self.database, name, number, number))

    def _keep_checked(self, one_or_none: list[Commit]) -> tuple[Commit, Version] | None:
        for commit in one_or_none:
            if commit.entry.computed_hash(commit.fields) != commit.entry.hash:
                raise damaged(commit.version.ref)
            return self._keep_commit(commit)
        return None

    def _keep_commit(self, commit: Commit) -> tuple[Commit, Version]:
        if len(self._commits) >= _MAX_VERSIONS:
            self._commits.clear()
        version = commit.version
        return self._commits.setdefault(version.ref, (commit, version))

    def _keep_model(self, commit: Commit, model: Network) -> Network:
        """Those used longest ago make room. The last always stays, however large it is."""
        key, size = (commit.fields.digest, commit.fields.annotations), _footprint(model)
        with _lock:
            if key in self._models:
                return self._models[key][0]
            self._free_bytes -= size
            while self._free_bytes < 0 and self._models:
                dropped = self._models.popitem(last=False)[1][1]
                self._free_bytes += dropped
                self._garbage_bytes += dropped
            self._models[key] = model, size
        if self._garbage_bytes > self._most_garbage:
            # A model and its engines refer to each other, and Python times its collections by objects, not bytes.
            self._garbage_bytes = 0
            gc.collect()
        return model


def _footprint(model: Network) -> int:
    """Roughly the bytes of a model in use: its cells as given, normalised and compiled, and their objects."""
    return 16_000 + sum(5 * table.cells.nbytes + 3_000 for table in model.tables)
