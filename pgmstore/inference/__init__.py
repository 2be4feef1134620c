"""Elimination orders, plans, kernels and the engines that use them."""


def warm_up() -> None:
    """Compile the kernels, or load them from disk, so that no query has to wait for that."""
    from pgmstore.inference.ordering import hypergraph_of, quick_order

    quick_order(hypergraph_of([2], [[0]]))
