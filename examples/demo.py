"""Commit a model, query it as a job, and get the same answer from the cache.

Run it as `make demo`, or on a file of your own as `make demo MODEL=file`. Its SQLite store is temporary.
"""

import sys
import tempfile
import time
from pathlib import Path

from pgmstore import Marginals, PgmstoreError, Sample, Store, estimate, read, run

EXAMPLE = Path(__file__).with_name("espresso.bif")


def question_for(model):
    """Ask about a model's first variables, having observed its last two in a case that can happen."""
    names = list(model.variables)
    _, states = run(model, Sample(1)).rows()
    observed = list(zip(names, states, strict=True))[1:][-2:]
    return names[: len(names) - len(observed)][:5], dict(observed)


def ask(store, targets, evidence):
    start = time.perf_counter()
    job = store.submit("demo", Marginals(targets, evidence))
    posteriors = job.result()
    milliseconds = 1000 * (time.perf_counter() - start)
    origin = "came from the cache" if job.cached else "was computed"
    print(f"   Job {job.id}: the answer {origin} in {milliseconds:,.0f} ms.")
    return posteriors


def main(path):
    sys.stdout.reconfigure(line_buffering=True)  # keeps its order with the notices on standard error
    model = read(path)
    if path == EXAMPLE:
        targets, evidence = ["Scale", "Grind", "Pump"], {"Taste": "sour", "Flow": "slow"}
    else:
        targets, evidence = question_for(model)

    with tempfile.TemporaryDirectory() as folder:
        database = f"sqlite:///{folder}/demo.db"
        print(f"1. Commit {path.name}, which has {len(model.variables):,} variables.")
        with Store(database, broker_url="") as store:
            version = store.commit("demo", model, message="The first version")
            print(f"   Stored as {version.ref}, with the digest {version.digest[:12]}.")

            print(f"\n2. Ask for exact posteriors, given {evidence}.")
            print(f"   The plan needs {estimate(model, Marginals(targets, evidence))}.")
            print(f"\n{ask(store, targets, evidence)}")

        print("\n3. Open the database anew, and ask again with the evidence in another order.")
        with Store(database, broker_url="") as store:
            ask(store, targets, dict(reversed(evidence.items())))

    command = Path(sys.executable).with_name("pgmstore")
    print(f"\nNext, on the command line:\n   {command} commit demo {path}\n   {command} query demo")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).expanduser() if len(sys.argv) > 1 else EXAMPLE)
    except (PgmstoreError, OSError) as error:
        sys.exit(f"Error: {error}")
