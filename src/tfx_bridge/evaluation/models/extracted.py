"""A model that TFMA's extractors run, so that its outputs come with each block."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.models.model import Model, Output


@dataclasses.dataclass(frozen=True)
class ExtractedModel(Model):
    name: str

    @property
    def outputs(self) -> Mapping[str, tf.TensorSpec]:
        return {}

    @property
    def required_features(self) -> Collection[str]:
        return ()

    def inputs(self, block: Block) -> Mapping[str, Any]:
        assert block.extracted is not None
        return block.extracted.outputs[self.name]

    def predict(self, inputs: Mapping[str, Any]) -> dict[str, Output | Deferred]:
        return dict(inputs)
