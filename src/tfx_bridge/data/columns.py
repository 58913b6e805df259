"""Rows as *columns*: dense or ragged tensors that can be gathered and cut along their first axis.

A dense or ragged leaf is one column. A sparse leaf is three: indices, values and dense shape.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfx_bridge.data.rows import NONE_SPEC, byte_size
from tfx_bridge.errors import BridgeError

Column: TypeAlias = tf.Tensor | tf.RaggedTensor


def to_columns(row: Any) -> tuple[Column, ...]:
    columns = []
    for leaf in tf.nest.flatten(row):
        if isinstance(leaf, tf.SparseTensor):
            columns += [leaf.indices, leaf.values, leaf.dense_shape]
        elif leaf is not None:
            columns.append(leaf)
    return tuple(columns)


def to_batch(element_spec: Any, columns: Sequence[Column]) -> Any:
    """One group's columns in the rows' own structure."""
    remaining = iter(columns)
    leaves = [_batched_leaf(spec, remaining) for spec in tf.nest.flatten(element_spec)]
    return tf.nest.pack_sequence_as(element_spec, leaves)


def padded(batch: Any, padding: Sequence[Any], most_bytes: int, refusal: str) -> Any:
    """Pads each ragged leaf with its value in `padding`, unless that adds over `most_bytes`."""
    pairs = list(zip(tf.nest.flatten(batch), padding, strict=True))
    added = sum(_bytes_added(*pair) for pair in pairs if isinstance(pair[0], tf.RaggedTensor))
    with tf.control_dependencies([tf.debugging.Assert(added <= float(most_bytes), [refusal])]):
        leaves = [
            tf.ensure_shape(leaf.to_tensor(value, shape=leaf.shape), leaf.shape)
            if isinstance(leaf, tf.RaggedTensor)
            else leaf
            for leaf, value in pairs
        ]
    return tf.nest.pack_sequence_as(batch, leaves)


def padding_for(element_spec: Any, values: Any) -> list[Any]:
    """The value to pad each leaf with, or None for a leaf that is never padded."""
    if isinstance(values, Mapping) and isinstance(element_spec, Mapping):
        if unknown := [name for name in values if name not in element_spec]:
            raise BridgeError(f"pad_values names {unknown}, but rows have {list(element_spec)}.")
        parts = [padding_for(element_spec[name], values.get(name)) for name in sorted(element_spec)]
        return [value for part in parts for value in part]
    if isinstance(values, tuple | list) and isinstance(element_spec, tuple):
        if len(values) == len(element_spec):
            parts = [padding_for(*pair) for pair in zip(element_spec, values, strict=True)]
            return [value for part in parts for value in part]
    elif not tf.nest.is_nested(values):
        shared = tf.nest.is_nested(element_spec)
        return [_pad_value(spec, values, shared) for spec in tf.nest.flatten(element_spec)]
    raise BridgeError(f"pad_values has {values!r} where rows have {element_spec}.")


def to_parts(column: Column) -> tuple[tf.Tensor, ...]:
    """Dense tensors such that joining columns is joining each of their parts."""
    if isinstance(column, tf.RaggedTensor):
        return (column.flat_values, *column.nested_row_lengths())
    return (column,)


def from_parts(parts: Sequence[tf.Tensor]) -> Column:
    return tf.RaggedTensor.from_nested_row_lengths(parts[0], parts[1:], validate=False)


def part_specs(spec: tf.TypeSpec) -> tuple[tf.TensorSpec, ...]:
    """The specs of `to_parts` for a column of any length."""
    values, *splits = tf.nest.flatten(spec, expand_composites=True)
    lengths = (tf.TensorSpec([None], each.dtype) for each in splits)
    return (tf.TensorSpec([None, *values.shape[1:]], values.dtype), *lengths)


def row_count(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.size(parts[1]) if len(parts) > 1 else tf.shape(parts[0])[0]


def as_declared(column: Column, spec: tf.TypeSpec) -> Column:
    """Brings back the static sizes that cutting and joining forget."""
    parts = tf.nest.flatten(column, expand_composites=True)
    return tf.nest.pack_sequence_as(spec, parts, expand_composites=True)


def no_rows(specs: Any) -> Any:
    return tf.nest.map_structure(lambda spec: tf.zeros([0, *spec.shape[1:]], spec.dtype), specs)


# Growing parts are kept as lists of pieces and joined once, which costs linear time. These are the
# ops behind tf.TensorArray, which cannot start a scan with pieces of unknown length.


def empty_lists(specs: Any) -> Any:
    return tf.nest.map_structure(
        lambda spec: tf.raw_ops.EmptyTensorList(
            element_shape=[-1, *spec.shape[1:]], max_num_elements=-1, element_dtype=spec.dtype
        ),
        specs,
    )


def append(lists: Any, parts: Any) -> Any:
    return tf.nest.map_structure(
        lambda pieces, part: tf.raw_ops.TensorListPushBack(input_handle=pieces, tensor=part),
        lists,
        parts,
    )


def join(lists: Any, specs: Any) -> Any:
    def joined(pieces: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
        part, _ = tf.raw_ops.TensorListConcatV2(
            input_handle=pieces,
            element_shape=[-1, *spec.shape[1:]],
            leading_dims=tf.zeros([0], tf.int64),
            element_dtype=spec.dtype,
        )
        return tf.ensure_shape(part, spec.shape)

    return tf.nest.map_structure(joined, lists, specs)


def cut(column: Column, splits: tf.Tensor) -> tf.RaggedTensor:
    """Adds a first axis of batches: batch i holds the rows from splits[i] up to splits[i + 1]."""
    if isinstance(column, tf.RaggedTensor):
        splits = tf.cast(splits, column.row_splits.dtype)
    return tf.RaggedTensor.from_row_splits(column, splits, validate=False)


def _pad_value(spec: tf.TypeSpec, value: Any, shared: bool) -> Any:
    if spec == NONE_SPEC or isinstance(spec, tf.SparseTensorSpec):
        return None
    if isinstance(spec, tf.TensorSpec) and spec.shape.is_fully_defined():
        return None
    is_text = np.asarray(value).dtype.kind in "OSU"
    # One value for many leaves goes to those of its kind: text to strings, a number to numbers.
    if value is None or (shared and is_text != (spec.dtype == tf.string)):
        return tf.zeros([], spec.dtype)
    try:
        padding = tf.reshape(tf.convert_to_tensor(value, spec.dtype), [])
        if not spec.dtype.is_integer or padding.numpy() == value:
            return padding
    except (TypeError, ValueError, OverflowError, tf.errors.InvalidArgumentError):
        pass
    raise BridgeError(
        f"{value!r} cannot pad a {spec.dtype.name} field. Give pad_values in the rows' "
        "structure, with a value of each field's own type."
    )


def _bytes_added(leaf: tf.RaggedTensor, value: tf.Tensor) -> tf.Tensor:
    # In floats, since the product of several long axes can pass an int64.
    cells = tf.reduce_prod(tf.cast(leaf.bounding_shape(out_type=tf.int64), tf.float64))
    filled = tf.cast(tf.size(leaf.flat_values, tf.int64), tf.float64)
    return (cells - filled) * tf.cast(byte_size(value), tf.float64)


def _batched_leaf(spec: tf.TypeSpec, columns: Iterator[Column]) -> Any:
    if spec == NONE_SPEC:
        return None
    shape = tf.TensorShape([None]).concatenate(spec.shape)
    if isinstance(spec, tf.SparseTensorSpec):
        indices, values, dense_shapes = next(columns), next(columns), next(columns)
        rows = tf.shape(dense_shapes, tf.int64)[:1]
        parts = [
            tf.concat([indices.value_rowids()[:, None], indices.values], axis=1),
            values.values,
            tf.concat([rows, tf.reduce_max(dense_shapes, axis=0)], axis=0),
        ]
        batched = tf.SparseTensorSpec(shape, spec.dtype)
        return tf.nest.pack_sequence_as(batched, parts, expand_composites=True)
    column = next(columns)
    if not isinstance(column, tf.RaggedTensor):
        return tf.ensure_shape(column, shape)
    batched = tf.RaggedTensorSpec(shape, spec.dtype, column.ragged_rank, column.row_splits.dtype)
    return as_declared(column, batched)
