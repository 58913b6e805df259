"""Stacks rows into blocks whose size in bytes is known or measured, and never guessed.

A *block* is a run of rows stacked together. tf.data's cost is mostly a cost for each element, so
all work that can be done on blocks is. A block takes at most 2 MiB, or is a single row.

Where a row's size cannot be known, rows are measured a *handful* at a time: a function
call for each row would cost fifty times as much as stacking it.
"""

from typing import Any

import tensorflow as tf

from tfx_bridge.data import columns as cols, rows
from tfx_bridge.data.rows import no_autograph

BLOCK_BYTES = 1 << 20
_MAX_BLOCK_ROWS = 1024
_MAX_ROWS_OF_VARYING_SIZE = 512
_HANDFUL = 8
# Beside a call that each row costs anyway, measuring more often is cheap.
_HANDFUL_IF_MAPPED = 2


def stack(ds: tf.data.Dataset, *, is_mapped: bool) -> tf.data.Dataset:
    """Like `batch`, for rows of dense and ragged leaves. Varying dense ones become ragged."""
    specs = rows.leaf_specs(ds.element_spec)
    handful = min(
        _fitting(rows.declared_bytes(specs)), _HANDFUL_IF_MAPPED if is_mapped else _HANDFUL
    )
    largest = rows.largest_row_bytes(ds)
    # One long string among short ones must not make every block tiny.
    if largest is not None and _fitting(largest) >= handful:
        has_text = any(spec.dtype == tf.string for spec in specs)
        return ds.batch(
            min(_fitting(largest), _MAX_ROWS_OF_VARYING_SIZE if has_text else _MAX_BLOCK_ROWS)
        )
    varies = any(isinstance(spec, tf.TensorSpec) and not rows.is_fixed(spec) for spec in specs)
    handfuls = ds.ragged_batch(handful) if varies else ds.batch(handful)
    return _join_handfuls(handfuls, min(_MAX_BLOCK_ROWS, _MAX_ROWS_OF_VARYING_SIZE))


def _fitting(row_bytes: int) -> int:
    return max(1, min(_MAX_BLOCK_ROWS, BLOCK_BYTES // max(row_bytes, 1)))


def _join_handfuls(handfuls: tf.data.Dataset, most_rows: int) -> tf.data.Dataset:
    spec = handfuls.element_spec
    part_specs = tuple(map(cols.part_specs, rows.leaf_specs(spec)))

    def to_block(parts: Any) -> Any:
        columns = map(cols.from_parts, parts)
        leaves = [
            None if leaf == rows.NONE_SPEC else cols.as_declared(next(columns), leaf)
            for leaf in tf.nest.flatten(spec)
        ]
        return tf.nest.pack_sequence_as(spec, leaves)

    def nothing() -> Any:
        return tf.constant(0, tf.int64), tf.constant(0), cols.empty_lists(part_specs)

    @no_autograph
    def hold(state: Any, handful: Any) -> Any:
        held_bytes, held_rows, held = state
        parts = tuple(cols.to_parts(leaf) for leaf in tf.nest.flatten(handful) if leaf is not None)
        size, count = rows.byte_size(parts), cols.row_count(parts[0])
        held_bytes, held_rows = held_bytes + size, held_rows + count
        # The empty handful that marks the end closes the last block.
        is_full = (held_bytes > BLOCK_BYTES) | (held_rows >= most_rows) | tf.equal(count, 0)
        state = tf.cond(is_full, nothing, lambda: (held_bytes, held_rows, cols.append(held, parts)))
        return state, (is_full, size, held, parts)

    @no_autograph
    def release(_: tf.Tensor, size: tf.Tensor, held: Any, last: Any) -> tf.data.Dataset:
        """The held rows as a block. A large last handful follows it row by row, uncopied."""
        count = cols.row_count(last[0])
        joining = tf.where(size > BLOCK_BYTES, 0, count)
        joined = cols.join(cols.append(held, _rows_between(last, 0, joining)), part_specs)

        @no_autograph
        def block_at(row: tf.Tensor) -> Any:
            parts = tf.cond(
                row < joining, lambda: joined, lambda: _rows_between(last, row, row + 1)
            )
            return to_block(tf.nest.map_structure(tf.ensure_shape, parts, shapes))

        first = joining - tf.sign(cols.row_count(joined[0]))
        return tf.data.Dataset.from_tensor_slices(tf.range(first, count)).map(block_at)

    shapes = tf.nest.map_structure(lambda part: part.shape, part_specs)
    with tf.device("CPU:0"):
        start, end = nothing(), tf.data.Dataset.from_tensors(to_block(cols.no_rows(part_specs)))
    steps = handfuls.concatenate(end).scan(start, hold)
    return steps.filter(no_autograph(lambda is_full, *_: is_full)).flat_map(release)


def _rows_between(parts: Any, start: Any, stop: Any) -> Any:
    return tuple(cols.to_parts(cols.from_parts(column)[start:stop]) for column in parts)
