"""Numbers and tables as Markdown."""

from collections.abc import Iterable

TIMES = "\N{MULTIPLICATION SIGN}"
SCALES = {
    "s": [(1, " s"), (1e-3, " ms")],
    "B": [(1e6, " MB"), (1e3, " kB"), (1, " B")],
    "memory": [(1024**2, " MiB")],
    "/s": [(1, "/s")],
    "x": [(1, TIMES)],
}


def quantity(value: float, unit: str) -> str:
    """Give three significant digits, in the largest unit that fits."""
    scales = SCALES.get(unit, [(1, f" {unit}")])
    factor, name = next((scale for scale in scales if abs(value) >= scale[0]), scales[-1])
    return f"{float(f'{value / factor:.3g}'):,.10g}{name}"


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = [header, ["---"] * len(header), *rows]
    escaped = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)
