import math
from fractions import Fraction
from itertools import combinations

import networkx as nx
import pytest
from hypothesis import given, strategies as st

from pgmstore import InvalidQueryError, MarkovNetwork, Triangulate, read, run
from pgmstore.operations.triangulate import HEURISTIC_NAMES
from tests.data import network_path
from tests.models import grid, loop, networks, random_model, seeds

larger_networks = networks | st.builds(random_model, st.sampled_from(["markov", "bayesian"]), seeds, st.just(14))


def undirected(model):
    return nx.moral_graph(model.to_networkx()) if model.kind == "bayesian" else model.to_networkx()


def edge_set(edges):
    return set(map(frozenset, edges))


@pytest.mark.parametrize("heuristic", HEURISTIC_NAMES)
@given(larger_networks)
def test_the_result_is_chordal_with_a_junction_tree(heuristic, model):
    result, graph = run(model, Triangulate(heuristic)), undirected(model)
    assert edge_set(result.fill_edges) == edge_set(result.edges) - edge_set(graph.edges)
    assert not result.fill_edges or not nx.is_chordal(graph)
    graph.add_edges_from(result.fill_edges)
    assert nx.is_chordal(graph)
    assert edge_set(result.edges) == edge_set(graph.edges)
    assert sorted(map(sorted, result.cliques)) == sorted(map(sorted, nx.find_cliques(graph)))
    assert result.width == max(map(len, result.cliques)) - 1
    assert result.total_size == sum(math.prod(model.variables.select(clique).sizes) for clique in result.cliques)

    tree = nx.Graph(result.tree)
    tree.add_nodes_from(range(len(result.cliques)))
    assert nx.is_tree(tree)
    for name in model.variables:
        assert nx.is_connected(tree.subgraph(place for place, clique in enumerate(result.cliques) if name in clique))
    assert run(model, Triangulate(order=result.order)) == result


@pytest.mark.parametrize("heuristic", ["H1", "H2", "H3", "H4", "H5", "H6"])
@given(seeds)
def test_the_six_heuristics_follow_their_definitions(heuristic, seed):
    model = random_model("markov", seed, 14)
    graph = undirected(model)
    if nx.is_chordal(graph):
        return

    def score(name):
        def size(names):
            return math.prod(model.variables.select(names).sizes)

        family = [name, *graph[name]]
        s, e, cliques = (
            size(family),
            size([name]),
            [size(clique) for clique in nx.find_cliques(graph.subgraph(family))],
        )
        m, c = max(cliques), sum(cliques)
        return [s, Fraction(s, e), s - m, s - c, Fraction(s, m), Fraction(s, c)][int(heuristic[1]) - 1]

    for name in run(model, Triangulate(heuristic)).order:
        assert score(name) == min(map(score, graph))
        graph.add_edges_from(combinations(list(graph[name]), 2))
        graph.remove_node(name)


@pytest.mark.parametrize("heuristic", HEURISTIC_NAMES)
def test_a_loop_gets_one_chord(heuristic):
    assert len(run(loop(), Triangulate(heuristic)).fill_edges) == 1


def test_a_lattice_gets_its_treewidth():
    assert run(grid(6), Triangulate()).width == 6


@pytest.mark.parametrize(("name", "best_known"), [("alarm", 996), ("insurance", 23_880), ("pigs", 488_133)])
def test_the_search_comes_near_the_best_known(name, best_known):
    assert run(read(network_path(name)), Triangulate()).total_size <= 1.05 * best_known


def test_a_long_cycle_with_a_hub():
    edges = [(i, (i + 1) % 3000) for i in range(3000)] + [("hub", i) for i in range(3000)]
    assert run(MarkovNetwork.from_edges(edges), Triangulate()).width == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"heuristic": "H7"}, "no heuristic named 'H7'.*'H6'.*'min-fill'"),
        ({"order": list("ABC")}, "lacks 'D'"),
        ({"order": list("ABCDa")}, "'A' twice"),
        ({"heuristic": "h1", "order": list("ABCD")}, "not both"),
    ],
)
def test_bad_requests(arguments, cause):
    with pytest.raises(InvalidQueryError, match=cause):
        run(loop(), Triangulate(**arguments))
