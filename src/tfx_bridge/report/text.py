"""Numbers and users' names, as a reader wants to see them."""

import math
import re
from collections.abc import Mapping
from typing import Any

LONGEST_NAME = 120
EVERY_SLICE = "every slice"

# Control characters, marks that reorder the text around them, and halves of surrogate pairs.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def number(value: float | None, digits: int = 4) -> str:
    """Whole numbers in full, and others to `digits` significant digits."""
    if value is None:
        return "\N{EN DASH}"
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if abs(value) < 1e15 and (value == round(value) or abs(value) >= 10**digits):
        return f"{round(value):,}"
    return f"{value:,.{digits}g}"


def measure(value: float | None, is_count: bool = False) -> str:
    """Like `number`, but keeps trailing zeros so that a column of them lines up."""
    if is_count or value is None or not (value == 0 or 1e-3 <= abs(value) < 1000):
        return number(value)
    decimals = 4 if abs(value) <= 1 else 3 - int(math.log10(abs(value)))
    return f"{value:.{decimals}f}"


def change(value: float | None, is_count: bool = False) -> str:
    if value == 0:
        return "0"
    small = value is not None and 5e-5 <= abs(value) < 1e-3
    shown = f"{value:.4f}" if small else measure(value, is_count)
    return f"+{shown}" if value is not None and value > 0 else shown


def is_noise(lower: float | None, upper: float | None) -> bool:
    """Whether a change with this interval could as well be in the other direction."""
    return lower is not None and upper is not None and lower <= 0 <= upper and lower < upper


def apart_from(value: float | None, bounds: list[float]) -> str:
    """Gives as many digits as it takes not to round a value onto a bound, or across one."""
    if value is None or not math.isfinite(value):
        return number(value)
    for digits in range(4, 17):
        rounded = float(f"{value:.{digits}g}")
        if all((rounded < at, rounded > at) == (value < at, value > at) for at in bounds):
            return number(value, digits)
    return repr(value)


def bound(value: float) -> str:
    """In full if a person may have typed it, and rounded if it was computed."""
    return number(value, 9 if float(f"{value:.9g}") == value else 5)


def percent(share: float) -> str:
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def plural(count: float, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{number(count)} {noun}{ending}"


def name(text: Any, longest: int = LONGEST_NAME) -> str:
    """Spells out what would be invisible, and cuts the middle from what is too long."""
    shown = _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], str(text))
    if len(shown) > longest:
        tail = longest // 3
        return f"{shown[: longest - tail - 1]}…{shown[-tail:]}"
    return shown if shown.strip() else f'"{shown}"'


def value(item: Any, longest: int = LONGEST_NAME) -> str:
    """A label, a prediction or a feature of a worst example."""
    if isinstance(item, list):
        return ", ".join(value(each, longest) for each in item) or value(None)
    if isinstance(item, float) and 1000 <= abs(item) < 1e16:
        # It may be an id or a year, and so keeps its digits and gets no separators.
        return repr(item).removesuffix(".0")
    return number(item, 5) if item is None or isinstance(item, float) else name(item, longest)


def time(iso: str | None) -> str | None:
    return iso and f"{iso[:10]} {iso[11:16]} UTC"


def about_run(run: Mapping[str, Any]) -> str:
    """Leaves out what is not known."""
    keys = ("version", "run", "span", "split")
    named = (f"{key} {run[key]}" for key in keys if run.get(key) not in (None, ""))
    return " · ".join(filter(None, (run["pipeline"], *named, time(run["time"]))))


def slice_name(features: Mapping[str, Any]) -> str:
    def quoted(value: str) -> str:
        return f'"{value}"' if not value or value != value.strip() or ", " in value else value

    return ", ".join(f"{key}={quoted(str(value))}" for key, value in features.items()) or "Overall"
