"""`Counts`: each label's rows, positions, classes and calibration, and evidence for the audit."""

import operator
from typing import Any

from tfx_bridge import metrics
from tfx_bridge.evaluation.collectors.collector import Collector
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.metrics import Metric, Need, Outcomes
from tfx_bridge.metrics.counts import MaskedPositions, UnlabelledRows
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
_ALL = _COUNTS | _BY_CLASS
# Fields of a label that the audit takes out. The second has strings that the label does not name.
EVIDENCE, FOUND_CLASSES = "evidence", "found_classes"

# By model name, head name and field.
_State = dict[tuple[str, str, str], Any]


class Counts(Collector):
    def state_of(self, batch: ScoredBatch) -> _State:
        state: _State = {(*head, EVIDENCE): seen for head, seen in batch.evidence.items()}
        for model, head in ((m.name, head) for m in self.models for head in m.heads):
            outcomes = batch.head(model, head.name).unweighted()
            for field, metric in _metrics(head, outcomes).items():
                weights = outcomes.weights(example_weighted=not metric.is_count)
                state[model, head.name, field] = metric.from_batch(outcomes, weights)
            if (first := outcomes.first_local_id) is not None:
                state[model, head.name, FOUND_CLASSES] = frozenset(outcomes.class_names[first:])
        return state

    def merge(self, first: _State, second: _State) -> _State:
        merged = first | second
        for key in first.keys() & second.keys():
            merge = _ALL[key[2]].merge if key[2] in _ALL else operator.or_
            merged[key] = merge(first[key], second[key])
        return merged

    def fields(self, state: _State) -> Json:
        labels = [_described(state, model, head) for model in self.models for head in model.heads]
        return {"rows": labels[0]["rows"], "labels": labels}


def _described(state: _State, model: EvaluatedModel, head: Head) -> Json:
    kept = {key[2]: value for key, value in state.items() if key[:2] == (model.name, head.name)}
    found = sorted(kept.get(FOUND_CLASSES, ()))
    described = {
        "model": model.name,
        "is_baseline": model.is_baseline,
        "output": head.name,
        "key": head.label.key,
        "encoding": head.label.encoding,
        "scores": head.prediction.meaning,
        EVIDENCE: kept[EVIDENCE].value,
        FOUND_CLASSES: found,
        "num_classes": head.prediction.depth,
        **{field: int(kept[field]) for field in _COUNTS},
        **dict.fromkeys(_BY_CLASS),
    }
    for field in _BY_CLASS.keys() & kept.keys():
        if _BY_CLASS[field] is not _CALIBRATION:
            table = _BY_CLASS[field].compute(kept[field])
            described[field] = table.named([*head.label.class_names, *found])
        elif head.has_confidence(kept[EVIDENCE]):
            described[field] = _CALIBRATION.bins(kept[field])
    return described


def _metrics(head: Head, outcomes: Outcomes) -> dict[str, Metric]:
    if Need.PREDICTED in outcomes.columns:
        has_confidence = Need.CONFIDENCE in outcomes.columns
        return {name: m for name, m in _ALL.items() if has_confidence or m is not _CALIBRATION}
    if head.label.encoding == "multi_hot" and Need.SCORES in outcomes.columns:
        return {**_COUNTS, "per_class": _BY_CLASS["per_class"]}
    return _COUNTS
