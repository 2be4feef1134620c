"""Answers from the whole joint table, with none of pgmstore's algebra."""

import numpy as np


def weights(model, evidence=None):
    """The weight of every assignment, times its likelihood: an axis per variable, in the model's order."""
    axis = {name: place for place, name in enumerate(model.variables)}
    operands = [np.ones(model.variables.sizes), list(axis.values())]
    for factor in model.factors:
        operands += [factor.values, [axis[name] for name in factor.variables]]
    for name, finding in (evidence or {}).items():
        states = model.variables[name]
        row = [finding[state] if isinstance(finding, dict) else float(state == finding) for state in states]
        operands += [np.array(row), [axis[name]]]
    return np.einsum(*operands, list(axis.values()))


def joint(model, targets=None, evidence=None):
    """The posterior of the targets, an axis each. By default they are all the variables."""
    names = list(model.variables)
    table = weights(model, evidence)
    kept = [names.index(name) for name in (names if targets is None else targets)]
    return np.einsum(table, range(len(names)), kept) / table.sum()
