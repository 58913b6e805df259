"""The report as a whole, kept below its size limit."""

from collections.abc import Iterator, Sequence
from typing import Any

from tfx_bridge.compat.version import __version__
from tfx_bridge.report import runs, text
from tfx_bridge.report.page import charts, fairness
from tfx_bridge.report.page.drift_views import drift_view
from tfx_bridge.report.page.example_lists import example_lists
from tfx_bridge.report.page.history_views import trends
from tfx_bridge.report.page.label_views import label_views
from tfx_bridge.report.page.limits import Limits
from tfx_bridge.report.page.metric_tables import Metrics, sort_key
from tfx_bridge.report.page.rendering import render
from tfx_bridge.report.results import Results, Series
from tfx_bridge.storage.formats import Json

MOST_BYTES = 1_900_000
_NAMES_LISTED = 5


def report_page(content: Json, worst: Sequence[Json] = ()) -> str:
    results, scale = Results(content), 1.0
    while True:
        page = render("report", **_values(results, worst, Limits(scale)))
        excess = len(page.encode()) / MOST_BYTES
        if excess <= 1 or scale < 0.001:
            return page
        scale *= min(0.75, 0.95 / excess)


def notebook_fragment(content: Json, worst: Sequence[Json] = ()) -> str:
    """The verdict in plain HTML, which any viewer shows, and the whole report in a frame."""
    results = Results(content)
    return render(
        "notebook_evaluation",
        verdict=content["verdict"],
        has_baseline=results.baseline is not None,
        overall=Metrics(results).overall(Limits(0.1)),
        page=report_page(content, worst),
    )


def history_page(history: Sequence[Json]) -> str:
    """`history` has the oldest run first."""
    return render("history", history=history, trends=trends(history), metric_in=runs.metric_in)


def _values(results: Results, worst: Sequence[Json], limits: Limits) -> dict[str, Any]:
    content, metrics = results.content, Metrics(results)
    checks = limits.take(content["verdict"]["checks"], "threshold", "thresholds")
    earlier = content.get("history", [])
    rates = fairness.tables(results, metrics, limits)
    values = {
        "version": __version__,
        "content": content,
        "verdict": content["verdict"],
        "checks": [(each.get("title") or results.title(Series.of(each)), each) for each in checks],
        "run": content.get("run"),
        "drift": drift_view(content.get("drift", ()), limits),
        "trends": trends([*earlier[::-1], runs.summary(results)]) if earlier else [],
        "notes": limits.take(content["notes"], "note", "notes"),
        "models": limits.take(content["models"], "model", "models"),
        "rows": _rows(results),
        "has_baseline": results.baseline is not None,
        "overall": metrics.overall(limits, fairness.without_rates if rates else list),
        "slices": metrics.slice_table(limits, choose=fairness.without_rates),
        "fairness": rates,
        "cross_slices": metrics.slice_table(limits, crossed=True),
        "curves": charts.curve_views(results, limits),
        "scatters": charts.scatter_views(results, limits),
        "cuts": charts.cut_views(results, limits),
        "example_lists": example_lists(results, worst, limits),
        "labels": label_views(results, limits),
        "other_values": metrics.other_values(limits),
        "sort_key": sort_key,
        "signed": text.change,
    }
    return values | {"left_out": [*limits.left_out, *_never_shown(results)]}


def _rows(results: Results) -> float | None:
    sizes = (each.size for each in results.slices if each.is_overall)
    return next((n for n in (results.content["rows"], *sizes) if n is not None), None)


def _never_shown(results: Results) -> Iterator[str]:
    if hidden := [each.name for each in results.slices if each.hidden]:
        yield (
            f"{text.plural(len(hidden), 'slice')} below min_slice_size, for which nothing was "
            f"stored: {_some(hidden)}"
        )
    if noted := [each for each in results.slices if each.note]:
        yield (
            f"Intervals for {text.plural(len(noted), 'slice')}: "
            f"{_some([each.name for each in noted])} TFMA says: {text.name(noted[0].note, 300)}"
        )
    sliced = (entry for s in results.slices if not s.is_overall for entry in s.entries.values())
    if any("kind" in entry for entry in sliced):
        yield "Classes, arrays and matrices slice by slice. The page shows those over all rows."
    if "plots" in results.content["other_outputs"]:
        yield (
            "TFMA's plots, apart from the overall curves, calibration and confusions. "
            "tfma.load_plots reads them."
        )
    if "attributions" in results.content["other_outputs"]:
        yield "TFMA's attributions. tfma.load_attributions reads them."


def _some(names: list[str]) -> str:
    listed = "; ".join(map(text.name, names[:_NAMES_LISTED]))
    return f"{listed}; and others." if len(names) > _NAMES_LISTED else f"{listed}."
