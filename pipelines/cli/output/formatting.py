"""Data as tables for people and as JSON for programs."""

import argparse
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def as_json(data: Any) -> str:
    """Strict JSON: a number that is not finite becomes null, and a path becomes a string."""
    plain = json.loads(json.dumps(data, default=str), parse_constant=lambda _: None)
    return json.dumps(plain, indent=2)


def as_table(rows: Iterable[Sequence[Any]]) -> str:
    """Aligns columns: to the right where all but the heading are numbers, else to the left."""
    rows = list(rows)
    columns = []
    for values in zip(*rows, strict=True):
        cells = [_cell(value) for value in values]
        numeric = len(values) > 1 and all(isinstance(v, int | float | None) for v in values[1:])
        align = str.rjust if numeric else str.ljust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def and_more(left_out: int) -> str:
    return f"\n  and {left_out:,} more, which --json has" if left_out > 0 else ""


def printable(text: str) -> str:
    """Spells out control characters, so that a name in the data cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float) and math.isfinite(value):
        size = abs(value)
        return f"{value:.3g}" if 0 < size < 1e-3 else f"{value:,.{2 if size >= 10 else 4}f}"
    return printable(str(value))
