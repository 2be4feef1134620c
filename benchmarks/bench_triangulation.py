"""T1: the size of the junction trees that `Triangulate()` finds."""

import math
import time

import pyagrum as gum

from benchmarks.figures import Figure
from benchmarks.peers import Agrum
from pgmstore import Triangulate, read, run
from pgmstore.inference import warm_up
from tests.data import NETWORKS, network_path

# The smallest that a long randomised greedy search had found.
BEST_KNOWN = {
    "alarm": 996,
    "andes": 262_030,
    "barley": 17_140_796,
    "child": 642,
    "diabetes": 9_922_081,
    "hailfinder": 9_406,
    "hepar2": 2_617,
    "insurance": 23_880,
    "link": 24_608_242,
    "mildew": 3_400_464,
    "munin": 10_675_491,
    "munin1": 76_863_615,
    "munin2": 2_473_982,
    "munin3": 3_098_668,
    "munin4": 10_959_228,
    "pathfinder": 182_641,
    "pigs": 488_133,
    "water": 3_028_305,
    "win95pts": 2_684,
}


def t1(seed):
    warm_up()
    smaller, excess, seconds = {}, {}, {}
    for name in NETWORKS:
        model = read(network_path(name))
        start = time.perf_counter()
        ours = run(model, Triangulate()).total_size
        seconds[name] = time.perf_counter() - start
        network = Agrum(model).network
        tree = gum.JunctionTreeGenerator().junctionTree(network)
        theirs = sum(math.prod(network.variable(node).domainSize() for node in tree.clique(i)) for i in tree.nodes())
        smaller[name], excess[name] = theirs / ours, ours / BEST_KNOWN.get(name, ours)
        print(f"  {name:<14}{ours:>12,} in {seconds[name]:.2f} s, {excess[name]:.3f} of the best; pyAgrum {theirs:,}")
    for what, values, worst, bound in [
        ("pyAgrum's total size over ours", smaller, min, {"at_least": 1}),
        ("our total size over the best known", excess, max, {"at_most": 1.05}),
        ("time", seconds, max, {"at_most": 2, "unit": " s"}),
    ]:
        name = worst(values, key=values.get)
        yield Figure("T1", f"{what}: worst ({name})", values[name], **bound)


ROWS = {"T1": t1}
