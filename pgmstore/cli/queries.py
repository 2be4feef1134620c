"""The commands that ask a model about probabilities."""

import math
import sys
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from pgmstore.cli.evidence import EvidenceOptions
from pgmstore.cli.options import Engine, with_option_groups
from pgmstore.cli.output import bar, counted, note, print_json, print_table, printable, say
from pgmstore.cli.running import Request
from pgmstore.inference.results import Explanation, Posteriors
from pgmstore.model.display import cell_text
from pgmstore.model.factor import Factor
from pgmstore.operations.joint import Joint
from pgmstore.operations.map import MAP
from pgmstore.operations.marginals import Marginals
from pgmstore.operations.partition import PartitionFunction
from pgmstore.operations.probability import Probability
from pgmstore.operations.sample import Sample
from pgmstore.operations.value_of_information import ValueOfInformation

Targets = Annotated[
    list[str] | None, typer.Argument(metavar="TARGET", help="The variables to ask about; by default, all.")
]


@with_option_groups
def query(
    request: Request,
    targets: Targets = None,
    *,
    evidence: EvidenceOptions,
    joint: Annotated[bool, typer.Option("--joint", help="One table over all the targets together.")] = False,
    engine: Engine = None,
) -> None:
    """Print the posterior of each target."""
    if joint and not targets:
        raise typer.BadParameter("--joint needs at least one TARGET.")
    if joint:
        request.answer(Joint(tuple(targets or ()), evidence.read(request), engine=engine), _print_joint)
    else:
        request.answer(
            Marginals(tuple(targets or ()), evidence.read(request), engine=engine), _print_marginals
        )


@with_option_groups
def most_probable(
    request: Request, targets: Targets = None, *, evidence: EvidenceOptions, engine: Engine = None
) -> None:
    """Print the most probable joint assignment.

    With targets, the other variables are summed out. With none, every unobserved variable is assigned.
    """

    def present(result: Explanation) -> None:
        print_table(["variable", "state"], result.assignment.items())
        say(f"\nProbability {_number(result.probability, result.log_probability)}")

    request.answer(MAP(tuple(targets or ()), evidence.read(request), engine=engine), present)


@with_option_groups
def probability(request: Request, evidence: EvidenceOptions, engine: Engine = None) -> None:
    """Print the probability of the evidence."""
    request.answer(
        Probability(evidence.read(request), engine=engine),
        lambda result: say(f"Probability {_number(result.probability, result.log_probability)}"),
    )


@with_option_groups
def partition(request: Request, evidence: EvidenceOptions, engine: Engine = None) -> None:
    """Print the total weight that agrees with the evidence."""
    request.answer(
        PartitionFunction(evidence.read(request), engine=engine),
        lambda result: say(f"Z = {_number(result.value, result.log_value, digits=12)}"),
    )


@with_option_groups
def advise(
    request: Request,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The variable that you want to know.")],
    candidates: Annotated[
        list[str] | None,
        typer.Argument(metavar="CANDIDATE", help="What could be observed; by default, all that is not yet."),
    ] = None,
    *,
    evidence: EvidenceOptions,
    engine: Engine = None,
) -> None:
    """Rank what to observe next, by the expected bits gained about a target."""

    def present(gains: Mapping[str, float]) -> None:
        best = max(gains.values(), default=0) or 1
        rows = [(name, f"{bits:.6f}", bar(bits / best)) for name, bits in gains.items()]
        print_table(["observe", "bits", ""], rows, right=[1])

    request.answer(
        ValueOfInformation(target, evidence.read(request), tuple(candidates or ()), engine=engine), present
    )


@with_option_groups
def sample(
    request: Request,
    evidence: EvidenceOptions,
    rows: Annotated[int, typer.Option("--rows", "-n", metavar="N", help="How many cases to draw.")] = 10,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same cases.")] = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .csv, .tsv or .parquet.")
    ] = None,
) -> None:
    """Draw cases from the posterior.

    Without --output they are printed: as a table on a terminal, and otherwise as CSV.
    """
    from pgmstore.tables.writing import format_of, write_batches

    if output and request.detach:
        raise typer.BadParameter("--output needs the result, so it goes without --detach.")
    if output:
        format_of(output)
    samples, record = request.run(Sample(rows, seed, evidence.read(request)))
    if output:
        samples.write(output)
        note(printable(f"Wrote {counted(rows, 'row')} to {output}."))
    if request.json:
        print_json(record)
    elif not output and sys.stdout.isatty():
        print_table(list(samples.variables), islice(samples.rows(), 1, None))
    elif not output:
        table = samples.to_arrow()
        write_batches(sys.stdout.buffer, "csv", table.schema, table.to_batches())


def _print_marginals(marginals: Posteriors) -> None:
    rows = [
        (name if place == 0 else "", state, _share(share), bar(share))
        for name, posterior in marginals.items()
        for place, (state, share) in enumerate(posterior.items())
    ]
    heading = "approximately" if marginals.approximation else "probability"
    print_table(["variable", "state", heading, ""], rows, right=[2])
    if marginals.approximation:
        facts = dict(marginals.approximation)
        if errors := facts.pop("standard_errors", None):
            facts["largest standard error"] = max(max(row.values()) for row in errors.values())
        say(f"\nApproximate: {', '.join(f'{fact} {cell_text(value)}' for fact, value in facts.items())}.")


def _print_joint(joint: Factor) -> None:
    _, *rows = joint.rows()
    print_table(
        [*joint.variables, "probability", ""],
        (
            [*row[:-1], _share(share), bar(share)]
            for row, share in zip(rows, joint.cells.tolist(), strict=True)
        ),
        right=[len(joint.variables)],
    )


def _share(probability: float) -> str:
    """Six decimals, unless they would make something possible look impossible."""
    return f"{probability:.2e}" if 0 < probability < 1e-5 else f"{probability:.6f}"


def _number(value: float, log: float, digits: int = 6) -> str:
    """A number and its natural logarithm, which also gives the digits of one beyond the range of a double."""
    if math.isfinite(log) and not 1e-300 < value < 1e300:
        exponent, fraction = divmod(log / math.log(10), 1)
        return f"{10**fraction:.6g}e{exponent:+.0f} (log {log:.10g})"
    return f"{value:.{digits}g} (log {log:.10g})"
