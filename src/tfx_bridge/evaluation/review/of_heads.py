"""The readings of heads whose labels a `LabelTransform` describes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfx_bridge.evaluation.review import answers
from tfx_bridge.evaluation.review.answers import Answers, Counted
from tfx_bridge.evaluation.review.findings import Readings
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.predictions import Ids, RankedIds
from tfx_bridge.evaluation.score.predictions.evidence import Evidence
from tfx_bridge.evaluation.score.runs import Model
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.metrics import Need, Outcomes


class HeadAnswers:
    """Of two classes, the candidate's second is the positive one, whatever the baseline's ids."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._heads = [
            (model.name, head, _positive_id(head, candidate))
            for model in models
            for head, candidate in zip(model.heads, models[0].heads, strict=True)
        ]

    def __call__(self, rows: ScoredRows, wants_all: bool) -> Readings:
        return {
            (model, head.name): list(
                _readings(head, rows.head(model, head.name), rows.evidence[model, head.name], index)
            )
            for model, head, index in self._heads
            if wants_all or (head.label.prediction == "scores" and (head.width or 1) <= 2)
        }


def _positive_id(head: Head, candidate: Head) -> int | None:
    if head.label.encoding != "one_hot" or head.width != 2 or candidate.width != 2:
        return None
    names, wanted = head.label.names_of([0, 1]), candidate.label.names_of([1])[0]
    return names.index(wanted) if wanted in names else None


def _readings(
    head: Head, outcomes: Outcomes, seen: Evidence, positive: int | None
) -> Iterator[Answers]:
    counted, kept = Counted.among(outcomes.counted, outcomes.weights(example_weighted=True))
    columns, prediction = {n: each[kept] for n, each in outcomes.columns.items()}, head.prediction
    names: Any = head.label.names_of if head.label.has_names else list
    if isinstance(prediction, Ids | RankedIds):
        label, given = columns[Need.PAIR][:, 0], columns[Need.PAIR][:, 1]
        if isinstance(prediction, Ids):
            correct = columns[Need.CORRECT]
            yield answers.Guesses(counted, label, given, names, correct, prediction.is_one_a_row)
        else:
            yield answers.Rankings(counted, label, given, names, columns[Need.PLACES])
    elif head.label.encoding != "one_hot" and Need.SCORES in columns:
        label, scores = outcomes.label[kept], columns[Need.SCORES]
        yield from answers.readings_of(
            counted,
            _as_mask(label, scores.shape[1]) if head.label.encoding == "multi_hot" else label,
            scores,
            logits=columns.get(Need.LOGITS) if prediction.meaning == "logits" else None,
            must_be_shares=Need.UNIT_RANGE in prediction.needs,
            names=names,
        )
    elif Need.PREDICTED in columns:
        label, given = columns[Need.ACTUAL], columns[Need.PREDICTED]
        if head.has_confidence(seen):
            second = None if positive is None else (positive, columns[Need.SCORES][:, positive])
            yield answers.Classes(counted, label, given, names, columns[Need.LOSS], second)
        yield answers.Guesses(counted, label, given, names, columns[Need.CORRECT])


def _as_mask(ids: np.ndarray, width: int) -> np.ndarray:
    """The padding, -1, goes to a column that is then dropped."""
    mask = np.zeros((len(ids), width + 1), bool)
    np.put_along_axis(mask, ids, True, axis=1)
    return mask[:, :width]
