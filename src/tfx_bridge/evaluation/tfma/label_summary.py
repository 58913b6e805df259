"""details.json: counts, classes and calibration over all rows, whatever metrics were asked for."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np

from tfx_bridge import metrics
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.predictions import Ids
from tfx_bridge.evaluation.score.predictions.evidence import Evidence
from tfx_bridge.evaluation.score.runs import Model
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.metrics import Metric, Need, Outcomes
from tfx_bridge.metrics.by_class import NO_CLASS
from tfx_bridge.metrics.counts import MaskedPositions, UnlabelledRows
from tfx_bridge.metrics.metric import part_name
from tfx_bridge.storage.formats import Json

_CALIBRATION = metrics.ExpectedCalibrationError()
_COUNTS: dict[str, Metric] = {
    "rows": metrics.ExampleCount(),
    "counted": metrics.TokenCount(),
    "masked": MaskedPositions(),
    "skipped": metrics.SkippedLabels(),
    "unlabelled": UnlabelledRows(),
}
_BY_CLASS: dict[str, Metric] = {
    "per_class": metrics.PerClassReport(),
    "top_confusions": metrics.TopConfusions(k=50),
    "calibration": _CALIBRATION,
}
EVIDENCE, NEW_NAMES = "evidence", "new_names"
_MOST_NEW_NAMES = 2**16


class _NewNames(Metric[frozenset[bytes]]):
    """The strings that were a label or a prediction, and have no id yet."""

    def empty(self) -> frozenset[bytes]:
        return frozenset()

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> frozenset[bytes]:
        labels = outcomes.pair[outcomes.actual == NO_CLASS, 0]
        given = outcomes.pair[outcomes.predicted == NO_CLASS, 1]
        return self.merge(
            frozenset(labels), frozenset(g for g in given if isinstance(g, bytes) and g)
        )

    def merge(self, first: frozenset[bytes], second: frozenset[bytes]) -> frozenset[bytes]:
        if len(names := first | second) > _MOST_NEW_NAMES:
            raise BridgeError(
                f"A metric by class met over {_MOST_NEW_NAMES:,} strings that the label does not "
                "name. Give it vocabulary= or class_names=, or use metrics of accuracy or of text."
            )
        return names

    def compute(self, state: frozenset[bytes]) -> list[str]:
        return [name.hex() for name in state]


_ALL = {**_COUNTS, **_BY_CLASS, NEW_NAMES: _NewNames()}

# By model name, head name and field.
_States = dict[tuple[str, str, str], Any]


class SummarizeLabels(beam.CombineFn):
    """Combines `ScoredRows` into the file's fields. `own` has the config's metrics, by key.

    Each label also has `rows`, `EVIDENCE` and `NEW_NAMES`, which the audit takes out.
    """

    def __init__(self, models: Sequence[Model], own: Mapping[Any, Metric]) -> None:
        self._heads = [(m.name, m.is_baseline, head) for m in models for head in m.heads]
        self._fields: Json = {"engine": "bridge", "declared": {}}
        heads = {head.name: head.prediction for head in models[0].heads}
        for key, metric in own.items():
            if not key.name.startswith("_"):
                head = heads.get(key.output_name) or next(iter(heads.values()))
                parts = metric.part_names(head.class_names if Need.NAMES in head.needs else ())
                names = [key.name, *(part_name(key.name, part) for part in parts)]
                declared = {"direction": int(metric.direction), "is_count": metric.is_count}
                self._fields["declared"].setdefault(key.output_name, {}).update(
                    dict.fromkeys(names, declared)
                )

    def create_accumulator(self) -> _States:
        return {}

    def add_input(self, states: _States, rows: ScoredRows) -> _States:
        new: _States = {(*head, EVIDENCE): seen for head, seen in rows.evidence.items()}
        for model, _, head in self._heads:
            outcomes = rows.head(model, head.name).unweighted()
            for field, metric in _metrics(head, outcomes).items():
                weights = outcomes.weights(example_weighted=not metric.is_count)
                new[model, head.name, field] = metric.from_batch(outcomes, weights)
        return self.merge_accumulators([states, new])

    def merge_accumulators(self, accumulators: Iterable[_States]) -> _States:
        merged: _States = {}
        for key, state in (item for states in accumulators for item in states.items()):
            merge = operator.or_ if key[2] == EVIDENCE else _ALL[key[2]].merge
            merged[key] = merge(merged[key], state) if key in merged else state
        return merged

    def extract_output(self, states: _States) -> Json:
        labels = [self._describe(states, *each) for each in self._heads]
        return {**self._fields, "rows": labels[0]["rows"], "labels": labels}

    def _describe(self, states: _States, model: str, is_baseline: bool, head: Head) -> Json:
        seen = states.get((model, head.name, EVIDENCE), Evidence.NOTHING)
        described = {
            "model": model,
            "is_baseline": is_baseline,
            "output": head.name,
            "key": head.label.key,
            "encoding": head.label.encoding,
            "scores": head.prediction.meaning,
            EVIDENCE: seen.value,
            NEW_NAMES: _ALL[NEW_NAMES].compute(states.get((model, head.name, NEW_NAMES), ())),
            "num_classes": head.prediction.depth,
            **{field: int(states.get((model, head.name, field), 0)) for field in _COUNTS},
            **dict.fromkeys(_BY_CLASS),
        }
        for field, metric in _BY_CLASS.items():
            state = states.get((model, head.name, field))
            if state is not None and metric is _CALIBRATION:
                described[field] = _CALIBRATION.bins(state) if head.has_confidence(seen) else None
            elif state is not None:
                described[field] = metric.compute(state).named(head.prediction.class_names)
        return described


def _metrics(head: Head, outcomes: Outcomes) -> dict[str, Metric]:
    if Need.PREDICTED in outcomes.columns:
        are_strings = Need.PAIR in outcomes.columns and outcomes.pair.dtype == object
        finds_names = (
            are_strings and isinstance(head.prediction, Ids) and head.prediction.reads_classes
        )
        wanted = {"calibration": Need.CONFIDENCE in outcomes.columns, NEW_NAMES: finds_names}
        return {field: metric for field, metric in _ALL.items() if wanted.get(field, True)}
    if head.label.encoding == "multi_hot" and Need.SCORES in outcomes.columns:
        return {**_COUNTS, "per_class": _BY_CLASS["per_class"]}
    return _COUNTS
