"""details.json: counts, classes and calibration over all rows, whatever metrics were asked for."""

import functools
import json
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import apache_beam as beam

from tfx_bridge.evaluation.heads import Head
from tfx_bridge.evaluation.metrics import classes, scalars
from tfx_bridge.evaluation.metrics.base import FastMetric
from tfx_bridge.evaluation.scored_rows import ScoredRows
from tfx_bridge.evaluation.scoring import Model

FILE_NAME = "details.json"
FORMAT_VERSION = 1

_CALIBRATION = scalars.ExpectedCalibrationError()
_COUNTS: dict[str, FastMetric] = {
    "rows": scalars.ExampleCount(),
    "counted": scalars.TokenCount(),
    "masked": scalars.MaskedPositions(),
    "skipped": scalars.SkippedLabels(),
}
_BY_CLASS: dict[str, FastMetric] = {
    "per_class": classes.PerClassReport(),
    "top_confusions": classes.TopConfusions(k=50),
    "calibration": _CALIBRATION,
}

# By model name, head name and field.
_States = dict[tuple[str, str, str], Any]


class CollectDetails(beam.CombineFn):
    """Combines `ScoredRows` into the text of the file."""

    def __init__(self, models: Sequence[Model], notes: Sequence[str]) -> None:
        self._heads = [(m.name, m.is_baseline, head) for m in models for head in m.heads]
        self._notes = list(notes)

    def create_accumulator(self) -> _States:
        return {}

    def add_input(self, states: _States, rows: ScoredRows) -> _States:
        new = {}
        for model, _, head in self._heads:
            outcomes = rows.head(model, head.name)
            for field, metric in _metrics(head, outcomes.columns).items():
                weights = outcomes.weights(example_weighted=not metric.is_count)
                new[model, head.name, field] = metric.state(outcomes, weights)
        return self.merge_accumulators([states, new])

    def merge_accumulators(self, accumulators: Iterable[_States]) -> _States:
        filled = [states for states in accumulators if states]
        keys = filled[0] if filled else ()
        return {key: functools.reduce(operator.add, (each[key] for each in filled)) for key in keys}

    def extract_output(self, states: _States) -> str:
        labels = [self._describe(states, *each) for each in self._heads]
        rows = max(label.pop("rows") for label in labels)
        details = {"version": FORMAT_VERSION, "rows": rows, "notes": self._notes, "labels": labels}
        return json.dumps(details, allow_nan=False)

    def _describe(self, states: _States, model: str, is_baseline: bool, head: Head) -> dict:
        described = {
            "model": model,
            "is_baseline": is_baseline,
            "output": head.name,
            "key": head.label.key,
            "encoding": head.label.encoding,
            "num_classes": head.depth,
            **{field: int(states.get((model, head.name, field), 0)) for field in _COUNTS},
            **dict.fromkeys(_BY_CLASS),
        }
        for field, metric in _BY_CLASS.items():
            state = states.get((model, head.name, field))
            if state is not None and metric is _CALIBRATION:
                described[field] = _CALIBRATION.bins(state)
            elif state is not None:
                described[field] = metric.compute(state).named(head.label.class_names)
        return described


def _metrics(head: Head, columns: dict[str, Any]) -> dict[str, FastMetric]:
    if "predicted" in columns:
        return {**_COUNTS, **_BY_CLASS}
    if head.label.encoding == "multi_hot" and "scores" in columns:
        return {**_COUNTS, "per_class": _BY_CLASS["per_class"]}
    return _COUNTS
