"""Draw a row's times: `python -m benchmarks Q1 | python -m benchmarks.chart > docs/speed.svg`."""

import math
import re
import sys

LEFT, DECADE, LINE, TOP = 90, 120, 20, 50
OURS, THEIRS = "#0b6bcb", "#8a8f98"
FONT = 'font-family="sans-serif" font-size="12"'


def across(milliseconds):
    return round(LEFT + DECADE * (math.log10(milliseconds) + 2))


def chart(rows):
    bottom = TOP + LINE * len(rows)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{bottom + 30}" {FONT}>'
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield f'<text x="{LEFT}" y="22" font-size="14">Time for all posteriors: <tspan fill="{OURS}">● pgmstore</tspan> '
    yield f'<tspan fill="{THEIRS}">● pyAgrum</tspan></text>'
    for power, label in enumerate(["10 µs", "100 µs", "1 ms", "10 ms", "100 ms", "1 s"]):
        x = across(10 ** (power - 2))
        yield f'<path d="M{x} {TOP - 12}V{bottom - 4}" stroke="#e3e5e8"/>'
        yield f'<text x="{x}" y="{bottom + 14}" text-anchor="middle">{label}</text>'
    for place, (name, ours, theirs, ratio) in enumerate(rows):
        y, start, end = TOP + LINE * place, across(ours), across(theirs)
        yield f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{name}</text>'
        yield f'<path d="M{start} {y}H{end}" stroke="#c4c8ce" stroke-width="2"/>'
        yield f'<circle cx="{start}" cy="{y}" r="5" fill="{OURS}"/><circle cx="{end}" cy="{y}" r="5" fill="{THEIRS}"/>'
        yield f'<text x="{end + 10}" y="{y + 4}">{ratio:.0f}×</text>'
    yield "</svg>"


if __name__ == "__main__":
    found = re.findall(r"(\w+) +([\d.]+) ms, pyAgrum +([\d.]+) ms +([\d.]+)×", sys.stdin.read())
    print(*chart(sorted(((name, *map(float, rest)) for name, *rest in found), key=lambda row: row[1])), sep="\n")
