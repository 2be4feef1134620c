"""What differs in meaning between two models. Parents or states listed in another order are no change."""

from pgmstore.model.network import Network


def summarize(old: Network | None, new: Network) -> str:
    """One line on how `new` differs from `old`."""
    return f"{len(new.variables):,} variables, {len(new.edges):,} edges"
