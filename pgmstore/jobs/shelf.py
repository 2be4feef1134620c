"""The shelf of a store: what its database offers to the operations that run in it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from pgmstore.database.bulk import blobs, case_sets
from pgmstore.database.history.catalog import Catalog
from pgmstore.inference.budget import Budget
from pgmstore.model.network import Network

if TYPE_CHECKING:
    from pgmstore.tables.stream import Stream


class StoreShelf:
    """See `pgmstore.operations.shelf.Shelf`. Each call is a short transaction of its own."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._database = catalog, catalog.database

    def put(self, content: bytes, links: Sequence[str] = ()) -> str:
        return blobs.put(self._database, content, links)

    def get(self, name: str) -> bytes:
        return blobs.get(self._database, name)

    def pin(self, reference: str) -> str:
        return self._catalog.resolve(reference).ref

    def model(self, reference: str) -> Network:
        return self._catalog.load(reference)

    def case_set(self, reference: str) -> tuple[str, str]:
        version = case_sets.find(self._database, reference)
        return version.ref, version.blob

    def select(self, source: str, text: str, budget: Budget) -> AbstractContextManager["Stream"]:
        from pgmstore.database.bulk.sources import select

        return select(source, text, budget)
