"""Where things go in a chart, whose view box is 400 by 292."""

import itertools
import math
from collections.abc import Iterable

# A share of an axis, and what is written there.
Ticks = list[tuple[float, str]]

UNIT_TICKS: Ticks = [(fifth / 5, f"{fifth / 5:g}") for fifth in range(6)]


def x(share: float) -> float:
    return round(54 + 330 * share, 1)


def y(share: float) -> float:
    return round(252 - 240 * share, 1)


def polyline(points: Iterable[tuple[float, float]]) -> str:
    places = (f"{x(across):g},{y(up):g}" for across, up in points)
    return " ".join(place for place, _ in itertools.groupby(places))


def ticks(low: float, high: float) -> Ticks:
    rough = (high - low) / 6
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(n * power for n in (1, 2, 5, 10) if n * power >= rough)
    values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [((value - low) / (high - low), _short(value, step)) for value in values]


def _short(value: float, step: float) -> str:
    for size, suffix in ((1e15, None), (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value and 10 * step >= size:
            return f"{value / size:.9g}{suffix}" if suffix else f"{value:.3g}"
    return f"{value:.9g}"
