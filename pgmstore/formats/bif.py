"""The Bayesian Interchange Format, as bnlearn, JavaBayes, BNT, pgmpy and aGrUM write it."""

import re
from dataclasses import dataclass, field
from itertools import chain, product

import numpy as np

from pgmstore.errors import InvalidModelError
from pgmstore.formats.cells import distributions, format_rows, parse_cells, split_words
from pgmstore.formats.draft import Draft, Family, unsupported, unwritable
from pgmstore.formats.properties import add_properties, escape, format_properties, parse_properties, unescape
from pgmstore.formats.text import (
    UNDECODED,
    Scanner,
    decode,
    excerpt,
    require_decoded,
    token,
    without_comments,
)
from pgmstore.model.annotations import Note
from pgmstore.model.bayesian import BayesianNetwork
from pgmstore.model.table import Floats

_STRING = r'"[^"\n]*+"'
_IN_BRACES = rf'(?:[^{{}}"]++|{_STRING})*+'
_IN_PARENTHESES = rf'(?:[^()"]++|{_STRING})*+'
# A property runs to its semicolon or, where that was forgotten, to the line on which something else begins.
_FREE_TEXT = r'(?:[^;"\n]++|"[^"\n]*+"|"|\n\s*+(?!property\b|type\s+discrete|table\b|default\b|[(}]))*+'
_PROPERTY = rf"property\b(?P<property>{_FREE_TEXT});?"

_COMMENT = re.compile(rf"{_STRING}|\bproperty\s{_FREE_TEXT}|(?P<comment>//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z))")
_IN_FILE = token(
    rf"variable\b(?P<variable>{_IN_BRACES})\{{|probability\s*+\((?P<probability>{_IN_PARENTHESES})\)\s*+\{{"
    rf"|network\b(?P<network>{_IN_BRACES})\{{|{_PROPERTY}|(?P<close>\}})|;|(?P<end>\Z)"
)
_IN_VARIABLE = token(
    rf"type\s++discrete\s*+(?:\[\s*+(?P<count>\d{{1,9}})\s*+\])?[\s=]*+\{{(?P<states>{_IN_BRACES})\}}\s*+;?"
    rf"|type\s++(?!discrete)(?P<other>\w+)|{_PROPERTY}|(?P<close>\}})|;"
)
_IN_PROBABILITY = token(
    rf"(?P<rows>(?:\({_IN_PARENTHESES}\)[^;]*+;\s*+)++)|(?P<close>\}})"
    rf"|table\b(?P<table>[^;}}]*+);?|default\b(?P<default>[^;}}]*+);?|{_PROPERTY}|;"
)
_ROW = token(rf"\(({_IN_PARENTHESES})\)([^;]*+);")
_NAME = re.compile(r'"([^"]*)"|([^\s,|"]+)')
_BARE = re.compile(r'(?!property\Z)(?:[^\s,|"(){};/]|/(?![/*]))+')


@dataclass(slots=True)
class _Probability:
    """A block that waits until every variable is known. Its statements are kept by their kind."""

    head: re.Match[str]
    statements: dict[str | None, list[re.Match[str]]] = field(default_factory=dict)


def parse(data: bytes, encoding: str | None) -> BayesianNetwork:
    text = decode(data, encoding)
    with Scanner(without_comments(text, _COMMENT) if "//" in text or "/*" in text else text) as scanner:
        draft = Draft(scanner.line_at)
        for block in _read_blocks(scanner, draft):
            _add_table(scanner, draft, block)
        return draft.build()


def _read_blocks(scanner: Scanner, draft: Draft) -> list[_Probability]:
    """Add the variables, and return the tables. The `network` block may enclose the others."""
    blocks, properties, in_network = [], [], False
    while True:
        match = scanner.expect(_IN_FILE, "a network, variable or probability block")
        kind = match.lastgroup
        if kind == "variable":
            _read_variable(scanner, draft, match)
        elif kind == "probability":
            blocks.append(_read_probability(scanner, match))
        elif kind == "property":
            properties.append(match[kind])
        elif kind == "network":
            title = unescape(match[kind].strip().strip('"'))
            draft.title, in_network = "" if title == "unknown" else title, True
        elif kind == "close":
            if not in_network:
                raise InvalidModelError("This '}' closes no block.")
            in_network = False
        elif kind == "end":
            if in_network:
                raise InvalidModelError("The file ends inside its network block.")
            draft.comment = parse_properties(properties).get("comment", "")
            return blocks


def _read_variable(scanner: Scanner, draft: Draft, head: re.Match[str]) -> None:
    name, properties, declared = head["variable"].strip().strip('"'), [], False
    while (match := scanner.expect(_IN_VARIABLE, "a type, a property or '}'")).lastgroup != "close":
        if match.lastgroup == "states":
            count = int(match["count"]) if match["count"] else None
            states = _names(match["states"], count)
            if count not in (None, len(states)):
                raise InvalidModelError(f"{name!r} declares {count} states, but lists {len(states)}.")
            require_decoded(name, *states)
            draft.add_variable(name, states, head.start())
            declared = True
        elif match.lastgroup == "other":
            raise unsupported(name, match["other"].lower())
        elif match.lastgroup == "property":
            properties.append(match["property"])
    if not declared:
        raise InvalidModelError(f"The variable {name!r} has no type, and so no states.")
    if properties:
        add_properties(draft, name, properties)


