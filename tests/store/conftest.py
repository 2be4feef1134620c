import pytest

from pgmstore import Annotations, BayesianNetwork, MarkovNetwork, Note
from tests.edits import revised
from tests.models import loop, student


@pytest.fixture
def history(store):
    """A store with every kind of entry. The student's are: commit, commit, alias, commit, alias."""
    notes = Annotations("Student", variables={"G": Note("Grade", position=(1, 2))})
    store.commit("student", BayesianNetwork(student().tables, notes), "first", "ana")
    store.commit("student", revised(student(), "G", 0.2, 0.5, 0.3), "harder", "ben")
    store.set_alias("student", "prod", 2, "cy", "go live")
    store.commit("student", BayesianNetwork(student().tables[:-1]), "no SAT", "ana", source="student@1", job="j1")
    store.set_alias("student", "prod", 3, "cy", "promote")
    store.commit("loop", MarkovNetwork(loop().tables, {"alone": 3}), "Markov", "dee")
    store.archive("loop", "dee", "done")
    return store
