"""Makes functions of a signature that leave out the last layer of some outputs."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.graphs import facts
from tfx_bridge.evaluation.graphs.flat_function import AttrValue, FlatFunction, node_name, operands
from tfx_bridge.evaluation.models.last_layer.deferred import Layer
from tfx_bridge.evaluation.models.last_layer.proof import (
    ACTIVATIONS,
    ADDS,
    COPIES,
    CannotCut,
    Proof,
    Step,
    check_keeps_no_state,
    prove,
)

# Weights in variables or tables are shared, but constants are copied several times.
_MOST_GRAPH_BYTES = 2**28
_INT32 = AttrValue(type=tf.int32.as_datatype_enum)


@dataclasses.dataclass(eq=False)
class Cut:
    """`function` gives hidden states for the outputs in `layers`. `reasons` are for the others."""

    layers: dict[str, Layer]
    reasons: dict[str, str]
    function: Callable[..., dict[str, tf.Tensor]] | None = None
    footprint: facts.Footprint | None = None
    owner: object = None  # Of the variables and tables that `function` uses, which go with it.


def cut(
    function: Any,
    outputs: Collection[str],
    wanted: Collection[str],
    classes: Mapping[str, np.ndarray] | None = None,
) -> Cut:
    """Cuts those of `wanted` that can be, in a function that gives all of `outputs`.

    Given `classes`, it keeps the model's own last operations, and applies them to those alone.
    """
    flat, made = FlatFunction(function), Cut({}, {})
    _check_model(flat, outputs)
    proofs = {}
    for name in wanted:
        try:
            proofs[name] = prove(flat, name)
            made.layers[name] = _layer(flat, proofs[name])
        except CannotCut as error:
            made.reasons[name] = str(error)
    if not made.layers:
        return made

    tensors, checks = {name: flat.outputs[name] for name in outputs}, flat.checks()
    products = {name: proofs[name].steps[0].node.name for name in made.layers}
    _stop_waiting_for(flat, set(products.values()))
    for name, layer in made.layers.items():
        tensors[name] = _twin(flat, proofs[name], layer, classes[name] if classes else None)
    needed = flat.upstream([*tensors.values(), *checks])
    if still_run := [name for name, product in products.items() if product in needed]:
        reason = "another output that is evaluated, or a check in the model, reads its scores"
        rest = cut(function, outputs, made.layers.keys() - still_run, classes)
        rest.reasons |= made.reasons | dict.fromkeys(still_run, reason)
        return rest
    dtypes = {name: function.structured_outputs[name].dtype for name in outputs}
    made.function = flat.function_of({n: (tensors[n], dtypes[n]) for n in outputs}, checks)
    made.footprint = facts.footprint_of(flat.with_bodies(needed))
    return made


def _check_model(flat: FlatFunction, outputs: Collection[str]) -> None:
    check_keeps_no_state(flat)
    if not flat.outputs.keys() >= set(outputs):
        raise CannotCut("an output that is evaluated is ragged or sparse")
    if sum(node.ByteSize() for node in flat.nodes.values()) > _MOST_GRAPH_BYTES:
        raise CannotCut("the graph holds too many constants to copy; keep weights in variables")


def _layer(flat: FlatFunction, proof: Proof) -> Layer:
    tensors = {"kernel": proof.kernel, "bias": proof.bias}
    if not flat.upstream(filter(None, tensors.values())).isdisjoint(flat.inputs):
        raise CannotCut("its weights are made only after the rows are read")
    weights = flat.function_of({name: (t, proof.dtype) for name, t in tensors.items() if t})()
    kernel, depth = weights["kernel"], flat.shape(proof.steps[0].tensor)[-1]
    bias = weights.get("bias", tf.zeros(depth, proof.dtype))
    if kernel.shape.rank != 2 or not (tf.size(bias) == depth and bias.shape[-1] == depth):
        raise CannotCut("its weights are not one matrix and one bias for each class")
    return Layer(kernel, proof.class_axis, tf.reshape(bias, [depth]), proof.activation)


def _stop_waiting_for(flat: FlatFunction, products: set[str]) -> None:
    """In a model with no state, the order of operations changes no value."""
    for node in flat.nodes.values():
        node.input[:] = [
            each
            for each in node.input
            if each[0] != "^" or products.isdisjoint(flat.upstream([each], data_only=True))
        ]


def _twin(flat: FlatFunction, proof: Proof, layer: Layer, classes: np.ndarray | None) -> str:
    """Repeats the steps on another last axis: the hidden units, or else `classes`."""
    first = proof.steps[0]
    tensor = first.node.input[first.carrier]
    width = layer.units if classes is None else len(classes)
    for step in proof.steps:
        node, inputs = step.node, operands(step.node)
        inputs[step.carrier] = tensor
        has_weights = step is first or node.op in ADDS
        if node.op == "Reshape":
            inputs[1] = _ending_in(flat, inputs[1], node.attr.get("Tshape", _INT32), step, width)
        elif has_weights and classes is not None:
            axis = _class_axis_as_given(proof) if step is first else -1
            inputs[1 - step.carrier] = _gather(flat, inputs[1 - step.carrier], classes, axis, proof)
        is_arithmetic = has_weights or node.op in ACTIVATIONS
        if node.op not in COPIES and (classes is not None or not is_arithmetic):
            attrs = {name: value for name, value in node.attr.items() if name[0] != "_"}
            tensor = flat.add(node.op, inputs, step.tensor.split(":")[1], **attrs)
        _answer_for_shape(flat, step, tensor, layer.depth)
    return tensor


def _class_axis_as_given(proof: Proof) -> int:
    product = proof.steps[0]
    is_transposed = product.node.input[1 - product.carrier] != proof.kernel
    return proof.class_axis ^ is_transposed


def _answer_for_shape(flat: FlatFunction, step: Step, twin: str, depth: int) -> None:
    """Whatever reads only the shape of a step's result gets it from the twin."""
    for node in [n for n in flat.nodes.values() if n.op == "Shape" and n.input[0] == step.tensor]:
        index_type = node.attr.get("out_type", _INT32)
        shape = flat.add("Shape", [twin], T=node.attr["T"], out_type=index_type)
        answer = _ending_in(flat, shape, index_type, step, depth)
        # Under the old name, since both ops call their output the same.
        flat.nodes[node.name] = flat.nodes.pop(node_name(answer))
        flat.nodes[node.name].name = node.name


def _ending_in(flat: FlatFunction, shape: str, index_type: Any, step: Step, size: int) -> str:
    """Returns the shape of a step's result with another last entry."""
    rank = flat.shape(step.tensor).rank
    is_last = flat.add_constant(np.arange(rank) == rank - 1)
    last = flat.add_constant(np.array(size, tf.as_dtype(index_type.type).as_numpy_dtype))
    return flat.add("SelectV2", [is_last, last, shape], T=index_type)


def _gather(flat: FlatFunction, tensor: str, indices: np.ndarray, axis: int, proof: Proof) -> str:
    constants = [flat.add_constant(np.array(each, np.int32)) for each in (indices, axis)]
    dtype = AttrValue(type=proof.dtype.as_datatype_enum)
    return flat.add("GatherV2", [tensor, *constants], Tparams=dtype, Tindices=_INT32, Taxis=_INT32)
