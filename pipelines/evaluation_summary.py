"""An evaluation's verdict and plain numbers, which several commands print."""

from typing import Any

from tfx_bridge.bundle import storage
from tfx_bridge.report import Evaluation
from tfx_bridge.report.folder import REPORT_HTML
from tfx_bridge.report.results import Results, Slice, number_of


def summarize(uri: str) -> dict[str, Any]:
    """`metrics` and `baseline_metrics` are overall. Per-class results stay in metrics.json."""
    evaluation = Evaluation.load(uri)
    results = Results(evaluation.content)
    report = f"{evaluation.uri}/{REPORT_HTML}"

    def numbers(slice_: Slice, *, of_baseline: bool = False) -> dict[str, float]:
        return {
            results.title(series): value
            for series, entry in slice_.entries.items()
            if (series.model == results.baseline) == of_baseline
            and series.class_id is None
            and (value := number_of(entry)) is not None
        }

    overall = next((each for each in results.slices if each.is_overall), None)
    return {
        "kind": "evaluation",
        "uri": evaluation.uri,
        "report": report if storage.exists(report) else None,
        "blessed": evaluation.blessed,
        "reason": evaluation.reason,
        "metrics": numbers(overall) if overall else {},
        "baseline_metrics": numbers(overall, of_baseline=True) if overall else {},
        "slices": {each.name: numbers(each) for each in results.slices if not each.is_overall},
        "notes": evaluation.content["notes"],
    }
