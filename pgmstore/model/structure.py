"""The questions that a network's graph answers."""

from pgmstore.model.network import Network


class BayesianStructure(Network):
    """What the directed graph of a Bayesian network says."""


class MarkovStructure(Network):
    """What the undirected graph of a Markov network says."""
