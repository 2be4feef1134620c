"""Pricing, refusing, staying within memory, and stopping."""

import threading
import tracemalloc

import numpy as np
import pytest

from pgmstore import (
    MAP,
    BayesianNetwork,
    Convert,
    Factor,
    InvalidQueryError,
    JobCancelledError,
    Joint,
    Marginals,
    MarkovNetwork,
    PartitionFunction,
    Probability,
    Sample,
    Store,
    TooExpensiveError,
    estimate,
    run,
)
from pgmstore.inference import habits, sampling, sharing
from pgmstore.inference.budget import Budget
from pgmstore.inference.compiled import CompiledEngine
from pgmstore.inference.engine import Task
from pgmstore.operations import decode_operation, encode_operation
from tests.models import binary, grid, student
from tests.workers import Worker


def flat(result):
    return [probability for states in result.values() for probability in states.values()]


def test_a_large_grid_is_refused_with_its_needs_and_advice():
    with pytest.raises(TooExpensiveError, match=r"needs about .*[TP]iB.*limits are 4 GiB.*'loopy'"):
        run(grid(40), Marginals())


def test_other_operations_that_cannot_fit_are_refused():
    leaves = [binary(i, [0.9, 0.4], {"root": 2}) for i in range(80)]
    star = BayesianNetwork([binary("root", [0.3]), *leaves])
    for model, operation in [
        (star, MAP(range(80))),
        (star, Joint(range(80))),
        (star, Sample(10**10)),
        (grid(28), Convert("bayesian")),
        (grid(28), Marginals(engine="elimination")),
    ]:
        with pytest.raises(TooExpensiveError, match="needs about"):
            run(model, operation, time_limit=1)


def test_limits_are_checked_and_bind_small_queries_too():
    with pytest.raises(InvalidQueryError, match="memory must be a positive"):
        run(student(), Marginals(), memory=0)
    for limits in ({"memory": 16}, {"time_limit": 1e-9}):
        with pytest.raises(TooExpensiveError):
            run(student(), Marginals(), **limits)


@pytest.mark.parametrize("operation", [Marginals(), MAP(), Joint(["x0_0", "x7_7"]), PartitionFunction()])
def test_a_small_budget_gives_the_same_answer_within_it(operation):
    model, memory = grid(15), 2**19
    assert estimate(model, operation).memory > 2 * memory >= 2 * estimate(model, operation, memory).memory
    roomy, tight = operation.dump(run(model, operation)), operation.dump(run(model, operation, memory=memory))
    for key, value in roomy.items():
        if key == "marginals":
            assert flat(tight[key]) == pytest.approx(flat(value), abs=1e-12)
        else:
            assert tight[key] == (value if key in ("assignment", "states", "variables") else pytest.approx(value))


def test_conditioning_allocates_no_more_than_the_budget():
    model, memory = grid(20), 2**26
    assert estimate(model, PartitionFunction()).memory > memory
    tracemalloc.start()
    run(model, PartitionFunction(), memory=memory)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert memory / 8 < peak <= memory


def test_a_query_that_needs_logs_is_cut_to_fit_too():
    extremes = [Factor({"x5_5": 2, "x5_6": 2}, cells) for cells in ([1, 1e-200, 1, 1], [1e-200, 1, 1e-200, 1e-200]) * 3]
    model, memory = MarkovNetwork([*grid(13).factors, *extremes]), 2**21
    assert estimate(model, Marginals(engine="elimination")).memory > 2 * memory
    expected = flat(run(model, Marginals(engine="elimination")))
    for engine in (None, "elimination"):
        assert flat(run(model, Marginals(engine=engine), memory=memory)) == pytest.approx(expected, abs=1e-10)


