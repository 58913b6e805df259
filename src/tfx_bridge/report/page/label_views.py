"""For each label: the positions that counted, the classes, their confusions and calibration."""

from collections.abc import Sequence
from typing import NamedTuple

from tfx_bridge.report import text
from tfx_bridge.report.page.limits import Limits
from tfx_bridge.report.results import Results
from tfx_bridge.storage.formats import Json


class ClassRow(NamedTuple):
    name: str
    numbers: Json
    baseline_f1: float | None

    @property
    def change(self) -> float | None:
        f1 = self.numbers["f1"]
        return None if f1 is None or self.baseline_f1 is None else f1 - self.baseline_f1


class LabelView(NamedTuple):
    title: str
    label: Json
    baseline: Json
    positions: list[tuple[str, int]]
    classes: list[ClassRow]
    pairs: Sequence[Json]
    bins: list[Json]
    baseline_bins: list[Json]


def label_views(results: Results, limits: Limits) -> list[LabelView]:
    labels = results.content["labels"]
    baselines = {label["output"]: label for label in labels if label["is_baseline"]}
    own = [label for label in labels if not label["is_baseline"]]
    return [
        _view(results, label, baselines.get(label["output"], {}), limits)
        for label in limits.take(own, "label", "model outputs, in the results by class")
    ]


def _view(results: Results, label: Json, baseline: Json, limits: Limits) -> LabelView:
    title = results.output_title(label["model"], label["output"])
    of = f" of {text.name(title)}" if title else ""
    old = baseline.get("per_class") or {}
    ranked = sorted(
        (label["per_class"] or {}).items(),
        key=lambda item: (-(item[1]["support"] or 0), -(item[1]["predicted"] or 0), item[1]["id"]),
    )
    shown = limits.take(ranked, "class", f"classes{of}", "most frequent")
    pairs = (label["top_confusions"] or {}).get("pairs", [])
    counts = [(kind, label[kind]) for kind in ("counted", "masked", "skipped")]
    if label.get("unlabelled"):
        counts.append(("unlabelled", label["unlabelled"]))
    return LabelView(
        title,
        label,
        baseline,
        counts if label["counted"] is not None else [],
        [ClassRow(name, numbers, old.get(name, {}).get("f1")) for name, numbers in shown],
        limits.take(pairs, "confusion", f"recorded confusions{of}", "most frequent"),
        _filled_bins(label),
        _filled_bins(baseline),
    )


def _filled_bins(label: Json) -> list[Json]:
    return [
        each
        for each in label.get("calibration") or ()
        if each["weight"] and None not in (each["confidence"], each["accuracy"])
    ]
