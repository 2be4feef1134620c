"""Model files and drawings.

A format is a module with `parse(data, encoding) -> Network` and `serialize(model) -> str`,
and a line in `FORMATS`.
"""

import gzip
import os
import re
from importlib import import_module
from typing import TYPE_CHECKING, Final, NamedTuple

from pgmstore.errors import InvalidModelError, InvalidQueryError, suggest
from pgmstore.formats.files import atomic_write, decompress, read_bytes
from pgmstore.formats.limits import require_size
from pgmstore.formats.text import Malformed

if TYPE_CHECKING:
    from pgmstore.model.network import Network


class Format(NamedTuple):
    title: str
    extensions: tuple[str, ...]
    signature: bytes
    """Found near the start of such a file. It improves messages, and never chooses a reader."""
    holds_markov: bool = False


FORMATS: Final = {
    "bif": Format("BIF", (".bif",), rb"type\s+discrete"),
    "xmlbif": Format("XMLBIF", (".xmlbif", ".bifxml", ".xml"), rb"<(BIF|NETWORK)[\s>]"),
    "net": Format("Hugin NET", (".net", ".oobn"), rb"\b(states|node_size)\s*=\s*\("),
    "xdsl": Format("GeNIe XDSL", (".xdsl",), rb"<smile[\s>]"),
    "uai": Format("UAI", (".uai",), rb"(?m)^(MARKOV|BAYES)\s+\d", holds_markov=True),
    "json": Format("JSON", (".json",), rb'"format"\s*:\s*"pgmstore"', holds_markov=True),
}


def read(path: str | os.PathLike[str], format: str | None = None, encoding: str | None = None) -> "Network":
    """The model in a file, which may be gzipped. Without `format`, the extension chooses it."""
    return parse(read_bytes(path), format, encoding, name=os.fspath(path))


def write(model: "Network", path: str | os.PathLike[str], format: str | None = None) -> None:
    """Save a model, gzipped if the name ends in `.gz`. The file appears whole or not at all."""
    name = os.fspath(path)
    data = serialize(model, choose_format(name, format))
    with atomic_write(path) as file:
        file.write(gzip.compress(data, 6, mtime=0) if name.lower().endswith(".gz") else data)


def parse(data: bytes, format: str | None = None, encoding: str | None = None, name: str = "") -> "Network":
    """The model in a file's bytes. `name` is the file's, and stands at the head of any error."""
    format = choose_format(name, format)
    try:
        data = decompress(data)
        model: Network = import_module(f"{__name__}.{format}").parse(data, encoding)
    except InvalidModelError as error:
        message = _located(error, name or f"The {FORMATS[format].title} file")
        raise InvalidModelError(message + _other_format(data, format)) from None
    return model


def serialize(model: "Network", format: str) -> bytes:
    """The bytes of a model's file."""
    format = choose_format("", format)
    if model.kind == "markov" and not FORMATS[format].holds_markov:
        raise InvalidModelError(
            f"{FORMATS[format].title} cannot hold a Markov network. "
            "Write it as JSON or UAI, or convert it to a Bayesian network first."
        )
    data: bytes = import_module(f"{__name__}.{format}").serialize(model).encode()
    require_size(len(data))
    return data


def read_evidence(path: str | os.PathLike[str], model: "Network") -> dict[str, str]:
    """The observations in a UAI evidence file, which gives the model's variables and states by position."""
    from pgmstore.formats.uai_evidence import parse_evidence

    try:
        return parse_evidence(decompress(read_bytes(path)), model.variables)
    except InvalidModelError as error:
        raise InvalidQueryError(_located(error, os.fspath(path))) from None


def choose_format(name: str, format: str | None = None) -> str:
    """The key in `FORMATS` that `format` means or, without it, the extension of the file `name`."""
    wanted = "." + (format or name).lower().removesuffix(".gz").rpartition(".")[2]
    for key, candidate in FORMATS.items():
        if wanted in candidate.extensions:
            return key
    if format:
        raise InvalidModelError(f"{format!r} is not a model format. {suggest(format, FORMATS)}")
    raise InvalidModelError(f"The name {name!r} does not tell the format, so pass --format. {suggest(wanted, FORMATS)}")


def _located(error: InvalidModelError, name: str) -> str:
    return f"{name}, line {error.line}: {error}" if isinstance(error, Malformed) else f"{name}: {error}"


def _other_format(data: bytes, tried: str) -> str:
    """A hint for a file that is plainly not in the format that was tried."""
    matches = [key for key, format in FORMATS.items() if re.search(format.signature, data[:65536])]
    if not matches or tried in matches:
        return ""
    found = matches[0]
    return f" The file looks like {FORMATS[found].title}, not {FORMATS[tried].title}: pass --format {found}."
