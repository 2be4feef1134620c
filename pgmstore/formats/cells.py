"""A table's cells, from text and to text, exact to the bit."""

import msgspec
import numpy as np

from pgmstore.errors import InvalidModelError
from pgmstore.formats.limits import require_size
from pgmstore.formats.text import NotANumber
from pgmstore.model.network import Network
from pgmstore.model.table import Floats, Table

_ROWS_AT_ONCE = 2**14


def split_words(text: str) -> list[str]:
    """What stands between spaces and commas."""
    return text.replace(",", " ").split()


def parse_cells(words: list[str], count: int, owner: str) -> Floats:
    """The `count` numbers of a table."""
    try:
        cells = np.array(words, dtype=np.float64)
    except ValueError:
        raise NotANumber(next(word for word in words if not is_number(word)), owner) from None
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
    """Each row of a matrix, as the shortest decimals that read back the same.

    It goes by pieces, so that a table too large for a file is refused before it fills the memory.
    """
    pieces, size = [], 0
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        pieces.append(msgspec.json.encode(rows[start : start + _ROWS_AT_ONCE].tolist())[2:-2].decode())
        require_size(size := size + len(pieces[-1]) - 2 * pieces[-1].count("["))
    return [row for piece in pieces for row in piece.replace("],[", "\n").replace(",", separator).split("\n")]
