"""An audit: after thirty versions, who changed one number, what did that do, and which jobs used it?

Run it as `python examples/audit.py`. Its store is temporary. docs/audit.md has the same steps as commands.
"""

import tempfile
from pathlib import Path

from pgmstore import Marginals, Store, read

HERE = Path(__file__).parent
TURNS = [("modelling", "Water"), ("support", "Beans"), ("workshop", "Descaled")]


def make_history(store):
    """Three teams take turns. Each version goes live and answers a call. One has a slip that nobody mentions."""
    model = read(HERE / "espresso.bif")
    for number, (author, variable) in enumerate(TURNS * 10, start=1):
        share = 0.5 + number / 200
        model = model.replace(model.cpds[variable].with_column({}, [share, 1 - share]))
        if number == 17:
            model = model.replace(model.cpds["Noise"].with_column({"Pump": "worn"}, [0.98, 0.02]))
        store.commit("espresso", model, message=f"Refit {variable}", author=author)
        store.set_alias("espresso", "prod", number, author=author)
        store.run("espresso@prod", Marginals(["Pump"], {"Noise": "rattling"}), tag=f"call-{number}")


def audit(store):
    print("1. Who set P(Noise=rattling | Pump=worn)?")
    cells = store.blame("espresso@prod", "Noise")
    [cell] = [cell for cell in cells if cell.states == {"Noise": "rattling", "Pump": "worn"}]
    print(f"   {cell.author} set it to {cell.value} in version {cell.version}, saying {cell.message!r}.")
    before, after = f"espresso@{cell.version - 1}", f"espresso@{cell.version}"

    print("2. What did that do to the answers?")
    impact = store.impact(before, after, ["Pump"], HERE / "machines.csv")
    worst = impact.worst_rows[0]
    print(f"   The diagnosis flipped for {impact.flipped} of {impact.cases} machines.")
    print(f"   Machine {worst.case['machine']} went from {worst.largest.was} to {worst.largest.now}.")

    print("3. Which jobs used it?")
    faulty = cell.version, store.resolve("espresso").number
    jobs = store.jobs("espresso", versions=faulty).jobs
    print(f"   {len(jobs)} jobs, from {jobs[-1].tag} to {jobs[0].tag}.")
    mended = store.load("espresso@prod").replace(store.load(before).cpds["Noise"])
    review = store.replay_answers("espresso", mended, versions=faulty)
    print(f"   With the old number, {review.flipped} of their {review.answers} answers would have been different.")

    print("4. Is the history as it was written?")
    print("   Yes." if store.verify().ok else "   No.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Store(f"sqlite:///{folder}/audit.db", broker_url="") as store:
        make_history(store)
        audit(store)
