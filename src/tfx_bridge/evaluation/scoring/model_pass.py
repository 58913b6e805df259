"""One model's pass over one block: calling it in steps, and turning its outputs into outcomes."""

import contextlib
import dataclasses
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.drift.watch import Watch
from tfx_bridge.evaluation.job import MissingFeature
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.models.model import Model, Output
from tfx_bridge.evaluation.models.saved_model import SignatureModel
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.metrics.outcomes import Outcomes

# A model holds several tensors as large as its hidden states at once.
_HIDDEN_COPIES = 4


@dataclasses.dataclass(frozen=True)
class EvaluatedModel:
    """The candidate or the baseline: where its columns come from, and what its outputs predict."""

    name: str
    is_baseline: bool
    source: BlockSource
    model: Model
    heads: Sequence[Head]
    watch: Watch = dataclasses.field(default_factory=Watch)

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except BridgeError as error:
            if not self.is_baseline:
                raise
            if isinstance(error, MissingFeature):
                raise error.for_baseline() from None
            raise BridgeError(f"In the baseline: {error}") from None


class ModelPass:
    def __init__(self, evaluated: EvaluatedModel, block: Block, targets: Sequence[Targets]) -> None:
        self.evaluated, self.block = evaluated, block
        self._measured_bytes = 0
        self.whole_score_bytes = 0  # Of a row, once a SavedModel has made all its scores itself.
        self._inputs = evaluated.model.inputs(block)
        self._targets = list(map(self._weighted, evaluated.heads, targets))
        self.positions = max(1, *(math.prod(each.shape) for each in self._targets))

    @property
    def row_bytes(self) -> int:
        """Of a row's outputs. It is 0 until a step has shown it, unless it is declared."""
        specs = self.evaluated.model.outputs.values()
        sizes = [(s.dtype.is_floating and s.shape[1:].num_elements()) or 0 for s in specs]
        return self._measured_bytes or 8 * sum(sizes) * all(sizes)

    @property
    def row_shapes(self) -> np.ndarray:
        return ragged_shapes(self._inputs, len(self.block))

    def step(self, rows: slice) -> Iterator[tuple[str, Outcomes, Evidence]]:
        with self.evaluated.named_in_errors():
            yield from self._step(rows)

    def _step(self, rows: slice) -> Iterator[tuple[str, Outcomes, Evidence]]:
        inputs, is_whole = self._inputs, rows == slice(0, len(self.block))
        inputs = inputs if is_whole else {name: each[rows] for name, each in inputs.items()}
        outputs = self.evaluated.model.predict(inputs)
        # Later rows may be longer than these, up to the block's longest label.
        longest = max(math.prod(each.shape) if each.is_ragged else 0 for each in self._targets)
        size = sum(row_bytes(output, longest) for output in outputs.values())
        self._measured_bytes = max(self._measured_bytes, size, 1)
        has_scores = not any(isinstance(output, Deferred) for output in outputs.values())
        if has_scores and isinstance(self.evaluated.model, SignatureModel):
            self.whole_score_bytes = self._measured_bytes
        for head, targets in zip(self.evaluated.heads, self._targets, strict=True):
            if head.named_by and head.named_by[0]:
                _check_names(*head.named_by, outputs)
            yield head.name, *head.outcomes(targets.rows(rows), outputs[head.output])

    def _weighted(self, head: Head, targets: Targets) -> Targets:
        extracted = self.block.extracted
        weights = extracted.weights.get((self.evaluated.name, head.name)) if extracted else None
        if weights is not None:
            return targets.with_weights(weights, str(head.weight_key))
        if head.weight_key is not None and head.weight_key not in self.block.computed_first:
            raise BridgeError(f"No feature or extractor gives the weight {head.weight_key!r}.")
        return targets


def ragged_shapes(inputs: Mapping[str, Any], rows: int) -> np.ndarray:
    """A few numbers for each row, which are equal where its ragged inputs have equal shapes."""
    ragged = [each for each in inputs.values() if isinstance(each, tf.RaggedTensor)]
    nested = [each.merge_dims(1, -1) for each in ragged if each.shape.rank > 2]
    return np.array([each.row_lengths() for each in (*ragged, *nested)], int).reshape(-1, rows).T


def _check_names(name: str, expected: Sequence[bytes], outputs: Mapping[str, Any]) -> None:
    if not tf.reduce_all(tf.equal(outputs[name], expected)):
        raise BridgeError(
            f"The output {name!r} lists the classes in another order for some row than for the "
            "first. Export the scores in one order for all rows."
        )


def row_bytes(output: Output | Deferred, longest: int) -> int:
    if isinstance(output, Deferred):
        return row_bytes(output.states, longest) * (_HIDDEN_COPIES if output.layer else 1)
    size = max(math.prod(output.shape[1:]), longest * math.prod(output.shape[2:][-1:]))
    return _item_bytes(output) * size


def _item_bytes(output: Output) -> int:
    """An array only points to its strings."""
    if isinstance(output, tf.Tensor) and output.dtype.is_floating:
        return output.dtype.size
    first = np.asarray(output[:1] if len(output.shape) else output)
    strings = first.flat if first.dtype == object else ()
    return first.itemsize + max(map(sys.getsizeof, strings), default=0)
