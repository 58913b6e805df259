"""A model that gives the probabilities of two classes, read as a binary model's one score."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.facts import Footprint
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.models.model import Model, Output
from tfx_bridge.metrics.reductions import SUM_TOLERANCE


@dataclasses.dataclass(frozen=True)
class OneColumn(Model):
    whole: Model
    output: str
    column: int

    @property
    def outputs(self) -> Mapping[str, tf.TensorSpec]:
        return {self.output: tf.TensorSpec([None, 1], self.whole.outputs[self.output].dtype)}

    @property
    def required_features(self) -> Collection[str]:
        return self.whole.required_features

    @property
    def columns(self) -> Collection[str] | None:
        return self.whole.columns

    @property
    def footprint(self) -> Footprint:
        return self.whole.footprint

    @property
    def batch_size(self) -> int | None:
        return self.whole.batch_size

    def inputs(self, block: Block) -> Mapping[str, Any]:
        return self.whole.inputs(block)

    def predict(self, inputs: Mapping[str, Any]) -> dict[str, Output | Deferred]:
        both = np.asarray(self.whole.predict(inputs)[self.output])
        if both.shape[1:] != (2,) or (np.abs(both[:, 0] + both[:, 1] - 1) > SUM_TOLERANCE).any():
            raise BridgeError(
                f"The output {self.output!r} is not the probabilities of two classes in some row, "
                'and the label is binary. For a score for each class, set encoding="one_hot".'
            )
        return {self.output: both[:, self.column, None]}
