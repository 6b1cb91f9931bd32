"""A bar for each race against a peer: how many times better crdtd is, on a logarithmic scale."""

import math
from html import escape

from benchmarks.report.text import quantity
from benchmarks.systems import CRDTD
from benchmarks.verdict import MET, Verdict

LEFT, TOP, ROW, DECADE, RIGHT = 330, 50, 24, 90, 230
LEAST, MOST = -1, 3  # powers of ten
GREEN, RED, GREY = "#2a7f62", "#c8442d", "#d0d0d0"


def x_of(advantage: float) -> int:
    clamped = min(max(advantage, 10**LEAST), 10**MOST)
    return round(LEFT + (math.log10(clamped) - LEAST) * DECADE)


def advantage(ratio: float, verdict: Verdict) -> float:
    if verdict.target.bound.sign == "≥":
        return ratio
    return 1 / ratio if ratio else math.inf


def label(x: int, y: int, anchor: str, text: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def upright(x: int, top: int, bottom: int, colour: str, width: int = 1) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def bar(verdict: Verdict, y: int) -> list[str]:
    times = advantage(verdict.ratio, verdict)
    left, right = sorted((x_of(1), x_of(times)))
    colour = GREEN if verdict.outcome == MET else RED
    note = f"{quantity(times, 'x')} {verdict.reference.figure.system}, {verdict.outcome}"
    shapes = [
        label(LEFT - 10, y + 16, "end", verdict.target.title),
        f'<rect x="{left}" y="{y + 5}" width="{right - left}" height="14" fill="{colour}"/>',
        label(x_of(10**MOST) + 10, y + 16, "start", note),
    ]
    if verdict.target.bound.relative:
        goal = x_of(advantage(verdict.target.bound.number, verdict))
        shapes.append(upright(goal, y + 2, y + ROW - 2, "black", 2))
    return shapes


def draw(verdicts: list[Verdict]) -> str | None:
    races = [
        verdict
        for verdict in verdicts
        if verdict.ratio is not None
        and verdict.reference.figure.system != CRDTD
        and verdict.reference.value
    ]
    if not races:
        return None
    width, bottom = x_of(10**MOST) + RIGHT, TOP + ROW * len(races)
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        label(
            width // 2,
            20,
            "middle",
            "Times better than the best peer; a black tick marks the target",
        ),
    ]
    for power in range(LEAST, MOST + 1):
        x = x_of(10**power)
        shapes += [
            upright(x, TOP, bottom, GREY),
            label(x, TOP - 6, "middle", quantity(10**power, "x")),
        ]
    for index, verdict in enumerate(races):
        shapes += bar(verdict, TOP + ROW * index)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])
