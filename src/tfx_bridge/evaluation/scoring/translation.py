"""`Translation`: puts a model's output in the order of the classes that are being asked about."""

import dataclasses
import functools

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.models.model import Output
from tfx_bridge.labels.arguments import MAX_DEPTH
from tfx_bridge.metrics.outcomes import Columns, Need
from tfx_bridge.metrics.reductions import WORST_LOSS

_MISSED = {
    Need.CORRECT: False,
    Need.LOSS: WORST_LOSS,
    Need.TIED: 0,
    **dict.fromkeys((Need.OUTSCORED_BY, Need.RANK, Need.PLACES), np.inf),
}


@dataclasses.dataclass(frozen=True)
class Translation:
    """`shared_ids` has an id below `depth` for each of the model's own classes."""

    shared_ids: np.ndarray
    depth: int

    @functools.cached_property
    def own_ids(self) -> np.ndarray:
        """The inverse. It has -1 for a class that the model lacks."""
        ids = np.full(self.depth, -1)
        ids[self.shared_ids] = np.arange(len(self.shared_ids))
        return ids

    def of_scores(self, output: Output, *, are_logits: bool) -> np.ndarray:
        """A class that the model lacks has the probability 0, or the lowest score by far."""
        scores, width = np.asarray(output), len(self.shared_ids)
        if scores.ndim < 2 or scores.shape[-1] % width:
            raise BridgeError(f"The model gives the shape {scores.shape}, for {width} classes.")
        # A feature that holds scores is flat.
        rows = scores.reshape(-1, width)
        shared = rows.take(self.own_ids, axis=1)
        if self.depth > width:
            lowest = rows.min(axis=1, keepdims=True)
            is_unbounded = are_logits | (lowest < 0)
            shared[:, self.own_ids < 0] = np.where(is_unbounded, lowest - WORST_LOSS, 0)
        return shared.reshape(*scores.shape[:-1], scores.shape[-1] // width * self.depth)

    def of_ids(self, output: Output) -> Output:
        """Strings mean the same to every model, and a negative id is padding."""
        if isinstance(output, tf.Tensor) or output.dtype == object:
            return output
        ids = np.asarray(output)
        shared = np.append(self.shared_ids, MAX_DEPTH)[
            ids.clip(0, len(self.shared_ids)).astype(int)
        ]
        shared = np.where((ids >= 0) & (ids % 1 == 0), shared, ids)
        return np.ma.MaskedArray(shared, np.ma.getmask(output)) if np.ma.isMA(output) else shared

    def with_misses(self, columns: Columns, label: np.ndarray) -> Columns:
        """What a model cannot name is wrong at any k, and costs what a probability of 0 does."""
        if not (is_lacking := self.own_ids[label] < 0).any():
            return columns
        return columns | {
            need: np.where(is_lacking, value, columns[need].T).T
            for need, value in _MISSED.items()
            if need in columns
        }
