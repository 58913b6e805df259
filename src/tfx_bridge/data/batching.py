"""One batch for each key.

Rows become blocks of (keys, columns), blocks become runs of whole batches, and those are taken
apart again. Every step is a TensorFlow op, so the result is as lazy as any other dataset.
"""

from typing import Any

import tensorflow as tf

from tfx_bridge.data import blocks as row_blocks, columns as cols, keys as row_keys, rows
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
        max_memory_bytes: The most data to hold, which with `adjacent` is one batch, and the most
            padding to add to a batch. Past it, reading fails.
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

    limit = int(max_memory_bytes)
    blocks = _blocks(ds, key)
    if adjacent:
        runs = _cut_as_they_come(blocks, max_batch_size, max(limit, row_blocks.BLOCK_BYTES))
    else:
        runs = _sort_and_cut(_read_all(blocks, limit), max_batch_size)
    refusal = (
        f"batch_by_key would add more than max_memory_bytes={limit:,} to a batch by padding it to "
        "its longest row. Leave it ragged, cut the long rows, set max_batch_size, or raise "
        "max_memory_bytes."
    )

    @no_autograph
    def to_batch(*group: cols.Column) -> Any:
        batch = cols.to_batch(spec, group)
        # A block is held whatever the limit, so as much padding is no cause to refuse.
        most = max(limit, row_blocks.BLOCK_BYTES) if adjacent else limit
        return batch if padding is None else cols.padded(batch, padding, most, refusal)

    batches = rows.mapped(runs.unbatch(), to_batch, ahead=2)
    if endless:
        return batches.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
    return batches


def _require_known_ranks(element_spec: Any) -> None:
    for spec in rows.leaf_specs(element_spec):
        if spec.shape.rank is None:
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

    if by_block:
        return rows.mapped(row_blocks.stack(keyed, is_mapped=keyed is not ds), split)
    return row_blocks.stack(rows.mapped(keyed, split, ahead=2), is_mapped=True)


def _all_fixed(element_spec: Any) -> bool:
    return all(map(rows.is_fixed, tf.nest.flatten(element_spec)))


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


def _cut_as_they_come(
    blocks: tf.data.Dataset, max_batch_size: int | None, limit: int
) -> tf.data.Dataset:
    """Gives, after each block, the run of batches that it completed."""
    message = (
        f"batch_by_key has read more than {limit:,} bytes of one group, which must fit "
        "max_memory_bytes. Raise that, or set max_batch_size."
    )
    blocks = rows.mapped(
        blocks, no_autograph(lambda keys, columns: (keys, tuple(map(cols.to_parts, columns))))
    )
    key_specs, part_specs = blocks.element_spec

    @no_autograph
    def step(state: Any, block: Any) -> Any:
        last_keys, held_rows, open_bytes, held = state
        keys, parts = block
        size = tf.size(keys[0], tf.int64)
        keys = tuple(tf.concat(pair, axis=0) for pair in zip(last_keys, keys, strict=True))
        is_new_key = tf.reduce_any([tf.not_equal(key[1:], key[:-1]) for key in keys], axis=0)
        starts = _batch_starts(is_new_key, held_rows, max_batch_size)
        # The empty block that marks the end closes the last batch.
        starts = tf.concat([starts, tf.zeros([tf.cast(size == 0, tf.int32)], tf.int64)], axis=0)
        splits = tf.unique(tf.concat([[0], held_rows + starts], axis=0)).y
        # The bytes of the whole blocks that the open batch has taken in so far.
        is_within = tf.cast((splits[-1] == 0) & (held_rows > 0), tf.int64)
        open_bytes = is_within * (open_bytes + rows.byte_size(parts))
        with tf.control_dependencies(
            [tf.raw_ops.Assert(condition=open_bytes <= limit, data=[message])]
        ):
            open_bytes, held = tf.identity(open_bytes), cols.append(held, parts)

        def release() -> Any:
            columns = [cols.from_parts(column) for column in cols.join(held, part_specs)]
            done = tuple(cols.to_parts(column[: splits[-1]]) for column in columns)
            rest = tuple(cols.to_parts(column[splits[-1] :]) for column in columns)
            return cols.append(cols.empty_lists(part_specs), rest), done

        held, done = tf.cond(splits[-1] > 0, release, lambda: (held, cols.no_rows(part_specs)))
        run = tuple(cols.cut(cols.from_parts(column), splits) for column in done)
        return (
            tuple(key[-1:] for key in keys),
            held_rows + size - splits[-1],
            open_bytes,
            held,
        ), run

    with tf.device("CPU:0"):
        no_keys = tuple(tf.zeros([1], spec.dtype) for spec in key_specs)
        zero = tf.constant(0, tf.int64)
        start = (no_keys, zero, zero, cols.empty_lists(part_specs))
        end = tf.data.Dataset.from_tensors(cols.no_rows(blocks.element_spec))
    return blocks.concatenate(end).scan(start, step)
