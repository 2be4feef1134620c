import pytest

from pgmstore import Store
from tests.models import loop, student


@pytest.mark.parametrize("model", [student(), loop()], ids=["bayesian", "markov"])
def test_a_model_comes_back_from_another_store(store, database_url, model):
    version = store.commit("m", model, message="first", author="ana")
    store.commit("m", student().replace(student().cpds["D"].with_column({}, [0.5, 0.5])))
    with Store(database_url) as other:
        assert other.resolve("m@1") == version
        assert other.load("m@1") == model
        assert other.load("m").cpds["D"].cells.tolist() == [0.5, 0.5]
