"""What a TFMA or Keras metric is shown of one output: its counted positions, or its whole rows."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat import analysis
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.evaluation.score.slicing import split_by
from tfx_bridge.evaluation.tally.batch import Batch
from tfx_bridge.metrics import Need, Outcomes
from tfx_bridge.metrics.by_class import multi_hot

TO_DECLARE_LEVEL = "set level on the class: Level.ROW or Level.POSITION, from tfx_bridge.metrics."


@dataclasses.dataclass(frozen=True)
class Rows:
    """How whole rows are laid out.

    Attributes:
        label_ids: Labels of classes are ids, and not one-hot.
        is_padded: Positions stay in their places. If not, a row is only those that count.
        has_position_weights: Padding has the weight 0. If not, a row has one weight where it can.
        filler: The label of padding.
        shape: Of a padded row. If it is empty, a row is as long as the batch's longest.
    """

    label_ids: bool
    is_padded: bool
    has_position_weights: bool
    filler: int = 0
    shape: tuple[int, ...] = ()


class _Arrays(NamedTuple):
    label: np.ndarray
    predictions: dict[str, np.ndarray]  # By model name.
    weights: np.ndarray


@dataclasses.dataclass(frozen=True)
class View:
    model: str
    output: str
    column: Need
    label_ids: bool
    predicted_ids: bool
    rows: Rows | None
    is_weighted: bool

    def head(self, rows: ScoredRows) -> Outcomes:
        """QueryStatistics names no model."""
        return rows.head(self.model or next(iter(rows.outcomes)), self.output)

    def of(self, rows: ScoredRows) -> list[tuple[np.ndarray | None, Batch]]:
        """Returns batches, each with how many of its examples each row has, or None for queries."""
        if self.rows:
            return list(self._whole_rows(rows, self.rows))
        outcomes, extracts = self.head(rows), self._extracts(self._positions(rows))
        if not (length := rows.query_rows):
            others = [rows.row_extracts[row] for row in outcomes.row] if rows.row_extracts else ()
            return [(outcomes.counted, Batch(extracts, len(outcomes.label), others))]
        batch = Batch(extracts | {tfma.FEATURES_KEY: rows.features}, rows.num_rows).by_query(length)
        features = [{tfma.FEATURES_KEY: each[tfma.FEATURES_KEY]} for each in rows.row_extracts]
        queries = (features[start : start + length] for start in range(0, len(features), length))
        merged = list(map(analysis.merge_extracts, queries))
        return [(None, dataclasses.replace(batch, others=merged))]

    def _whole_rows(self, rows: ScoredRows, form: Rows) -> Iterator[tuple[np.ndarray, Batch]]:
        """An array's rows are equally long, so those with no padding come in several batches."""
        counted = self.head(rows).counted
        for length, chosen in split_by(counted.clip(0, 1) if form.is_padded else counted):
            if length:
                own, is_chosen = rows.take(chosen), np.bincount(chosen, minlength=len(counted))
                arrays = _by_row(self._positions(own), self.head(own), form)
                yield is_chosen, Batch(self._extracts(arrays), len(chosen), own.row_extracts)

    def _positions(self, rows: ScoredRows) -> _Arrays:
        outcomes = self.head(rows)
        # Metrics that compare models need every model's scores for the same position.
        heads = {name: rows.head(name, self.output) for name in rows.outcomes}
        heads = {
            n: each for n, each in heads.items() if np.array_equal(each.counted, outcomes.counted)
        }
        weights = outcomes.weights(self.is_weighted).astype(np.float32)[:, None]
        if self.column not in outcomes.columns:
            given = {name: _typed(head.pair[:, 1:]) for name, head in heads.items()}
            return _Arrays(_typed(outcomes.pair[:, :1]), given, weights)
        scores = {name: head.columns[self.column] for name, head in heads.items()}
        if self.predicted_ids and outcomes.label.ndim == 1:
            scores = {name: each.argmax(axis=1)[:, None] for name, each in scores.items()}
        return _Arrays(self._label(outcomes), scores, weights)

    def _label(self, outcomes: Outcomes) -> np.ndarray:
        label = outcomes.label
        if label.dtype.kind == "f":
            return label
        if label.ndim == 1 and (self.rows or self).label_ids:
            return label[:, None].astype(np.int64)
        return multi_hot(label[:, None] if label.ndim == 1 else label, outcomes.scores.shape[1])

    def _extracts(self, arrays: _Arrays) -> dict[str, Any]:
        """TFMA keys a value by model or output name only where there is a name."""

        def nested(array: np.ndarray) -> Any:
            return {self.output: array} if self.output else array

        predictions = {name: nested(each) for name, each in arrays.predictions.items()}
        return {
            tfma.LABELS_KEY: nested(arrays.label),
            tfma.PREDICTIONS_KEY: predictions.get("", predictions),
            tfma.EXAMPLE_WEIGHTS_KEY: nested(arrays.weights),
        }


def _by_row(arrays: _Arrays, outcomes: Outcomes, form: Rows) -> _Arrays:
    row, firsts = outcomes.row, np.cumsum(outcomes.counted) - outcomes.counted
    offset = np.arange(len(row)) - firsts[row]
    shape: tuple[int, ...] = (int(outcomes.counted[0]),)
    if form.is_padded:
        # An axis of one would be squeezed away.
        offset, shape = outcomes.offset, form.shape or (max(2, outcomes.offset.max() + 1),)

    def spread(array: np.ndarray, filler: float) -> np.ndarray:
        inner = () if array.shape[1] == 1 else array.shape[1:]
        blank = b"" if array.dtype == object else filler
        padded = np.full((len(firsts), math.prod(shape), array.shape[1]), blank, array.dtype)
        padded[row, offset] = array
        return padded.reshape(len(firsts), *shape, *inner)

    label, predictions, weights = arrays
    is_expanded = outcomes.label.dtype.kind != "f" and label.shape[1] > 1
    is_even = not form.has_position_weights and (weights == weights[firsts][row]).all()
    return _Arrays(
        spread(label, 0 if is_expanded else form.filler),
        {
            n: spread(p, 1 / p.shape[1] if p.dtype.kind == "f" else 0)
            for n, p in predictions.items()
        },
        weights[firsts] if is_even else spread(weights, 0),
    )


def _typed(column: np.ndarray) -> np.ndarray:
    """Ids that share an array with strings are objects."""
    is_mixed = column.dtype == object and column.size and not isinstance(column.flat[0], bytes)
    return column.astype(np.int64) if is_mixed else column
