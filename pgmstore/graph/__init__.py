"""Algorithms on graphs of names, with no numbers.

A graph is a mapping from every node to its parents, its children or its neighbours. Results follow the
order of the mappings and never that of a set, so they are the same on every run.
"""

from collections.abc import Collection, Mapping

Adjacency = Mapping[str, Collection[str]]
