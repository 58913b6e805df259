"""The content of results.json as tidy pandas frames."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from tfx_bridge.report.results import Results, Series, Slice, number_of
from tfx_bridge.storage.formats import Json

_COLUMNS = {
    "slice": object,
    "model": object,
    "output": object,
    "metric": object,
    "class_name": object,
    "value": float,
    "lower": float,
    "upper": float,
    "change": float,
    "change_lower": float,
    "change_upper": float,
    "is_baseline": bool,
    "class_id": "Int64",
    "features": object,
    "data": object,
}
_RUN_COLUMNS = {"run": object, "time": object, "span": "Int64"}
_DRIFT_COLUMNS = {"model": object, "feature": object, "distance": float, "drifted": bool}
_WEAK_COLUMNS = {
    **dict.fromkeys(("kind", "slice", "features"), object),
    "rows": int,
    "measure": object,
    **dict.fromkeys(("value", "other", "lower", "upper", "share_of_loss"), float),
    **dict.fromkeys(("accuracy", "other_accuracy"), float),
    **dict.fromkeys(("output", "feature_values", "config"), object),
}
_CLASS_FIELDS = ("precision", "recall", "f1", "support", "predicted")


def tidy_frame(content: Json, *, per_class: bool) -> pd.DataFrame:
    results = Results(content)
    rows = [row for each in results.slices for row in _rows(results, each, per_class)]
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def frame_of_runs(runs: Sequence[tuple[Json, pd.DataFrame]]) -> pd.DataFrame:
    frames = [frame.assign(**{name: run[name] for name in _RUN_COLUMNS}) for run, frame in runs]
    joined = pd.concat([each.astype(_RUN_COLUMNS) for each in frames], ignore_index=True)
    return joined.assign(time=pd.to_datetime(joined["time"], utc=True))


def drift_frame(models: Sequence[Json]) -> pd.DataFrame:
    rows = [{"model": model["model"], **each} for model in models for each in model["features"]]
    frame = pd.DataFrame(rows, columns=list(_DRIFT_COLUMNS)).astype(_DRIFT_COLUMNS)
    return frame.sort_values(["drifted", "distance"], ascending=False, ignore_index=True)


def weak_frame(outputs: Sequence[Json]) -> pd.DataFrame:
    rows = [
        {"output": output["output"], "features": tuple(each["feature_values"]), **each}
        for output in outputs
        for each in output["slices"]
    ]
    return pd.DataFrame(rows, columns=list(_WEAK_COLUMNS)).astype(_WEAK_COLUMNS)


def _rows(results: Results, each: Slice, per_class: bool) -> Iterator[tuple[Any, ...]]:
    features = tuple(each.features.items())

    def row(series: Series, class_name: str | None, entry: Json) -> tuple[Any, ...]:
        change = entry.get("change", {})
        return (
            *(each.name, series.model, series.output, series.metric, class_name),
            *(number_of(entry), entry.get("lower"), entry.get("upper")),
            *(number_of(change), change.get("lower"), change.get("upper")),
            *(series.model == results.baseline, series.class_id, features, entry.get("data")),
        )

    for series, entry in each.entries.items():
        if entry.get("kind") != "per_class" and (per_class or series.class_id is None):
            yield row(series, results.class_name(series), entry)
    tables = _class_tables(results, each) if per_class else {}
    for series, table in tables.items():
        is_compared = results.baseline not in (None, series.model)
        baseline = tables.get(series._replace(model=results.baseline or ""), {})
        for class_name, numbers in table.items():
            # By name: the baseline may give a class another id.
            old = baseline.get(class_name, {}) if is_compared else {}
            for field in _CLASS_FIELDS:
                entry = {"value": numbers[field]}
                if numbers[field] is not None and old.get(field) is not None:
                    entry["change"] = {"value": numbers[field] - old[field]}
                key = Series(series.model, series.output, f"{series.metric}.{field}", numbers["id"])
                yield row(key, class_name, entry)


def _class_tables(results: Results, each: Slice) -> dict[Series, Json]:
    tables = {
        series: entry["data"]
        for series, entry in each.entries.items()
        if entry.get("kind") == "per_class"
    }
    configured = {(series.model, series.output) for series in tables}
    for label in results.content["labels"] if each.is_overall else ():
        if label["per_class"] and (label["model"], label["output"]) not in configured:
            series = Series(label["model"], label["output"], "per_class_report", None)
            tables[series] = label["per_class"]
    return tables
