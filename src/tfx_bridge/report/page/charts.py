"""ROC and precision-recall curves, predicted against actual, and metrics by their cut-off k."""

import bisect
import collections
import itertools
import json
import math
from collections.abc import Iterator
from typing import NamedTuple

from tfx_bridge.report.page import canvas
from tfx_bridge.report.page.limits import Limits
from tfx_bridge.report.results import Results, Series, number_of
from tfx_bridge.storage.formats import Json

_FIRST_THRESHOLD = 0.5
_SHADES = 6
_COLUMNS = ("thresholds", "true_positives", "false_positives", "positives", "negatives")


class Curve(NamedTuple):
    """One model's counts above each threshold."""

    stored: Json

    @property
    def roc(self) -> str:
        positives, negatives = self.stored["positives"], self.stored["negatives"]
        return canvas.polyline(
            (fp / negatives, tp / positives) for tp, fp in [(0, 0), *self._counts]
        )

    @property
    def precision_recall(self) -> str:
        """In steps, since a straight line between two points would promise too much."""
        points, recall = [], 0.0
        for tp, fp in (each for each in self._counts if sum(each)):
            before, recall = recall, tp / self.stored["positives"]
            points += [(each, tp / (tp + fp)) for each in (before, recall)]
        return canvas.polyline(points)

    @property
    def data(self) -> str:
        """For the script that moves the threshold."""
        return json.dumps([self.stored[name] for name in _COLUMNS], separators=(",", ":"))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.stored["positives"] > 0 and self.stored["negatives"] > 0)

    def at(self, threshold: float) -> dict[str, float | None]:
        stored = self.stored
        index = max(0, bisect.bisect_right(stored["thresholds"], threshold) - 1)
        tp, fp = stored["true_positives"][index], stored["false_positives"][index]
        fn, tn = stored["positives"] - tp, stored["negatives"] - fp
        shares = {"precision": (tp, fp), "recall": (tp, fn), "fpr": (fp, tn)}
        shares["accuracy"] = tp + tn, fp + fn
        rates = {name: a / (a + b) if a + b else None for name, (a, b) in shares.items()}
        return {"tp": tp, "fp": fp, "fn": fn, "tn": tn, **rates}

    @property
    def _counts(self) -> list[tuple[float, float]]:
        stored = self.stored
        above = zip(stored["true_positives"][::-1], stored["false_positives"][::-1], strict=True)
        return [*above, (stored["positives"], stored["negatives"])]


class CurveView(NamedTuple):
    title: str
    curves: dict[str, Curve]  # By "old" and "new", in the order in which they are drawn.

    @property
    def first_index(self) -> int:
        thresholds = self.curves["new"].stored["thresholds"]
        return min(range(len(thresholds)), key=lambda i: abs(thresholds[i] - _FIRST_THRESHOLD))


class Heat(NamedTuple):
    shades: list[tuple[float, str]]  # An opacity, and the path of the cells that have it.
    outside: float


class ScatterView(NamedTuple):
    title: str
    ticks: canvas.Ticks
    grids: dict[str, Heat]


class CutView(NamedTuple):
    title: str
    ticks: canvas.Ticks
    points: dict[str, list[tuple[float, int, float]]]  # A share of the axis, k and the value.


def curve_views(results: Results, limits: Limits) -> list[CurveView]:
    pairs = limits.take(list(_pairs(results, "curves")), "chart", "pairs of curves")
    return [CurveView(title, {k: Curve(c) for k, c in pair.items()}) for title, pair in pairs]


def scatter_views(results: Results, limits: Limits) -> list[ScatterView]:
    views = []
    for title, pair in limits.take(list(_pairs(results, "scatter")), "chart", "charts of values"):
        ends = [
            (index + end) * grid["side"]
            for grid in pair.values()
            for index in (*grid["actual"], *grid["predicted"])
            for end in (0, 1)
        ]
        low, high = min(ends), max(ends)
        grids = {kind: _heat(pair[kind], low, high) for kind in reversed(pair)}
        views.append(ScatterView(title, canvas.ticks(low, high), grids))
    return views


def cut_views(results: Results, limits: Limits) -> list[CutView]:
    """For shares, such as NDCG and recall, that were computed at several k."""
    by_metric: dict[str, dict[int, dict[str, float | None]]] = collections.defaultdict(dict)
    for series, entry in results.overall.items():
        if series.model != results.baseline and "top_k" in entry and "value" in entry:
            metric = series.metric.replace(f"top_k={entry['top_k']}", "k")
            old = number_of(results.baseline_entry(results.overall, series))
            title = results.title(series._replace(metric=metric.removesuffix("[k]")))
            by_metric[title][entry["top_k"]] = {"old": old, "new": number_of(entry)}
    views = []
    for title, by_k in by_metric.items():
        shares = {k: (place + 0.5) / len(by_k) for place, k in enumerate(sorted(by_k))}
        points = {
            kind: [
                (at, k, value) for k, at in shares.items() if (value := by_k[k][kind]) is not None
            ]
            for kind in ("old", "new")
        }
        if 1 < len(by_k) <= 20 and all(0 <= p[2] <= 1 for p in itertools.chain(*points.values())):
            views.append(CutView(title, [(at, str(k)) for k, at in shares.items()], points))
    return list(limits.take(views, "chart", "charts by k"))


def _pairs(results: Results, field: str) -> Iterator[tuple[str, dict[str, Json]]]:
    """Yields each candidate's chart, after the baseline's for the same output."""
    charts = {
        (each["model"], each["output"], each.get("class_id")): each[field]
        for each in results.content.get("charts", ())
        if field in each
    }
    for (model, output, class_id), chart in charts.items():
        if model != results.baseline:
            parts = (
                results.output_title(model, output),
                "" if class_id is None else _class_title(results, model, output, class_id),
            )
            old = charts.get((results.baseline, output, class_id))
            yield ", ".join(filter(None, parts)), ({"old": old} if old else {}) | {"new": chart}


def _heat(grid: Json, low: float, high: float) -> Heat:
    """Shades go by the square root of the weight, so that a single row still shows."""
    side, heaviest = grid["side"] / (high - low), max(map(abs, grid["weights"])) or 1
    paths = collections.defaultdict(list)
    for actual, predicted, weight in zip(
        grid["actual"], grid["predicted"], grid["weights"], strict=True
    ):
        across, up = (index * side - low / (high - low) for index in (actual, predicted))
        left, bottom = canvas.x(across), canvas.y(up)
        right, top = max(canvas.x(across + side), left + 2), min(canvas.y(up + side), bottom - 2)
        shade = math.ceil(_SHADES * math.sqrt(abs(weight) / heaviest))
        paths[shade].append(f"M{left:g} {bottom:g}V{top:g}H{right:g}V{bottom:g}z")
    shades = [(round(shade / _SHADES, 2), "".join(each)) for shade, each in sorted(paths.items())]
    return Heat(shades, grid["outside"] / ((grid["outside"] + sum(grid["weights"])) or 1))


def _class_title(results: Results, model: str, output: str, class_id: int) -> str:
    return f"class {results.class_name(Series(model, output, '', class_id))}"
