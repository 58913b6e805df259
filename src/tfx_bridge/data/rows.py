"""What saving and batching both need to know about a dataset's rows.

A *row* is one element of a dataset, and a *leaf* is one dense, ragged or sparse tensor in it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.errors import BridgeError

NONE_SPEC = tf.type_spec_from_value(None)

# AutoGraph would spend a noticeable time rewriting functions that have nothing to rewrite.
no_autograph = tf.autograph.experimental.do_not_convert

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
# Transformations that pass rows on unchanged.
_KEEPS_ROWS = frozenset(
    f"_{name}Dataset"
    for name in ("Take", "Skip", "Repeat", "Shuffle", "Filter", "Shard", "Prefetch", "Options")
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
    leaves = leaf_specs(dataset.element_spec)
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


def leaf_specs(element_spec: Any) -> list[tf.TypeSpec]:
    return [spec for spec in tf.nest.flatten(element_spec) if spec != NONE_SPEC]


def is_fixed(spec: tf.TypeSpec) -> bool:
    """Whether every row has a dense tensor of one shape here, so that rows simply stack."""
    return isinstance(spec, tf.TensorSpec) and spec.shape.is_fully_defined()


def row_from_arguments(element_spec: Any, arguments: tuple[Any, ...]) -> Any:
    """Undoes the way `Dataset.map` spreads a plain tuple over its function's arguments."""
    return arguments if type(element_spec) is tuple else arguments[0]


def mapped(ds: tf.data.Dataset, function: Callable[..., Any], ahead: int = 1) -> tf.data.Dataset:
    """`map`, with a fixed read-ahead. tf.data's own may grow to half of the machine's memory."""
    return ds.map(function, num_parallel_calls=ahead, deterministic=True)


def declared_bytes(specs: Sequence[tf.TypeSpec]) -> int:
    """The memory that every row takes at least: that of its fixed-shape leaves."""
    return sum(
        spec.shape.num_elements() * item_bytes(spec.dtype) for spec in specs if is_fixed(spec)
    )


def largest_row_bytes(ds: tf.data.Dataset) -> int | None:
    """A size that no row exceeds, where the spec or strings already in memory show one."""
    specs = leaf_specs(ds.element_spec)
    if not all(map(is_fixed, specs)):
        return None
    if all(spec.dtype != tf.string for spec in specs):
        return declared_bytes(specs)
    while type(ds).__name__ in _KEEPS_ROWS:
        (ds,) = ds._inputs()
    if type(ds).__name__ != "_TensorSliceDataset" or not tf.executing_eagerly():
        return None
    lengths = (tf.strings.length(each).numpy() for each in ds._tensors if each.dtype == tf.string)
    longest = (each.sum(tuple(range(1, each.ndim))).max(initial=0) for each in lengths)
    return declared_bytes(specs) + int(sum(longest))


def item_bytes(dtype: tf.DType) -> int:
    return _STRING_OVERHEAD_BYTES if dtype == tf.string else int(dtype.size)


def byte_size(tensors: Any) -> tf.Tensor:
    """The memory that a structure of tensors takes."""
    known, sizes = 0, []
    for tensor in tf.nest.flatten(tensors, expand_composites=True):
        if tensor is None:
            continue
        if tensor.shape.is_fully_defined():
            known += tensor.shape.num_elements() * item_bytes(tensor.dtype)
        else:
            sizes.append(tf.size(tensor, tf.int64) * item_bytes(tensor.dtype))
        if tensor.dtype == tf.string:
            sizes.append(tf.reduce_sum(tf.cast(tf.strings.length(tensor), tf.int64)))
    return tf.add_n([tf.constant(known, tf.int64), *sizes])
