"""What a TFMA or Keras metric is shown of one head: its counted positions, or its whole rows."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat import analysis
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.slicing import split_by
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
class View:
    """With no `rows`, each counted position is an example.

    Attributes:
        column: The column of `Outcomes` that is the prediction.
        label_ids, predicted_ids: For one class a position, it gives ids in place of one-hot labels,
            and in place of scores.
        needs_one_position: The metric may take whole rows, so no row may have several positions.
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
        weights = outcomes.weights(self.is_weighted).astype(np.float32)[:, None]
        return Examples(self.model, self.output, label, scores, weights, has_label=self.has_label)

    def _label(self, outcomes: Outcomes) -> np.ndarray:
        label = outcomes.label
        if label.dtype.kind == "f":
            return label.astype(self.label_dtype or label.dtype, copy=False)
        if label.ndim == 1 and self.label_ids:
            return label[:, None].astype(np.int64)
        return multi_hot(label[:, None] if label.ndim == 1 else label, outcomes.scores.shape[1])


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
