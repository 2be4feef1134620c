"""Elimination orders, plans, kernels and the engines that use them."""

from functools import cache


@cache
def warm_up() -> None:
    """Compile the kernels that single queries use, or load them from disk, so that no later query stalls."""
    import numpy as np

    from pgmstore.inference.budget import Budget
    from pgmstore.inference.engine import Task
    from pgmstore.inference.kernels.annealing import anneal
    from pgmstore.inference.kernels.pruning import Question
    from pgmstore.inference.packing import pack
    from pgmstore.inference.recorder import Recorder
    from pgmstore.inference.solving import NO_FLOATS, NO_INTS, answer, scratch
    from pgmstore.model.markov import MarkovNetwork

    model = MarkovNetwork.from_edges([("a", "b")])
    network = pack(model, model.factors)
    answer(network, Question(int(Task.WEIGHT), NO_INTS, NO_FLOATS), scratch.means, NO_INTS[None])
    recorder = Recorder(network, Task.WEIGHT, {}, NO_INTS, np.empty(0, np.bool_))
    anneal(recorder.pruned.graph, np.arange(2), 0, 0.0, 0)
    if tape := recorder.record(1.0, 100, Budget()):
        tape.run_one([])
