"""An evaluation's verdict and plain numbers, which several commands print."""

from typing import Any

from tfx_bridge import storage
from tfx_bridge.pipelines.cli.output.formatting import and_more, as_table
from tfx_bridge.report import Evaluation
from tfx_bridge.report.results import Results
from tfx_bridge.storage import layout

_SLICES_SHOWN = 20


def summarize(uri: str) -> dict[str, Any]:
    """`metrics` and `baseline_metrics` are overall. Per-class results stay in results.json."""
    evaluation = Evaluation.load(uri)
    results = Results(evaluation.content)
    report = storage.join(evaluation.uri, layout.REPORT)
    return {
        "kind": "evaluation",
        "uri": evaluation.uri,
        "report": report if storage.exists(report) else None,
        "blessed": evaluation.blessed,
        "reason": evaluation.reason,
        "metrics": results.numbers(results.overall),
        "baseline_metrics": results.numbers(results.overall, of_baseline=True),
        "slices": {s.name: results.numbers(s.entries) for s in results.slices if not s.is_overall},
        "weak_slices": [
            {"output": output["output"], **each}
            for output in evaluation.content.get("weak_slices", ())
            for each in output["slices"]
        ],
        "drifted": [
            {"model": model["model"], "feature": each["feature"], "distance": each["distance"]}
            for model in evaluation.content.get("drift", ())
            for each in model["features"]
            if each["drifted"]
        ],
        "notes": evaluation.content["notes"],
    }


def evaluation_text(summary: dict[str, Any]) -> str:
    """The text form of what `summarize` returns."""
    overall, baseline, slices = summary["metrics"], summary["baseline_metrics"], summary["slices"]
    models = {"value": overall} | ({"baseline": baseline} if baseline else {})
    rows = [[name, *(_number(name, model) for model in models.values())] for name in overall]
    parts = [as_table([["metric", *models], *rows])]
    if slices:
        names = list(dict.fromkeys(name for numbers in slices.values() for name in numbers))
        rows = [
            [title, *(_number(name, numbers) for name in names)]
            for title, numbers in list(slices.items())[:_SLICES_SHOWN]
        ]
        parts.append(as_table([["slice", *names], *rows]) + and_more(len(slices) - _SLICES_SHOWN))
    for kind, other in (("weak", "elsewhere"), ("regressed", "baseline")):
        if found := [each for each in summary["weak_slices"] if each["kind"] == kind]:
            header = [f"{kind} slice", "rows", "measure", "value", other, "share of loss"]
            parts.append(as_table([header, *map(_found_row, found)]))
    if drifted := sorted(summary["drifted"], key=lambda each: -each["distance"]):
        rows = [[each["feature"], each["model"], each["distance"]] for each in drifted]
        table = as_table([["drifted", "model", "distance"], *rows[:_SLICES_SHOWN]])
        parts.append(table + and_more(len(rows) - _SLICES_SHOWN))
    verdict = {True: "blessed", False: "NOT blessed", None: "none"}[summary["blessed"]]
    facts = [
        ["verdict", f"{verdict}. {summary['reason']}"],
        *(["note", note] for note in summary["notes"]),
        ["report", summary["report"]],
    ]
    return "\n\n".join([*parts, as_table(facts)])


def _found_row(found: dict[str, Any]) -> list[Any]:
    measure = "/".join(filter(None, (found["output"], found["measure"])))
    numbers = (found[name] for name in ("value", "other", "share_of_loss"))
    return [found["slice"], found["rows"], measure, *numbers]


def _number(name: str, numbers: dict[str, float]) -> float | None:
    """TFMA stores counts as floats."""
    value = numbers.get(name)
    is_count = value is not None and name.endswith("count") and value.is_integer()
    return int(numbers[name]) if is_count else value
