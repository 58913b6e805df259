"""What a head's outcomes can be read as. A state is kept for each, until some row rules it out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfx_bridge.evaluation.collectors import row_results
from tfx_bridge.evaluation.collectors.row_results import Counted, RowResults
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.evaluation.scoring.predictions import Ids, RankedIds
from tfx_bridge.evaluation.scoring.predictions.unpaired import Unpaired
from tfx_bridge.metrics import Need

# By model name and head name, then by class of `RowResults`, the most telling first.
ByReading = dict[tuple[str, str], dict[type, Any]]


def merged(first: ByReading, second: ByReading) -> ByReading:
    """Keeps the readings that both allow. A state may be None."""
    return {
        head: {
            kind: None if a is None else a + second[head][kind]
            for kind, a in own.items()
            if kind in second[head]
        }
        for head, own in first.items()
    }


def results_of(batch: ScoredBatch, model: EvaluatedModel, head: Head) -> Sequence[RowResults]:
    """Returns the most telling first."""
    if (key := (RowResults, model.name, head.name)) not in batch.shared:
        batch.shared[key] = tuple(_readings(batch, model, head))
    return batch.shared[key]


def _readings(batch: ScoredBatch, model: EvaluatedModel, head: Head) -> Iterator[RowResults]:
    if isinstance(head.prediction, Unpaired):
        return
    outcomes = batch.head(model.name, head.name)
    counted, kept = Counted.among(outcomes.counted, outcomes.weights(example_weighted=True))
    columns, prediction = {n: each[kept] for n, each in outcomes.columns.items()}, head.prediction
    names: Any = head.label.names_of if head.label.has_names else list
    if isinstance(prediction, Ids | RankedIds):
        # The pairs are only shown, and made only for that.
        if (pairs := columns.get(Need.PAIR)) is None:
            pairs = np.zeros((len(counted.row), 2), object)
        label, given = pairs[:, 0], pairs[:, 1]
        if isinstance(prediction, Ids):
            correct = columns[Need.CORRECT]
            yield row_results.IdPredictions(
                counted, label, given, names, correct, prediction.is_one_a_row
            )
        else:
            yield row_results.Rankings(counted, label, given, names, columns[Need.PLACES])
    elif head.label.encoding != "one_hot" and Need.SCORES in columns:
        label, scores = outcomes.label[kept], columns[Need.SCORES]
        yield from row_results.readings_of(
            counted,
            _as_mask(label, scores.shape[1]) if head.label.encoding == "multi_hot" else label,
            scores,
            logits=columns.get(Need.LOGITS) if prediction.meaning == "logits" else None,
            must_be_shares=bool(prediction.needs & (Need.UNIT_RANGE | Need.ODDS)),
            names=names,
        )
    elif Need.PREDICTED in columns:
        label, given = columns[Need.ACTUAL], columns[Need.PREDICTED]
        if head.has_confidence(batch.evidence[model.name, head.name]):
            has_two = Need.SCORES in columns and columns[Need.SCORES].shape[1] == 2
            has_two &= head.label.encoding == "one_hot"
            second = (1, columns[Need.SCORES][:, 1]) if has_two else None
            yield row_results.ClassProbabilities(
                counted, label, given, names, columns[Need.LOSS], second
            )
        yield row_results.IdPredictions(counted, label, given, names, columns[Need.CORRECT])


def _as_mask(ids: np.ndarray, width: int) -> np.ndarray:
    """The padding, -1, goes to a column that is then dropped."""
    mask = np.zeros((len(ids), width + 1), bool)
    np.put_along_axis(mask, ids, True, axis=1)
    return mask[:, :width]
