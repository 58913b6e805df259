"""Predictions that were made earlier, and are features of the examples."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.models.model import Model, Output, as_output


@dataclasses.dataclass(frozen=True)
class StoredColumns(Model):
    specs: Mapping[str, tf.TensorSpec]
    classes: Sequence[str] = ()

    @staticmethod
    def of(names: Collection[str], sample: Block, classes: Sequence[str]) -> "StoredColumns":
        features = sample.computed_first
        for name in sorted(set(names) - features.keys()):
            raise unknown_name("The prediction_key", name, "features", features)
        return StoredColumns({name: _spec_of(features[name]) for name in names}, classes)

    @property
    def outputs(self) -> Mapping[str, tf.TensorSpec]:
        return self.specs

    @property
    def required_features(self) -> Collection[str]:
        return self.specs.keys()

    def inputs(self, block: Block) -> Mapping[str, Any]:
        return {name: block.by_row(name, block.computed_first) for name in self.specs}

    def predict(self, inputs: Mapping[str, Any]) -> dict[str, Output | Deferred]:
        outputs = {name: as_output(value) for name, value in inputs.items()}
        for name in (name for name, output in outputs.items() if 0 in output.shape):
            raise BridgeError(f"Some row has no prediction {name!r}. Add it, or leave the row out.")
        return outputs


def _spec_of(feature: Any) -> tf.TensorSpec:
    """A feature is flat, so its shape says nothing unless it holds one id."""
    is_one = isinstance(feature, tf.Tensor) and feature.shape[1:].num_elements() == 1
    shape = [None] if is_one and not feature.dtype.is_floating else None
    return tf.TensorSpec(shape, feature.dtype)
