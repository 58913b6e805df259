"""One model's pass over one block: calling it in steps, and turning its outputs into outcomes."""

import dataclasses
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.inputs.feature_source import Features, FeatureSource
from tfx_bridge.evaluation.score.inputs.predictors import Output, Predictor
from tfx_bridge.evaluation.score.last_layer.deferred import Deferred
from tfx_bridge.evaluation.score.predictions.evidence import Evidence
from tfx_bridge.evaluation.score.targets import Targets
from tfx_bridge.metrics.outcomes import Outcomes

# A model holds several tensors as large as its hidden states at once.
_HIDDEN_COPIES = 4


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    is_baseline: bool
    source: FeatureSource
    predictor: Predictor
    heads: Sequence[Head]


@dataclasses.dataclass(frozen=True)
class Extracted:
    """What TFMA's extractors found for a block, when it is they that run the models."""

    scores: dict[str, dict[str, np.ndarray]]  # By model name, then output.
    weights: dict[tuple[str, str], np.ndarray]  # By model name and head name.
    rows: Sequence[dict[str, Any]]  # Each row's own extracts.


class Run:
    """One model's pass over one block."""

    def __init__(self, model: Model, features: Features, extracted: Extracted | None) -> None:
        self.model = model
        self.features = features
        self.row_bytes = 0
        self._inputs = (
            extracted.scores[model.name] if extracted else model.predictor.inputs(features)
        )
        weights = extracted.weights if extracted else {}
        self._targets = [
            self._read_targets(h, weights.get((model.name, h.name))) for h in model.heads
        ]
        self.positions = max(1, *(math.prod(each.shape) for each in self._targets))

    @property
    def row_shapes(self) -> np.ndarray:
        """A few numbers for each row, which are equal where its ragged inputs have equal shapes."""
        ragged = [each for each in self._inputs.values() if isinstance(each, tf.RaggedTensor)]
        nested = [each.merge_dims(1, -1) for each in ragged if each.shape.rank > 2]
        lengths = [each.row_lengths() for each in (*ragged, *nested)]
        return np.array(lengths, int).reshape(-1, len(self.features.records)).T

    def step(self, rows: slice) -> Iterator[tuple[str, Outcomes, Evidence]]:
        outputs = self.model.predictor.predict({k: v[rows] for k, v in self._inputs.items()})
        # Later rows may be longer than these, up to the block's longest label.
        longest = max(math.prod(each.shape) if each.is_ragged else 0 for each in self._targets)
        row_bytes = sum(_row_bytes(output, longest) for output in outputs.values())
        self.row_bytes = max(self.row_bytes, row_bytes, 1)
        for head, targets in zip(self.model.heads, self._targets, strict=True):
            try:
                yield head.name, *head.outcomes(targets.rows(rows), outputs[head.output])
            except BridgeError as error:
                if self.model.is_baseline:
                    raise BridgeError(f"In the baseline: {error}") from None
                raise

    def _read_targets(self, head: Head, weights: np.ndarray | None) -> Targets:
        if weights is not None:
            unweighted = dataclasses.replace(head, weight_key=None).targets(self.features)
            return unweighted.with_weights(weights, str(head.weight_key))
        if head.weight_key is not None and head.weight_key not in self.features.for_labels:
            raise BridgeError(f"No feature or extractor gives the weight {head.weight_key!r}.")
        return head.targets(self.features)


def _row_bytes(output: Output | Deferred, longest: int) -> int:
    if isinstance(output, Deferred):
        return _row_bytes(output.states, longest) * (_HIDDEN_COPIES if output.layer else 1)
    size = max(math.prod(output.shape[1:]), longest * math.prod(output.shape[2:][-1:]))
    return _item_bytes(output) * size


def _item_bytes(output: Output) -> int:
    """An array only points to its strings."""
    if isinstance(output, tf.Tensor) and output.dtype.is_floating:
        return output.dtype.size
    first = np.asarray(output[:1] if len(output.shape) else output)
    strings = first.flat if first.dtype == object else ()
    return first.itemsize + max(map(sys.getsizeof, strings), default=0)
