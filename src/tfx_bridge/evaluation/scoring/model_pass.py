"""One model's pass over one block: calling it in steps, and turning its outputs into outcomes."""

import dataclasses
import math
import sys
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.models.model import Model, Output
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


class ModelPass:
    def __init__(self, evaluated: EvaluatedModel, block: Block) -> None:
        self.evaluated, self.block = evaluated, block
        self.row_bytes = 0
        self._inputs = evaluated.model.inputs(block)
        self._targets = list(map(self._read_targets, evaluated.heads))
        self.positions = max(1, *(math.prod(each.shape) for each in self._targets))

    @property
    def row_shapes(self) -> np.ndarray:
        """A few numbers for each row, which are equal where its ragged inputs have equal shapes."""
        ragged = [each for each in self._inputs.values() if isinstance(each, tf.RaggedTensor)]
        nested = [each.merge_dims(1, -1) for each in ragged if each.shape.rank > 2]
        lengths = [each.row_lengths() for each in (*ragged, *nested)]
        return np.array(lengths, int).reshape(-1, len(self.block)).T

    def step(self, rows: slice) -> Iterator[tuple[str, Outcomes, Evidence]]:
        outputs = self.evaluated.model.predict({k: v[rows] for k, v in self._inputs.items()})
        # Later rows may be longer than these, up to the block's longest label.
        longest = max(math.prod(each.shape) if each.is_ragged else 0 for each in self._targets)
        row_bytes = sum(_row_bytes(output, longest) for output in outputs.values())
        self.row_bytes = max(self.row_bytes, row_bytes, 1)
        for head, targets in zip(self.evaluated.heads, self._targets, strict=True):
            try:
                yield head.name, *head.outcomes(targets.rows(rows), outputs[head.output])
            except BridgeError as error:
                if self.evaluated.is_baseline:
                    raise BridgeError(f"In the baseline: {error}") from None
                raise

    def _read_targets(self, head: Head) -> Targets:
        extracted = self.block.extracted
        weights = extracted.weights.get((self.evaluated.name, head.name)) if extracted else None
        if weights is not None:
            unweighted = dataclasses.replace(head, weight_key=None).targets(self.block)
            return unweighted.with_weights(weights, str(head.weight_key))
        if head.weight_key is not None and head.weight_key not in self.block.computed_first:
            raise BridgeError(f"No feature or extractor gives the weight {head.weight_key!r}.")
        return head.targets(self.block)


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
