"""A signature of serialized examples without its parser, so that it takes their features."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.flat_function import FlatFunction, node_name, operands
from tfx_bridge.evaluation.graphs.per_process import PerProcess
from tfx_bridge.evaluation.graphs.signature import Signature, cast_input
from tfx_bridge.evaluation.models.saved_model import SignatureModel

# The places of a ParseExampleV2's operands.
_KEYS, _FIRST_DEFAULT = 3, 5


@dataclasses.dataclass(frozen=True)
class FedWithFeatures(SignatureModel):
    """Its blocks must be parsed with `specs`."""

    specs: Mapping[str, tf.io.FixedLenFeature]

    @staticmethod
    def of(whole: Signature) -> "FedWithFeatures | None":
        """Returns None unless the signature only parses dense features from its records."""
        signature = _WithoutParser(whole)
        return FedWithFeatures(signature, signature.rest.specs) if signature.rest.specs else None

    @property
    def required_features(self) -> Collection[str]:
        return self.specs.keys()

    def inputs(self, block: Block) -> Mapping[str, Any]:
        found = ((name, block.stored[name], spec.dtype) for name, spec in self.specs.items())
        return {n: t if t.dtype == d else cast_input(t, d, f"Column {n!r}") for n, t, d in found}


@dataclasses.dataclass
class _Rest:
    """What is left of a signature, and the features that it takes."""

    specs: Mapping[str, tf.io.FixedLenFeature]
    function: Callable[..., dict[str, Any]] = dict


class _WithoutParser(Signature):
    def __init__(self, whole: Signature) -> None:
        super().__init__(whole.model, whole.name)
        self._whole, self._rest = whole, PerProcess(functools.partial(_rest_of, whole))

    @property
    def rest(self) -> _Rest:
        return self._rest.get()

    @property
    def facts(self) -> Any:
        return self._whole.facts

    def _run(self, inputs: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        return self.rest.function(features=inputs)


def _rest_of(whole: Signature) -> _Rest:
    flat = FlatFunction(whole.function)
    readers = [node for node in flat.nodes.values() if set(flat.inputs) & set(operands(node))]
    is_plain = len(readers) == 1 and flat.outputs.keys() == whole.output_specs.keys()
    if not (is_plain and (specs := _dense_specs(flat, parser := readers[0]))):
        return _Rest({})
    tensors = {name: f"{parser.name}:dense_values:{at}" for at, name in enumerate(specs)}
    flat.feed(
        {tensors[n]: tf.TensorSpec([None, *specs[n].shape], specs[n].dtype) for n in sorted(specs)}
    )
    outputs = {name: (flat.outputs[name], spec.dtype) for name, spec in whole.output_specs.items()}
    return _Rest(specs, flat.function_of(outputs, flat.checks()))


def _dense_specs(flat: FlatFunction, parser: Any) -> dict[str, tf.io.FixedLenFeature]:
    """Returns nothing unless it is a parser whose every feature has one shape."""
    if parser.op != "ParseExampleV2" or parser.attr["num_sparse"].i:
        return {}
    shapes = [tf.TensorShape(each) for each in parser.attr["dense_shapes"].list.shape]
    sources = [operands(parser)[_KEYS], *operands(parser)[_FIRST_DEFAULT:]]
    if parser.attr["ragged_value_types"].list.type or not all(s.is_fully_defined() for s in shapes):
        return {}
    keys, *defaults = (_constant(flat, each) for each in sources)
    if keys is None or any(each is None for each in defaults):
        return {}
    dtypes = map(tf.as_dtype, parser.attr["Tdense"].list.type)
    return {
        key.decode(): tf.io.FixedLenFeature(shape.as_list(), dtype, _default(default, shape))
        for key, shape, dtype, default in zip(keys, shapes, dtypes, defaults, strict=True)
    }


def _constant(flat: FlatFunction, tensor: str) -> np.ndarray | None:
    node = flat.nodes.get(node_name(tensor))
    if node is not None and node.op in ("Reshape", "Identity"):
        return _constant(flat, operands(node)[0])
    return tf.make_ndarray(node.attr["value"].tensor) if node and node.op == "Const" else None


def _default(given: Any, shape: tf.TensorShape) -> Any:
    """An empty one marks a feature that is required."""
    return given.reshape(shape).tolist() if given.size else None
