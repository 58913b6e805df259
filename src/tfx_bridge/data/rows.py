"""What saving and batching both need to know about a dataset's rows.

A *row* is one element of a dataset, and a *leaf* is one dense, ragged or sparse tensor in it.
A *block* is a run of rows stacked together. tf.data's cost is mostly a cost for each element, so
all work that can be done on blocks is.
"""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.errors import BridgeError

NONE_SPEC = tf.type_spec_from_value(None)

# AutoGraph would spend a noticeable time rewriting functions that have nothing to rewrite.
no_autograph = tf.autograph.experimental.do_not_convert

_BLOCK_BYTES = 1 << 20
_MAX_BLOCK_ROWS = 1024
_GUESSED_LENGTH = 128
_STRING_OVERHEAD_BYTES = 24

# Transformations that end only when their input does, though most hide its cardinality.
_ENDS_WITH_INPUT = frozenset(
    f"_{name}Dataset"
    for name in (
        *("Batch", "PaddedBatch", "ParallelBatch", "Rebatch", "Unbatch", "Map", "ParallelMap"),
        *("FlatMap", "Interleave", "ParallelInterleave", "Filter", "Concatenate", "Skip", "Shard"),
        *("Shuffle", "Prefetch", "Options", "Scan", "GroupByWindow"),
    )
)


def require_dataset(dataset: Any, caller: str) -> None:
    """Refuses anything but a dataset whose leaves are dense, ragged, sparse or None."""
    if not isinstance(dataset, tf.data.Dataset):
        hint = (
            "Open an artifact with load_dataset(artifact) first."
            if hasattr(dataset, "uri")
            else "Make one with tf.data.Dataset.from_tensor_slices."
        )
        kind = f"{type(dataset).__module__}.{type(dataset).__name__}"
        raise BridgeError(f"{caller} takes a tf.data.Dataset first, and got a {kind}. {hint}")
    leaves = [spec for spec in tf.nest.flatten(dataset.element_spec) if spec != NONE_SPEC]
    if not leaves:
        raise BridgeError(f"{caller} got a dataset whose rows hold no tensor.")
    for spec in leaves:
        require_plain_leaf(spec, caller)


def require_plain_leaf(spec: tf.TypeSpec, caller: str) -> None:
    kinds = (tf.TensorSpec, tf.RaggedTensorSpec, tf.SparseTensorSpec)
    if not isinstance(spec, kinds) or spec.dtype in (tf.variant, tf.resource):
        raise BridgeError(
            f"{caller} takes dense, ragged and sparse tensors of numbers or strings, and got "
            f"{spec}. Convert it first; for windows, use flat_map(lambda w: w.batch(size))."
        )


def is_endless(dataset: tf.data.Dataset) -> bool:
    """Whether the dataset is sure never to end. A generator does not tell, so it gives False."""
    cardinality = tf.get_static_value(dataset.cardinality())
    if cardinality == tf.data.UNKNOWN_CARDINALITY and type(dataset).__name__ in _ENDS_WITH_INPUT:
        return any(is_endless(source) for source in dataset._inputs())
    return bool(cardinality == tf.data.INFINITE_CARDINALITY)


def is_fixed(spec: tf.TypeSpec) -> bool:
    """Whether every row has a dense tensor of one shape here, so that rows simply stack."""
    return isinstance(spec, tf.TensorSpec) and spec.shape.is_fully_defined()


def row_from_arguments(element_spec: Any, arguments: tuple[Any, ...]) -> Any:
    """Undoes the way `Dataset.map` spreads a plain tuple over its function's arguments."""
    return arguments if type(element_spec) is tuple else arguments[0]


def rows_per_block(specs: Sequence[tf.TensorSpec], *, if_size_unknown: int) -> int:
    """How many rows make about 1 MiB; at most `if_size_unknown` where the specs do not tell."""
    row_bytes, most = 0, _MAX_BLOCK_ROWS
    for spec in specs:
        dims = [None, None] if spec.shape.rank is None else spec.shape.as_list()
        if spec.dtype == tf.string:
            dims.append(None)
        if None in dims:
            most = if_size_unknown
        item_bytes = 1 if spec.dtype == tf.string else spec.dtype.size
        row_bytes += item_bytes * math.prod(_GUESSED_LENGTH if dim is None else dim for dim in dims)
    return max(1, min(most, _BLOCK_BYTES // max(row_bytes, 1)))


def byte_size(tensors: Any) -> tf.Tensor:
    """The memory that a structure of tensors takes."""
    sizes = []
    for tensor in tf.nest.flatten(tensors, expand_composites=True):
        count = tf.size(tensor, tf.int64)
        if tensor.dtype == tf.string:
            text = tf.reduce_sum(tf.cast(tf.strings.length(tensor), tf.int64))
            sizes.append(text + count * _STRING_OVERHEAD_BYTES)
        else:
            sizes.append(count * tensor.dtype.size)
    return tf.add_n(sizes)