def test_samples_are_drawn_piece_by_piece_when_the_whole_does_not_fit(monkeypatch):
    model, evidence = grid(9), {"x4_4": 1}
    whole = estimate(model, Sample(0, evidence=evidence)).memory
    monkeypatch.setattr(sampling, "PIECE_MEMORY", whole // 2)
    assert estimate(model, Sample(0, evidence=evidence)).memory <= whole // 2
    drawn = run(model, Sample(40_000, evidence=evidence))
    for name, marginal in run(model, Marginals(evidence=evidence)).items():
        assert drawn.positions[name][:20_000].mean() == pytest.approx(marginal["1"], abs=0.015)
    assert drawn == run(model, Sample(40_000, evidence=evidence), memory=2**27, time_limit=30)


def test_tapes_are_bounded_over_all_models(monkeypatch):
    def taped_model(seed):
        model = grid(3, seed)
        model.derived(CompiledEngine).habits.record((Task.MARGINALS, (), ("x0_0",)), 0.01, 100, Budget())
        return model

    bound = 3 * taped_model(0).derived(CompiledEngine).habits.bytes
    monkeypatch.setattr(habits, "MAX_TAPE_BYTES", bound)
    models = [taped_model(seed) for seed in range(8)]
    tapes = [tape for model in models for tape in model.derived(CompiledEngine).habits.tapes.values()]
    assert 0 < sum(tape.bytes for tape in tapes) <= bound


def test_unobserved_findings_of_a_diagnosis_network_are_not_joined():
    random = np.random.default_rng(0)
    causes = [binary(f"d{i}", [0.9]) for i in range(120)]
    findings = [
        binary(f"f{i}", random.random(16).round(3), {f"d{cause}": 2 for cause in random.permutation(120)[:4]})
        for i in range(300)
    ]
    model, evidence = BayesianNetwork(causes + findings), {f"f{i}": 0 for i in range(20)}
    marginals = run(model, Marginals(evidence=evidence), memory=2**28, time_limit=20)
    for name in ("d0", "f20", "f299"):
        assert marginals[name] == pytest.approx(run(model, Marginals([name], evidence, engine="elimination"))[name])


def test_a_running_kernel_stops_when_told():
    model, budget = grid(22), Budget(2**27)
    assert Marginals().estimate(model, budget).seconds > 1
    threading.Timer(0.2, budget.stop, [JobCancelledError("Stopped.")]).start()
    with pytest.raises(JobCancelledError):
        Marginals().compute(model, budget)


@pytest.mark.parametrize(
    "operation",
    [Marginals(evidence={"x3_3": 1}), MAP(), Joint(["x0_0", "x7_7"]), Probability({"x1_1": {0: 2, 1: 0.5}})],
)
def test_pieces_survive_json_and_merge_to_the_whole(operation, monkeypatch):
    monkeypatch.setattr(sharing, "SHARE_SECONDS", 0.002)
    model, budget = grid(17), Budget(2**21)
    parts = [decode_operation(encode_operation(part)) for part in operation.split(model, budget)]
    assert len(parts) > 2
    merged = operation.merge(model, (part.load(part.dump(part.compute(model, budget))) for part in parts))
    whole = run(model, operation)
    if isinstance(operation, Marginals):
        assert flat(merged) == pytest.approx(flat(whole), abs=1e-12)
    elif isinstance(operation, Joint):
        assert merged.cells == pytest.approx(whole.cells)
    else:
        assert merged.log_probability == pytest.approx(whole.log_probability)
    assert not Marginals().split(student(), Budget())


def test_workers_share_the_pieces_of_a_hard_query(postgres_url, broker_url):
    model, operation, memory = grid(22), Marginals(["x0_0", "x11_11"]), 2**27
    with Store(postgres_url, broker_url) as store, Worker(postgres_url, broker_url):
        store.commit("lattice", model)
        job = store.submit("lattice", operation, memory=memory)
        shared = job.result(timeout=200)
        assert job.progress().done == job.progress().total > 1
    assert flat(shared) == pytest.approx(flat(run(model, operation)), abs=1e-12)
