import gc
import weakref

from pgmstore import Marginals, Store, run
from pgmstore.database.history.catalog import Catalog
from tests.models import student, traffic


def test_a_model_that_leaves_the_cache_is_freed_without_waiting_for_python_to_collect(sqlite_url):
    with Store(sqlite_url) as store:
        store.commit("student", student())
        store.commit("traffic", traffic())
        catalog = Catalog(store._database, cache_bytes=1)
        run(catalog.load("student"), Marginals())
        first = weakref.ref(catalog.load("student"))
        gc.disable()
        try:
            catalog.load("traffic")
            assert first() is None
        finally:
            gc.enable()