def _read_probability(scanner: Scanner, head: re.Match[str]) -> _Probability:
    block = _Probability(head)
    while (match := scanner.expect(_IN_PROBABILITY, "a row, a table, a default or '}'")).lastgroup != "close":
        block.statements.setdefault(match.lastgroup, []).append(match)
    return block


def _add_table(scanner: Scanner, draft: Draft, block: _Probability) -> None:
    scanner.mark = place = block.head.start()
    header = block.head["probability"]
    names = _names(header, None)
    if '"' not in header and not all(map(draft.declares, names)):
        spaced = [name.strip() for name in header.replace("|", ",").split(",")]
        names = spaced if all(map(draft.declares, spaced)) else names
    if not names:
        raise InvalidModelError("This probability block names no variable.")
    family = draft.family(names[0], names[1:])

    tables, defaults, runs = (block.statements.get(kind, ()) for kind in ("table", "default", "rows"))
    if len(tables) + len(defaults) > 1 or (tables and runs):
        raise InvalidModelError(f"{family.owner} is given more than once in its block.")
    if tables:
        values = family.child_slowest(split_words(tables[0]["table"]))
    else:
        default = (
            family.distribution(split_words(defaults[0]["default"]), "The default") if defaults else None
        )
        rows = [row for run in runs for row in _ROW.findall(run["rows"])]
        try:
            columns, cells = _parse_rows(family, rows)
        except InvalidModelError:  # again, a row at a time, to learn the line
            for row in chain.from_iterable(_ROW.finditer(scanner.text, *run.span()) for run in runs):
                scanner.mark = row.start()
                _parse_rows(family, [(row[1], row[2])])
            raise
        values = family.from_rows(columns, cells, default)
    draft.add_table(family, values, place)


def _parse_rows(family: Family, rows: list[tuple[str, str]]) -> tuple[list[int], Floats]:
    """The columns and the numbers of labelled rows. Splitting them all in one go makes reading fast."""
    parents, size, owner = len(family.parents), len(family.states), f"A row of {family.child!r}"
    labels = _split_evenly([label for label, _ in rows], parents)
    if labels is None:
        each = [_names(label, parents) for label, _ in rows]
        if any(len(names) != parents for names in each):
            raise InvalidModelError(
                f"{owner} is labelled {excerpt(rows[0][0])}, but there are {parents} parents."
            )
        labels = list(chain.from_iterable(each))
    words = _split_evenly([numbers for _, numbers in rows], size)
    if words is None:
        cells = np.concatenate([family.distribution(split_words(numbers), "A row") for _, numbers in rows])
    else:
        cells = parse_cells(words, len(words), owner)
    return family.columns(labels, len(rows)), cells


def _split_evenly(texts: list[str], width: int) -> list[str] | None:
    """The words of all the texts, if each has `width` of them and none is quoted."""
    joined = " \0 ".join([*texts, ""])
    words = split_words(joined)
    if (
        '"' in joined
        or len(words) != len(texts) * (width + 1)
        or words[width :: width + 1].count("\0") != len(texts)
    ):
        return None
    del words[width :: width + 1]
    return words


def _names(text: str, count: int | None) -> list[str]:
    """The names in a list. Bare ones may hold spaces, where commas part them and give the expected count."""
    if '"' in text:
        return [quoted or bare for quoted, bare in _NAME.findall(text)]
    if count is None:
        return split_words(text.replace("|", " "))
    names = split_words(text)
    return [name.strip() for name in text.split(",")] if len(names) > count == text.count(",") + 1 else names


def serialize(model: BayesianNetwork) -> str:
    annotations = model.annotations
    title = escape(annotations.title) or "unknown"
    lines = [f"network {title} {{" if title.isascii() and title.isidentifier() else f'network "{title}" {{']
    lines += [*_property_lines(Note(comment=annotations.comment)), "}"]
    states = {name: list(map(_spell, states)) for name, states in model.variables.items()}
    for name, own in states.items():
        lines += [f"variable {_spell(name)} {{", f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};"]
        lines += [*_property_lines(annotations.variables.get(name, Note())), "}"]
    for name, cpd in model.cpds.items():
        rows = format_rows(distributions(model, cpd), ", ")
        if cpd.parents:
            labels = product(*(states[parent] for parent in cpd.parents))
            lines.append(f"probability ( {_spell(name)} | {', '.join(map(_spell, cpd.parents))} ) {{")
            lines += [f"  ({', '.join(label)}) {row};" for label, row in zip(labels, rows, strict=True)]
        else:
            lines += [f"probability ( {_spell(name)} ) {{", f"  table {rows[0]};"]
        lines.append("}")
    return "\n".join(lines) + "\n"


def _property_lines(note: Note) -> list[str]:
    return [f"  property {text};" for text in format_properties(note)]


def _spell(name: str) -> str:
    if re.search(f'["\n\r{UNDECODED}]', name):
        raise unwritable(name, "BIF", "it has no way to spell a double quote, a line break or U+FFFD")
    return name if _BARE.fullmatch(name) else f'"{name}"'
