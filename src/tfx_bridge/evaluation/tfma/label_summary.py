"""details.json: counts, classes and calibration over all rows, whatever metrics were asked for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import apache_beam as beam

from tfx_bridge import metrics
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.evaluation.score.scorer import Model
from tfx_bridge.metrics import Metric, Need, Outcomes
from tfx_bridge.metrics.counts import MaskedPositions
from tfx_bridge.storage.formats import Json

_CALIBRATION = metrics.ExpectedCalibrationError()
_COUNTS: dict[str, Metric] = {
    "rows": metrics.ExampleCount(),
    "counted": metrics.TokenCount(),
    "masked": MaskedPositions(),
    "skipped": metrics.SkippedLabels(),
}
_BY_CLASS: dict[str, Metric] = {
    "per_class": metrics.PerClassReport(),
    "top_confusions": metrics.TopConfusions(k=50),
    "calibration": _CALIBRATION,
}
_ALL = _COUNTS | _BY_CLASS

# By model name, head name and field.
_States = dict[tuple[str, str, str], Any]


class SummarizeLabels(beam.CombineFn):
    """Combines `ScoredRows` into the file's fields. `fast` has the config's metrics, by key."""

    def __init__(
        self, models: Sequence[Model], fast: Mapping[Any, Metric], notes: Sequence[str]
    ) -> None:
        self._heads = [(m.name, m.is_baseline, head) for m in models for head in m.heads]
        self._fields: Json = {"notes": list(notes), "declared": {}}
        for key, metric in fast.items():
            if not key.name.startswith("_"):
                declared = {"direction": int(metric.direction), "is_count": metric.is_count}
                self._fields["declared"].setdefault(key.output_name, {})[key.name] = declared

    def create_accumulator(self) -> _States:
        return {}

    def add_input(self, states: _States, rows: ScoredRows) -> _States:
        new = {}
        for model, _, head in self._heads:
            outcomes = rows.head(model, head.name)
            for field, metric in _metrics(head, outcomes).items():
                weights = outcomes.weights(example_weighted=not metric.is_count)
                new[model, head.name, field] = metric.from_batch(outcomes, weights)
        return self.merge_accumulators([states, new])

    def merge_accumulators(self, accumulators: Iterable[_States]) -> _States:
        merged: _States = {}
        for key, state in (item for states in accumulators for item in states.items()):
            merged[key] = _ALL[key[2]].merge(merged[key], state) if key in merged else state
        return merged

    def extract_output(self, states: _States) -> Json:
        labels = [self._describe(states, *each) for each in self._heads]
        return {"rows": max(each.pop("rows") for each in labels), **self._fields, "labels": labels}

    def _describe(self, states: _States, model: str, is_baseline: bool, head: Head) -> Json:
        described = {
            "model": model,
            "is_baseline": is_baseline,
            "output": head.name,
            "key": head.label.key,
            "encoding": head.label.encoding,
            "num_classes": head.prediction.depth,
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


def _metrics(head: Head, outcomes: Outcomes) -> dict[str, Metric]:
    if Need.PREDICTED in outcomes.columns:
        return _ALL
    if head.label.encoding == "multi_hot" and Need.SCORES in outcomes.columns:
        return {**_COUNTS, "per_class": _BY_CLASS["per_class"]}
    return _COUNTS
