"""Fuzz the parsers, one after another: `python -m tests.fuzz [--seconds N] [PARSER]...`. It needs atheris.

What a run finds is kept in `build/fuzz/PARSER`, and the next run starts from there.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from tests.fuzz.targets import PARSERS, seeds

CAPS = ["-timeout=20", "-rss_limit_mb=2560", "-max_len=8192"]


def fuzz(name, seconds):
    """Whether the parser came through."""
    folder = Path("build/fuzz", name)
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    words = set()
    for number, seed in enumerate(seeds(name)):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
        words.update(re.findall(rb"[A-Za-z_]{3,20}", seed))
    # Coverage cannot see inside a regular expression, so the fuzzer is told the words.
    words.update([b"nan", b"inf", b"1e308", b"-1", b"999999", b"/*", b"*/", b"//"])
    (folder / "words").write_bytes(b"".join(b'"%s"\n' % word for word in sorted(words)))
    options = [f"-max_total_time={seconds}", f"-dict={folder}/words", f"-artifact_prefix={folder}/", *CAPS]
    command = [sys.executable, "-m", "tests.fuzz.worker", name, str(folder / "corpus"), *options]
    with (folder / "log").open("w") as log:
        passed = subprocess.run(command, stdout=log, stderr=log, check=False).returncode == 0
    ending = (folder / "log").read_text(errors="replace").splitlines()[-1 if passed else -40 :]
    print(f"{name}: {'passed.' if passed else 'FAILED.'}", "\n".join(ending), flush=True)
    return passed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("--seconds", type=int, default=300, help="for each parser")
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=f"some of {' '.join(PARSERS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parsers) - set(PARSERS):
        parser.error(f"no such parser: {' '.join(sorted(unknown))}")
    results = [fuzz(name, arguments.seconds) for name in arguments.parsers or PARSERS]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
