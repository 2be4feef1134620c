"""Bulk answers against single queries, on the public networks."""

import math

import numpy as np
import pytest

from pgmstore import MAP, BayesianNetwork, Bulk, Marginals, Probability, Sample, TabularCPD, read, run
from tests.data import NETWORKS, network_path

SENSORS = [f"sensor{number}" for number in range(120)]
ROWS = 80  # enough, with blanks and without, for the kernel to put rows in lanes


def with_hard_cases(model, watched):
    """Sensors that make evidence underflow when they all fire, and a witness that can be contradicted."""
    parent = {watched: model.variables[watched]}
    rare = 1e-4 * (1 + np.arange(len(parent[watched])) / 100)
    sensors = [TabularCPD(name, ["off", "on"], [1 - rare, rare], parent) for name in SENSORS]
    witness = TabularCPD("witness", parent[watched], np.eye(len(rare)), parent)
    return BayesianNetwork([*model.tables, *sensors, witness])


def draw(model, columns, random):
    """Distinct cases, half with blanks. Of each kind, the first is impossible and the second underflows."""
    watched, cases = columns[0], []
    for number, row in enumerate(run(model, Sample(ROWS, seed=7)).to_arrow().to_pylist()):
        kept = [name for name in columns if name == watched or number % 2 or random.random() > 0.3]
        readings = {name: "on" if number // 2 == 1 or place == number else "off" for place, name in enumerate(SENSORS)}
        contrary = next(state for state in model.variables[watched] if state != row[watched])
        cases.append({name: row[name] for name in kept} | readings)
        cases[-1]["witness"] = contrary if number < 2 else row[watched]
    return [*cases, cases[5]]


@pytest.mark.parametrize("name", NETWORKS)
def test_bulk_equals_single_queries(name):
    plain, random = read(network_path(name)), np.random.default_rng(7)
    columns = random.permutation(list(plain.variables))[: max(len(plain.variables) // 4, 2)].tolist()
    model, cases = with_hard_cases(plain, columns[0]), draw(plain, columns, random)
    variables = model.variables

    marginals, explanations, likelihoods = (
        run(model, Bulk(question, cases)).to_arrow() for question in (Marginals(), MAP(), Probability())
    )

    posteriors = np.array([marginals[f"P({variable}={state})"].to_numpy() for variable, state in variables.pairs])
    logs = likelihoods["log_probability"].to_numpy()
    assert list(logs[:2]) == [-math.inf] * 2 and all(-math.inf < log < -1000 for log in logs[2:4])
    for table in (marginals, explanations):
        assert ["impossible" in (error or "") for error in table["error"].to_pylist()] == list(logs == -math.inf)
    for row in [*range(2, 8), *range(8, ROWS, 9), ROWS]:
        evidence = cases[row]
        assert logs[row] == pytest.approx(run(model, Probability(evidence)).log_probability, abs=1e-9)
        single = run(model, Marginals(evidence=evidence))
        expected = [probability for variable in variables for probability in single[variable].values()]
        np.testing.assert_allclose(posteriors[:, row], expected, rtol=0, atol=1e-9)

        best, found = run(model, MAP(evidence=evidence)), explanations.slice(row, 1).to_pylist()[0]
        assignment = {variable: found[f"MAP({variable})"] for variable in variables}
        assert assignment.items() >= evidence.items()
        joint = run(model, Probability(assignment)).log_probability
        assert joint == pytest.approx(logs[row] + best.log_probability, abs=1e-8), "ties may differ"
        assert found["probability"] == pytest.approx(best.probability, rel=1e-8, abs=1e-300)
