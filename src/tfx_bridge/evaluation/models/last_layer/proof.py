"""Reads from a graph that an output is exactly `activation(hidden @ kernel + bias)`, or why not."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.evaluation.graphs.facts import attribute, constant_in
from tfx_bridge.evaluation.graphs.flat_function import FlatFunction, node_name, operands

ACTIVATIONS = ("Softmax", "LogSoftmax")
ADDS = ("BiasAdd", "Add", "AddV2")
COPIES = ("Identity", "StopGradient", "EnsureShape", "Cast")
_PRODUCTS = ("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum")
_WRITES = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "LookupTableInsert")


class CannotCut(Exception):
    """Its message completes "The last layer is not cut off, because ..."."""


@dataclasses.dataclass(frozen=True)
class Step:
    """A node between the hidden states and the output, which come in as its operand `carrier`."""

    tensor: str
    node: Any
    carrier: int


@dataclasses.dataclass(frozen=True)
class Proof:
    """`steps` begin with the product. `class_axis` is that of `kernel`, which is a matrix."""

    steps: Sequence[Step]
    kernel: str
    class_axis: int
    bias: str | None
    activation: str | None

    @property
    def dtype(self) -> tf.DType:
        node = self.steps[0].node
        return tf.as_dtype(attribute(node, "Tout" if node.op == "BatchMatMulV3" else "T").type)


def check_keeps_no_state(flat: FlatFunction) -> None:
    for node in flat.with_bodies(flat.nodes):
        if node.op.startswith(_WRITES):
            raise CannotCut(f"the model changes its own state, with {node.op}")


def prove(flat: FlatFunction, output: str) -> Proof:
    tensor = flat.outputs.get(output, "")
    steps: list[Step] = []
    bias = activation = None
    while (node := flat.nodes.get(node_name(tensor))) and node.op not in _PRODUCTS:
        carrier = 0
        if node.op in ACTIVATIONS and not (bias or activation):
            activation = node.op
        elif node.op in ADDS and not bias and attribute(node, "data_format").s != b"NCHW":
            carrier = _varying_operand(flat, node)
            bias = node.input[1 - carrier]
        elif node.op in ADDS and bias:
            raise CannotCut("more than a bias is added to its scores")
        elif not _only_moves_positions(flat, node):
            raise CannotCut(f"its scores come from a {node.op}, and not from a plain projection")
        steps.append(Step(tensor, node, carrier))
        tensor = node.input[carrier]
    if not node:
        raise CannotCut("the output is no dense tensor that a layer computes")

    carrier = _varying_operand(flat, node)
    steps.append(Step(tensor, node, carrier))
    shapes = [flat.shape(step.tensor) for step in steps]
    if any(not each.rank or each[-1] is None or each[-1] != shapes[-1][-1] for each in shapes):
        raise CannotCut("the graph does not show the classes on the last axis throughout")
    kernel, class_axis = _untransposed(flat, node.input[1 - carrier], _class_axis(node, carrier))
    return Proof(steps[::-1], kernel, class_axis, bias, activation)


def _varying_operand(flat: FlatFunction, node: Any) -> int:
    sources = (flat.upstream([each], data_only=True) for each in operands(node))
    varies = [not each.isdisjoint(flat.inputs) for each in sources]
    if varies not in ([True, False], [False, True]):
        raise CannotCut(f"its {node.op} is not of one tensor from the rows and one of weights")
    return varies.index(True)


def _class_axis(product: Any, carrier: int) -> int:
    if product.op == "Einsum":
        given, _, result = product.attr["equation"].s.decode().partition("->")
        hidden, kernel = given.split(",")[carrier], given.split(",")[1 - carrier]
        unit, classes = hidden[-1:], result[-1:]
        are_apart = classes not in hidden and unit not in result
        if are_apart and result[:-1] == hidden[:-1] and sorted(kernel) == sorted(unit + classes):
            return kernel.index(classes)
    elif not (carrier or attribute(product, "transpose_a").b or attribute(product, "adj_x").b):
        return 0 if attribute(product, "transpose_b").b or attribute(product, "adj_y").b else 1
    raise CannotCut(f"its {product.op} does not take the last axis from hidden units to classes")


def _untransposed(flat: FlatFunction, kernel: str, class_axis: int) -> tuple[str, int]:
    """Transposing a tied embedding would copy it."""
    node = flat.nodes.get(node_name(kernel))
    if node and node.op == "Transpose" and constant_in(flat.nodes, node.input[1]) == [1, 0]:
        return node.input[0], 1 - class_axis
    return kernel, class_axis


def _only_moves_positions(flat: FlatFunction, node: Any) -> bool:
    """Given that the last axis keeps its size, whether each position's scores stay as they are."""
    if node.op == "Cast":
        return node.attr["SrcT"].type == node.attr["DstT"].type
    if node.op in (*COPIES, "Reshape", "Squeeze", "ExpandDims"):
        return True
    if node.op not in ("Transpose", "GatherV2", "StridedSlice"):
        return False
    rank, last = flat.shape(node.input[0]).rank, constant_in(flat.nodes, operands(node)[-1])
    if not (rank and last):
        return False
    if node.op == "Transpose":
        return last[-1] % rank == rank - 1
    if node.op == "GatherV2":
        return last[0] % rank != rank - 1
    return _slices_only_positions(node, last, rank)


def _slices_only_positions(node: Any, strides: Sequence[int], rank: int) -> bool:
    begin, end, ellipsis, new = (
        attribute(node, f"{name}_mask").i for name in ("begin", "end", "ellipsis", "new_axis")
    )
    final = 1 << (len(strides) - 1)
    named_axes = len(strides) - (new | ellipsis).bit_count()
    is_left_out = named_axes < rank and ellipsis in (0, final)
    return is_left_out or bool(begin & end & final and strides[-1] == 1)
