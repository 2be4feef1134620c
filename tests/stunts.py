"""An operation that does what a test tells it to. `python -m tests.stunts` is the command, knowing this kind."""

import os
import signal
import sys
import time
from pathlib import Path

from pgmstore import InvalidQueryError, operations
from pgmstore.operations.base import Operation

COMMAND = (sys.executable, "-m", "tests.stunts")


class Stunt(Operation, frozen=True, tag="stunt"):
    """Its result is `value`, or with `parts` the list of theirs.

    With a `gate`, each start is noted in that file, and the stunt is not done until `open` is called.
    """

    value: int = 0
    act: str = "return"
    seconds: float = 0.0
    gate: str = ""
    parts: tuple["Stunt", ...] = ()

    def compute(self, model, budget):
        if self.gate:
            with Path(self.gate).open("a") as starts:
                starts.write(f"{os.getpid()}\n")
        end = time.monotonic() + self.seconds
        while time.monotonic() < end or (self.gate and not Path(f"{self.gate}.open").exists()):
            if self.act != "ignore the budget":
                budget.check()
            time.sleep(0.01)
        if self.act == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.act == "refuse":
            raise InvalidQueryError("Refused: \0\ud800.")
        if self.act == "break twice" and len(self.starts()) <= 2:
            raise [MemoryError(), OSError("The disk is full")][len(self.starts()) - 1]
        return os.getpid() if self.act == "tell the pid" else self.value

    def split(self, model, budget):
        return self.parts

    def merge(self, model, results):
        return list(results)

    def size(self):
        return 10

    def dump(self, result):
        return {"value": result}

    def load(self, data):
        return data["value"]

    def starts(self):
        """The process of each start so far."""
        path = Path(self.gate)
        return list(map(int, path.read_text().split())) if path.exists() else []

    def open(self):
        Path(f"{self.gate}.open").touch()


def register(set_item=dict.__setitem__):
    set_item(sys.modules, "pgmstore.operations.stunts", sys.modules[__name__])
    set_item(operations.KINDS, "stunt", "stunts.Stunt")


if __name__ == "__main__":
    from pgmstore.cli import main

    register()
    main()
