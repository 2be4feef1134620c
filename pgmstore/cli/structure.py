"""The commands about a model's graph."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer

from pgmstore.cli.options import Json, Message, output_option, with_option_groups, writable
from pgmstore.cli.output import note, print_json, print_table, printable, say
from pgmstore.cli.results import print_result
from pgmstore.cli.running import Request
from pgmstore.cli.source import Source, open_store
from pgmstore.model.bayesian import BayesianNetwork
from pgmstore.model.markov import MarkovNetwork
from pgmstore.model.network import Network
from pgmstore.operations.convert import Convert
from pgmstore.operations.triangulate import HEURISTIC_NAMES, Triangulate, Triangulation


@with_option_groups
def independent(
    source: Source,
    x: Annotated[str, typer.Argument(metavar="X", help="A variable, or several joined by commas.")],
    y: Annotated[str, typer.Argument(metavar="Y", help="The same.")],
    given: Annotated[list[str] | None, typer.Option(metavar="Z", help="What is known. Repeatable.")] = None,
    json: Json = False,
) -> None:
    """Say whether the graph makes X independent of Y.

    If it does not, print a trail along which one can tell about the other.
    """
    name, model = source.open()
    first, second, known = source.names([x]), source.names([y]), source.names(given)
    trail = model.active_trail(first, second, known)
    if json:
        question = {"model": name, "x": first, "y": second, "given": known}
        print_json(question | {"independent": trail is None, "trail": trail})
        return
    verdict = "Yes: the graph makes" if trail is None else "No: the graph does not make"
    condition = f" given {', '.join(known)}" if known else ""
    say(printable(f"{verdict} {', '.join(first)} independent of {', '.join(second)}{condition}."))
    if trail is not None:
        say(printable(f"Active trail: {trail[0]}{''.join(_steps(model, trail))}"))


@with_option_groups
def triangulate(
    request: Request,
    heuristic: Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(HEURISTIC_NAMES)}.")] = "best",
    order: Annotated[
        list[str] | None, typer.Option(metavar="VAR,...", help="Your own order of elimination, of every variable.")
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Try every heuristic, and print a table.")] = False,
) -> None:
    """Make the graph chordal, and print its junction tree."""
    if not compare:
        request.answer(Triangulate(heuristic, tuple(request.names(order)) if order else None))
        return
    if order or heuristic != "best" or request.estimate or request.detach:
        raise typer.BadParameter("--compare goes without --heuristic, --order, --estimate and --detach.")
    answers = {name: request.run(Triangulate(name)) for name in HEURISTIC_NAMES}
    if request.json:
        print_json({name: record for name, (_, record) in answers.items()})
        return
    results = {name: result for name, (result, _) in answers.items()}
    least = min(result.total_size for result in results.values())
    print_table(
        ["heuristic", "width", "edges added", "cliques", "total size", "× least"],
        (
            [name, it.width, len(it.fill_edges), len(it.cliques), f"{it.total_size:,}", _ratio(it, least)]
            for name, it in sorted(results.items(), key=lambda item: (item[1].total_size, item[1].width))
        ),
        right=[4, 5],
    )


@with_option_groups
def convert(
    request: Request,
    to: Annotated[str, typer.Option(metavar="KIND", help="markov or bayesian.")],
    output: Annotated[Path | None, output_option("Write the new model to this file.", writable)] = None,
    commit: Annotated[
        str | None, typer.Option(metavar="NAME", help="Store the new model, with its source and job on record.")
    ] = None,
    message: Message = "",
) -> None:
    """Convert to the other kind of network, with the same joint."""
    from pgmstore.formats import choose_format, write

    if request.detach and (output or commit):
        raise typer.BadParameter("--output and --commit need the result, so they go without --detach.")
    if output:
        choose_format(str(output))
    if commit is not None:
        from pgmstore.database.history.references import checked_name

        checked_name(commit)  # before any work is done, or any file written
    kind: Any = to.strip().lower()
    result, record = request.run(Convert(kind))
    source = record["model"]  # the version that the job read, whatever was committed since
    original = request.load() if request.is_file else Source(source).load()
    model = _annotated_like(original, result.model)
    if output:
        write(model, output)
    if commit:
        with open_store() as store:
            version = store.commit(
                commit,
                model,
                message=message or f"Convert {source} to a {model.kind.title()} network",
                author=request.author,
                source=None if request.is_file else source,
                job=record["id"],
            )
        record["committed"] = version.ref
    if request.json:
        print_json(record)
        return
    print_result(result)
    if commit:
        say(f"Committed {version.ref}.")
    if output:
        note(printable(f"Wrote {output}."))
    elif not commit:
        note("Keep the new model with --output FILE or --commit NAME.")


def _steps(model: Network, trail: list[str]) -> Iterator[str]:
    edges = set(model.edges)
    for step in pairwise(trail):
        yield f" {'--' if model.kind == 'markov' else '->' if step in edges else '<-'} {step[1]}"


def _ratio(result: Triangulation, least: int) -> str:
    return f"{result.total_size / least:,.2f}" if result.total_size < least * 10**9 else "over 10^9"


def _annotated_like(original: Network, model: Network) -> Network:
    tables: Any = model.tables
    if model.kind == "bayesian":
        return BayesianNetwork(tables, original.annotations)
    return MarkovNetwork(tables, model.variables, original.annotations)
