"""One batch for each key.

Rows become blocks of (keys, columns), blocks become runs of whole batches, and those are taken
apart again. Every step is a TensorFlow op, so the result is as lazy as any other dataset.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.data import columns as cols, keys as row_keys, rows
from tfx_bridge.data.rows import no_autograph
from tfx_bridge.errors import BridgeError, positive_integer

DEFAULT_MAX_MEMORY_BYTES = 2 << 30
_ALL_BLOCKS = 1 << 40

Keys = tuple[tf.Tensor, ...]
Columns = tuple[cols.Column, ...]


def batch_by_key(
    ds: tf.data.Dataset,
    key: row_keys.Key,
    adjacent: bool = False,
    max_batch_size: int | None = None,
    *,
    pad: bool = False,
    pad_values: Any = None,
    max_memory_bytes: int = DEFAULT_MAX_MEMORY_BYTES,
) -> tf.data.Dataset:
    """Returns one batch for each key, keys in first-seen order and rows in input order.

    Args:
        ds: Single rows: tensors, or dicts and tuples of them, nested in any way.
        key: A field name, a tuple index, a list of those, or a function that is called as
            `Dataset.map` would call it and returns one or more tensors.
        adjacent: Promises that each key's rows follow one another, so that they can be streamed.
            A key that comes back later starts a new batch.
        max_batch_size: Splits larger groups into consecutive batches. By default none is split.
        pad: Pads fields of varying length to the longest in their batch, instead of giving
            ragged tensors.
        pad_values: What to pad with: one value, or values in the rows' structure. Implies `pad`.
            By default 0 and the empty string.
        max_memory_bytes: Without `adjacent`, the most data to hold. Past it, reading fails.
    """
    rows.require_dataset(ds, "batch_by_key")
    spec = ds.element_spec
    _require_known_ranks(spec)
    positive_integer("max_memory_bytes", max_memory_bytes)
    if max_batch_size is not None:
        positive_integer("max_batch_size", max_batch_size)
    padding = cols.padding_for(spec, pad_values) if pad or pad_values is not None else None
    endless = rows.is_endless(ds)
    if endless and not adjacent:
        raise BridgeError(
            "batch_by_key got an infinite dataset, where no group is ever complete. Call repeat() "
            "after batch_by_key, or pass adjacent=True if each key's rows follow one another."
        )

    blocks = _blocks(ds, key)
    if adjacent:
        runs = _cut_as_they_come(blocks, max_batch_size)
    else:
        runs = _sort_and_cut(_read_all(blocks, int(max_memory_bytes)), max_batch_size)
    batches = runs.unbatch().map(no_autograph(lambda *group: cols.to_batch(spec, group, padding)))
    if endless:
        return batches.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
    return batches


def _require_known_ranks(element_spec: Any) -> None:
    for spec in tf.nest.flatten(element_spec):
        if spec != rows.NONE_SPEC and spec.shape.rank is None:
            raise BridgeError(
                f"batch_by_key must know how many axes each field has, and rows are "
                f"{element_spec}. Declare them with tf.ensure_shape(field, [None, ...]) in a map, "
                "or with output_signature in from_generator."
            )


def _blocks(ds: tf.data.Dataset, key: row_keys.Key) -> tf.data.Dataset:
    """Blocks of (keys, columns). A function runs on each row only where one has to."""
    keyed, paths = row_keys.locate(ds, key)
    spec = keyed.element_spec
    key_specs = tf.nest.flatten(row_keys.select(spec, paths))
    row_keys.require_comparable(key_specs)
    by_block = _all_fixed(spec) and all(leaf.shape.num_elements() == 1 for leaf in key_specs)
    to_keys = row_keys.block_keys if by_block else row_keys.row_key

    @no_autograph
    def split(*arguments: Any) -> tuple[Keys, Columns]:
        value = rows.row_from_arguments(spec, arguments)
        keys = to_keys(tf.nest.flatten(row_keys.select(value, paths)))
        return keys, cols.to_columns(value if keyed is ds else value[1])

    return _stack(keyed).map(split) if by_block else _stack(keyed.map(split))


def _all_fixed(element_spec: Any) -> bool:
    return all(map(rows.is_fixed, tf.nest.flatten(element_spec)))


def _stack(ds: tf.data.Dataset) -> tf.data.Dataset:
    parts = tf.nest.flatten(ds.element_spec, expand_composites=True)
    size = rows.rows_per_block(parts, if_size_unknown=256)
    return ds.batch(size) if _all_fixed(ds.element_spec) else ds.ragged_batch(size)


def _batch_starts(is_new_key: tf.Tensor, rows_before: tf.Tensor, limit: int | None) -> tf.Tensor:
    """The rows that begin a batch, given that the open batch already has `rows_before` rows."""
    starts = tf.where(is_new_key)[:, 0]
    if limit is None:
        return starts
    group = tf.cumsum(tf.cast(is_new_key, tf.int64))
    group_start = tf.gather(tf.concat([[-rows_before], starts], axis=0), group)
    place_in_group = tf.range(tf.size(group, tf.int64)) - group_start
    return tf.where(tf.equal(place_in_group % int(limit), 0))[:, 0]


def _read_all(blocks: tf.data.Dataset, limit: int) -> tf.data.Dataset:
    """A single block of every row, or an error once they take more than `limit` bytes."""
    message = (
        f"batch_by_key has read more than max_memory_bytes={limit:,} of rows, and must hold them "
        "all to group them. Raise max_memory_bytes, or group the data first with the "
        "GroupExamples component and pass adjacent=True."
    )

    # Blocks differ in length, and only ragged tensors stack when they do. The wrapping is done
    # in the scan because tf.data would fuse a map with the batch, and allocate all of it at once.
    @no_autograph
    def count_and_wrap(held: tf.Tensor, block: tuple[Keys, Columns]) -> tuple[tf.Tensor, Any]:
        held += rows.byte_size(block)
        whole = tf.stack([0, tf.size(block[0][0], tf.int64)])
        with tf.control_dependencies([tf.debugging.Assert(held <= limit, [message])]):
            return tf.identity(held), tf.nest.map_structure(lambda c: cols.cut(c, whole), block)

    @no_autograph
    def unwrap(*stacked: Any) -> tuple[Keys, Columns]:
        return tf.nest.map_structure(lambda column: column.values.values, stacked)

    return blocks.scan(tf.constant(0, tf.int64), count_and_wrap).batch(_ALL_BLOCKS).map(unwrap)


def _sort_and_cut(block: tf.data.Dataset, max_batch_size: int | None) -> tf.data.Dataset:
    """Turns the block of every row into the run of every batch."""

    @no_autograph
    def sort(keys: Keys, columns: Columns) -> Columns:
        numbers = row_keys.number_keys(keys)
        order = tf.argsort(numbers, stable=True)
        numbers = tf.gather(numbers, order)
        is_new_key = tf.not_equal(numbers, tf.concat([[-1], numbers[:-1]], axis=0))
        starts = _batch_starts(is_new_key, tf.constant(0, tf.int64), max_batch_size)
        splits = tf.concat([starts, [tf.size(order, tf.int64)]], axis=0)
        return tuple(cols.cut(tf.gather(column, order), splits) for column in columns)

    return block.map(sort)


def _cut_as_they_come(blocks: tf.data.Dataset, max_batch_size: int | None) -> tf.data.Dataset:
    """Gives, after each block, the run of batches that it completed."""
    blocks = blocks.map(
        no_autograph(lambda keys, columns: (keys, tuple(map(cols.to_parts, columns))))
    )
    key_specs, part_specs = blocks.element_spec

    @no_autograph
    def step(state: Any, block: Any) -> Any:
        last_keys, held_rows, held = state
        keys, parts = block
        size = tf.size(keys[0], tf.int64)
        keys = tuple(tf.concat(pair, axis=0) for pair in zip(last_keys, keys, strict=True))
        is_new_key = tf.reduce_any([tf.not_equal(key[1:], key[:-1]) for key in keys], axis=0)
        starts = _batch_starts(is_new_key, held_rows, max_batch_size)
        # The empty block that marks the end closes the last batch.
        starts = tf.concat([starts, tf.zeros([tf.cast(size == 0, tf.int32)], tf.int64)], axis=0)
        splits = tf.unique(tf.concat([[0], held_rows + starts], axis=0)).y
        held = tf.nest.map_structure(_append, held, parts)

        def release() -> Any:
            joined = tf.nest.map_structure(_join, held, part_specs)
            columns = [cols.from_parts(column) for column in joined]
            done = tuple(cols.to_parts(column[: splits[-1]]) for column in columns)
            rest = tuple(cols.to_parts(column[splits[-1] :]) for column in columns)
            return tf.nest.map_structure(_append, _empty_lists(part_specs), rest), done

        held, done = tf.cond(splits[-1] > 0, release, lambda: (held, _no_rows(part_specs)))
        run = tuple(cols.cut(cols.from_parts(column), splits) for column in done)
        return (tuple(key[-1:] for key in keys), held_rows + size - splits[-1], held), run

    with tf.device("CPU:0"):
        no_keys = tuple(tf.zeros([1], spec.dtype) for spec in key_specs)
        start = (no_keys, tf.constant(0, tf.int64), _empty_lists(part_specs))
        end = tf.data.Dataset.from_tensors(_no_rows(blocks.element_spec))
    return blocks.concatenate(end).scan(start, step)


def _no_rows(specs: Any) -> Any:
    return tf.nest.map_structure(lambda spec: tf.zeros([0, *spec.shape[1:]], spec.dtype), specs)


# The open batch is kept as lists of pieces and joined once, so a huge group costs linear time.
# These are the ops behind tf.TensorArray, which cannot start a scan with pieces of unknown length.


def _empty_lists(specs: Sequence[Any]) -> Any:
    return tf.nest.map_structure(
        lambda spec: tf.raw_ops.EmptyTensorList(
            element_shape=[-1, *spec.shape[1:]], max_num_elements=-1, element_dtype=spec.dtype
        ),
        specs,
    )


def _append(pieces: tf.Tensor, piece: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TensorListPushBack(input_handle=pieces, tensor=piece)


def _join(pieces: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    joined, _ = tf.raw_ops.TensorListConcatV2(
        input_handle=pieces,
        element_shape=[-1, *spec.shape[1:]],
        leading_dims=tf.zeros([0], tf.int64),
        element_dtype=spec.dtype,
    )
    return tf.ensure_shape(joined, spec.shape)
