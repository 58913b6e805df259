"""What a TFMA or Keras metric is shown of one head: its counted positions, or its whole rows."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat import analysis
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.slicing import split_by
from tfx_bridge.evaluation.scoring.targets import narrowed
from tfx_bridge.metrics import Need, Outcomes
from tfx_bridge.metrics.by_class import multi_hot


@dataclasses.dataclass(frozen=True)
class Rows:
    """How whole rows are laid out.

    Attributes:
        shape: Of a row whose positions stay in their places. If it is empty, padding is cut out.
        has_position_weights: If not, a row has one weight where it can.
        filler: The label of padding.
    """

    shape: tuple[int, ...]
    has_position_weights: bool
    filler: int


@dataclasses.dataclass(frozen=True)
class OneAgainstRest:
    """Which class is the yes. Of two it is the second, unless `positive` says otherwise.

    With more, all are pooled, unless there is a `refused` metric to name in the error.
    """

    positive: int | None
    refused: str | None

    def columns(self, width: int) -> slice:
        positive = 1 if self.positive is None and width == 2 else self.positive
        if positive is not None:
            return slice(positive, positive + 1)
        if self.refused:
            raise BridgeError(
                f"{self.refused} is for a yes-or-no question, and the label has {width} classes. "
                "Pooled, it would reward a model for knowing only how common each class is. Give "
                "its MetricsSpec binarize { class_ids { values: [1] } } or aggregate, or give the "
                "label a positive_class."
            )
        return slice(None)


@dataclasses.dataclass(frozen=True)
class View:
    """With no `rows`, each counted position is an example.

    Attributes:
        column: The column of `Outcomes` that is the prediction.
        label_ids, predicted_ids: For one class a position, it gives ids in place of one-hot labels,
            and in place of scores.
        needs_one_position: The metric may take whole rows, so no row may have several positions.
        one_against_rest: It asks a yes-or-no question, and the label has rival classes.
        keeps_float32: A user's code gets probabilities in the type of the logits.
        centre: Taken from both sides, so that sums of squares keep their digits.
    """

    column: Need
    model: str = ""
    output: str = ""
    is_weighted: bool = False
    label_ids: bool = False
    predicted_ids: bool = False
    label_dtype: str | None = None
    has_label: bool = True
    rows: Rows | None = None
    needs_one_position: bool = False
    one_against_rest: OneAgainstRest | None = None
    keeps_float32: bool = False
    centre: float = 0.0

    def of(self, batch: ScoredBatch) -> Iterator[tuple[np.ndarray | None, Examples]]:
        """Yields examples, with how many of them each row has, or with None for queries."""
        outcomes = batch.head(self.model, self.output)
        if not outcomes.counted.any():
            return
        if batch.query_rows:
            yield None, self._queries(batch)
        elif self.rows:
            yield from self._whole_rows(batch, self.rows)
        else:
            extracts = (
                [batch.row_extracts[row] for row in outcomes.row] if batch.row_extracts else ()
            )
            yield (
                outcomes.counted,
                dataclasses.replace(self._positions(batch), row_extracts=extracts),
            )

    def _queries(self, batch: ScoredBatch) -> Examples:
        length = batch.query_rows
        features = [{tfma.FEATURES_KEY: each[tfma.FEATURES_KEY]} for each in batch.row_extracts]
        queries = (features[start : start + length] for start in range(0, len(features), length))
        merged = list(map(analysis.merge_extracts, queries))
        rows = dataclasses.replace(self._positions(batch), features=batch.features)
        return dataclasses.replace(rows.by_query(length), row_extracts=merged)

    def _whole_rows(self, batch: ScoredBatch, rows: Rows) -> Iterator[tuple[np.ndarray, Examples]]:
        """An array's rows are equally long, so those with no padding come in several."""
        counted = batch.head(self.model, self.output).counted
        for length, members in split_by(counted.clip(0, 1) if rows.shape else counted):
            if length:
                chosen = batch.take(members)
                examples = _by_row(
                    self._positions(chosen), chosen.head(self.model, self.output), rows
                )
                examples = dataclasses.replace(examples, row_extracts=chosen.row_extracts)
                yield np.bincount(members, minlength=len(counted)), examples

    def _positions(self, batch: ScoredBatch) -> Examples:
        outcomes = batch.head(self.model, self.output)
        # Metrics that compare models need every model's scores for the same position.
        heads = {name: batch.head(name, self.output) for name in batch.outcomes}
        scores = {
            name: each.columns[self.column]
            for name, each in heads.items()
            if np.array_equal(each.counted, outcomes.counted)
        }
        if self.column is Need.PAIR:
            label, scores = (
                _typed(outcomes.pair[:, :1]),
                {n: _typed(p[:, 1:]) for n, p in scores.items()},
            )
        else:
            label = self._label(outcomes)
        if self.predicted_ids and outcomes.label.ndim == 1:
            scores = {name: each.argmax(axis=1)[:, None] for name, each in scores.items()}
        if self.one_against_rest:
            chosen = self.one_against_rest.columns(label.shape[1])
            label, scores = label[:, chosen], {n: each[:, chosen] for n, each in scores.items()}
        if self.centre or label.dtype == np.float64:
            label, *shifted = (each - np.array([self.centre]) for each in (label, *scores.values()))
            scores = dict(zip(scores, shifted, strict=True))
        elif self.keeps_float32:
            scores = {name: each.astype(np.float32, copy=False) for name, each in scores.items()}
        weights = narrowed(outcomes.weights(self.is_weighted))[:, None]
        return Examples(self.model, self.output, label, scores, weights, has_label=self.has_label)

    def _label(self, outcomes: Outcomes) -> np.ndarray:
        label = outcomes.label
        if label.dtype.kind == "f":
            return label.astype(self.label_dtype or label.dtype, copy=False)
        if label.ndim == 1 and self.label_ids:
            return label[:, None].astype(np.int64)
        return multi_hot(
            label[:, None] if label.ndim == 1 else label, outcomes.columns[self.column].shape[1]
        )


def _by_row(positions: Examples, outcomes: Outcomes, rows: Rows) -> Examples:
    row, firsts = outcomes.row, np.cumsum(outcomes.counted) - outcomes.counted
    offset = outcomes.offset if rows.shape else np.arange(len(row)) - firsts[row]
    shape = rows.shape or (int(outcomes.counted[0]),)

    def spread(array: np.ndarray, filler: float) -> np.ndarray:
        inner = () if array.shape[1] == 1 else array.shape[1:]
        blank = b"" if array.dtype == object else filler
        padded = np.full((len(firsts), math.prod(shape), array.shape[1]), blank, array.dtype)
        padded[row, offset] = array
        return padded.reshape(len(firsts), *shape, *inner)

    label, weight = positions.label, positions.weight
    is_even = not rows.has_position_weights and (weight == weight[firsts][row]).all()
    return dataclasses.replace(
        positions,
        label=spread(label, 0 if label.shape[1] > 1 else rows.filler),
        predictions={
            name: spread(each, 1 / each.shape[1] if each.dtype.kind == "f" else 0)
            for name, each in positions.predictions.items()
        },
        weight=weight[firsts] if is_even else spread(weight, 0),
        is_sequence=True,
        is_padded=not is_even,
    )


def _typed(column: np.ndarray) -> np.ndarray:
    """Ids that share an array with strings are objects."""
    is_mixed = column.dtype == object and column.size and not isinstance(column.flat[0], bytes)
    return column.astype(np.int64) if is_mixed else column
