"""A table's cells, from text and to text, exact to the bit."""

import msgspec
import numpy as np

from pgmstore.errors import InvalidModelError
from pgmstore.formats.text import excerpt
from pgmstore.model.network import Network
from pgmstore.model.table import Floats, Table


def split_words(text: str) -> list[str]:
    """What stands between spaces and commas."""
    return text.replace(",", " ").split()


def parse_cells(words: list[str], count: int, owner: str) -> Floats:
    """The `count` numbers of a table."""
    try:
        cells = np.array(words, dtype=np.float64)
    except ValueError:
        word = next(word for word in words if not is_number(word))
        raise InvalidModelError(f"{owner} has {excerpt(word)}, which is not a number.") from None
    if len(cells) != count:
        raise InvalidModelError(f"{owner} has {len(cells):,} numbers, but needs {count:,}.")
    return cells


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def aligned_cells(model: Network, table: Table) -> Floats:
    """The cells as given, but with states in their variables' own order: most formats know no other."""
    return table._cells_in_states_of(model.variables)


def distributions(model: Network, cpd: Table) -> Floats:
    """A CPD with a row per combination of the parents' states, the last parent fastest."""
    return aligned_cells(model, cpd).reshape(cpd.scope.sizes[0], -1).T


def format_rows(rows: Floats, separator: str = " ") -> list[str]:
    """Each row of a matrix, as the shortest decimals that read back the same."""
    return (
        msgspec.json.encode(rows.tolist())[2:-2]
        .decode()
        .replace("],[", "\n")
        .replace(",", separator)
        .split("\n")
    )
