import itertools

import pytest

from pgmstore import Store
from tests import stunts
from tests.models import student


@pytest.fixture
def gated(monkeypatch, tmp_path):
    """Makes stunts that wait at gates of their own."""
    stunts.register(monkeypatch.setitem)
    numbers = itertools.count()
    return lambda *fields, **more: stunts.Stunt(*fields, gate=str(tmp_path / f"gate{next(numbers)}"), **more)


@pytest.fixture
def brokered(postgres_url, broker_url):
    """A store on PostgreSQL and Redis, whose jobs only workers run."""
    with Store(postgres_url, broker_url) as store:
        store.commit("student", student())
        yield store
