"""The gated metrics over several runs."""

from collections.abc import Sequence
from typing import NamedTuple

from tfx_bridge.report import runs, text
from tfx_bridge.report.page import canvas
from tfx_bridge.storage.formats import Json

_MOST_TICKS = 5


class Point(NamedTuple):
    across: float
    up: float
    kind: str
    title: str


class Trend(NamedTuple):
    name: str
    points: list[Point]
    baselines: list[Point]  # Each run's baseline, on that run's rows.
    ticks_across: canvas.Ticks
    ticks_up: canvas.Ticks


def trends(history: Sequence[Json]) -> list[Trend]:
    """`history` has the oldest run first."""
    places = [(at + 0.5) / len(history) for at in range(len(history))]
    labels, step = _labels(history), -(-len(history) // _MOST_TICKS)
    ticks = list(zip(places, labels, strict=True))[::-step]
    return [_trend(name, history, places, ticks) for name in runs.followed_metrics(history)]


def _trend(name: str, history: Sequence[Json], places: list[float], ticks: canvas.Ticks) -> Trend:
    found = [
        (across, run, field, value)
        for across, run in zip(places, history, strict=True)
        for field in ("value", "baseline")
        if (value := runs.metric_in(run, name).get(field)) is not None
    ]
    low, high = min(each[-1] for each in found), max(each[-1] for each in found)
    margin = 0.08 * max(high - low, 0.01 * abs(high)) or 0.5
    low, high = low - margin, high + margin
    points: dict[str, list[Point]] = {"value": [], "baseline": []}
    for across, run, field, value in found:
        kind = "old" if field == "baseline" else "bad" if run["blessed"] is False else "new"
        whose = "baseline" if field == "baseline" else "model"
        title = f"{text.measure(value)} for the {whose}, {text.about_run(run)}"
        points[field].append(Point(across, (value - low) / (high - low), kind, title))
    return Trend(name, points["value"], points["baseline"], ticks, canvas.ticks(low, high))


def _labels(history: Sequence[Json]) -> list[str]:
    """Spans or days, if they tell the runs apart."""
    spans = [f"span {run['span']}" for run in history if run["span"] is not None]
    days = [run["time"][5:10] for run in history if run["time"]]
    numbers = [f"run {at}" for at in range(1, len(history) + 1)]
    return next(each for each in (spans, days, numbers) if len(set(each)) == len(history))
