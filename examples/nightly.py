"""A nightly run: a messy spreadsheet and a SQL source, through a change of model that renames a state.

Run it as `python examples/nightly.py`. Its files are temporary, and `run_schedule` stands in for the night.
docs/bulk.md has the commands.
"""

import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

import openpyxl

from pgmstore import Bulk, CaseSet, Marginals, Sql, Store, TabularCPD, read

MODEL = Path(__file__).with_name("espresso.bif").resolve()
REPORTS = Sql("service", "SELECT machine, water, noise FROM reports ORDER BY machine")


def export(store, word):
    """What the workshop and the service database give, where `word` is their name for a bad noise."""
    book = openpyxl.Workbook()
    for row in [
        ["Fleet check, week 12"],
        [],
        [None, "Machine", " water ", "NOISE", "Steam", "Checked by"],
        [None, "007", "Hard", "steady ", "weak", "early shift"],
        [],
        [None, "008", "soft", word.title(), "n/a", "late shift"],
    ]:
        book.active.append(row)
    book.save("fleet.xlsx")
    store.put_cases("fleet", "fleet.xlsx")

    with contextlib.closing(sqlite3.connect("service.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS reports (machine PRIMARY KEY, water, noise)")
        database.executemany("REPLACE INTO reports VALUES (?, ?, ?)", [("007", "hard", None), ("008", "soft", word)])


def night(store, title):
    print(title)
    for name in ("sheet", "database"):
        run = store.run_schedule(name, wait=True)
        if run.state == "succeeded":
            worn = store.schedule_result(name).to_arrow()["P(Pump=worn)"].to_pylist()
            print(f"   {name} on {run.model}: P(Pump=worn) = {[round(p, 3) for p in worn]}")
        else:
            print(f"   {name} on {run.model} failed: {run.error}")


def main(store):
    model = read(MODEL)
    store.commit("espresso", model, message="First model", author="modelling")
    store.set_alias("espresso", "prod", 1, author="operations")
    export(store, "rattling")
    for name, cases in (("sheet", CaseSet("fleet")), ("database", REPORTS)):
        question = Bulk(Marginals(["Pump"]), cases)
        store.add_schedule(name, "espresso@prod", question, "30 2 * * *", output="scores/{name}-{version}.csv")
    night(store, "1. The first night.")

    noise = model.cpds["Noise"]
    renamed = model.replace(TabularCPD("Noise", ["steady", "loud"], noise.values, noise.parents))
    store.commit("espresso", renamed, message="Call rattling loud", author="modelling")
    impact = store.impact("espresso@prod", "espresso@2", ["Pump"], CaseSet("fleet"))
    print(f"2. Version 2 renames a state. It cannot answer {impact.lost} of the {impact.cases} cases.")

    store.set_alias("espresso", "prod", 2, author="operations", expect=1)
    night(store, "3. It goes live all the same.")

    export(store, "loud")
    night(store, "4. The sources take up the new name.")
    print("Written:", *sorted(path.name for path in Path("scores").iterdir()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["PGMSTORE_SOURCE_SERVICE"] = f"sqlite:///{folder}/service.db"
        with Store(f"sqlite:///{folder}/nightly.db", broker_url="") as store:
            main(store)
