"""Saves and loads datasets, a block of rows to a record.

A leaf's *parts* are the dense tensors that it is made of, and a record holds a block's parts. Rows
of fixed-shape and ragged leaves are simply stacked. In any other row, each part whose shape varies
is first serialized to a string.
"""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfx_bridge.data import blocks, rows, specs, store
from tfx_bridge.data.rows import no_autograph
from tfx_bridge.errors import BridgeError

_TOO_LARGE = "save_dataset cannot store a row of over 2 GB. Save smaller batches, or unbatch()."


class _RowTooLargeError(BridgeError, tf.errors.InvalidArgumentError):
    """Also the error of any other check that fails in tf.data."""

    def __init__(self, *_: Any) -> None:
        tf.errors.InvalidArgumentError.__init__(self, None, None, _TOO_LARGE)


def save_dataset(ds: tf.data.Dataset, where: Any) -> None:
    """Saves a finite dataset to a folder, a KFP artifact or a TFX artifact.

    An earlier save in the same place stays whole until this one is complete, so `ds` may be read
    from it. An artifact gets `row_count` and `element_spec` in its metadata.
    """
    rows.require_dataset(ds, "save_dataset")
    if rows.is_endless(ds):
        raise BridgeError(
            "save_dataset got an infinite dataset. Save it before repeat(), or end it with take()."
        )
    if rows.declared_bytes(rows.leaf_specs(ds.element_spec)) > store.MAX_RECORD_BYTES:
        raise _RowTooLargeError
    row_count = 0

    def records() -> Iterator[bytes]:
        nonlocal row_count
        try:
            for size, record in _encode(ds):
                row_count += int(size)
                yield record.numpy()
        except tf.errors.InvalidArgumentError as error:
            if _TOO_LARGE in error.message:
                raise _RowTooLargeError from None
            raise

    with store.Save(where, "dataset", ds.element_spec) as save:
        save.write(records())
        save.commit(row_count)


def load_dataset(where: Any) -> tf.data.Dataset:
    """Opens what `save_dataset` wrote, with the same spec, rows and order, and a known length.

    Every file is checked against the manifest first. The rows are then streamed from disk.
    """
    manifest, records = store.open_checked(where, "dataset")
    spec = specs.from_json(manifest.spec)
    flat = _decode(records, spec).apply(tf.data.experimental.assert_cardinality(manifest.rows))
    # A map would infer a spec of its own. This declares the saved one, and costs nothing a row.
    return tf.data.experimental.from_variant(tf.data.experimental.to_variant(flat), spec)


def _parts(structure: Any) -> list[Any]:
    return [part for part in tf.nest.flatten(structure, expand_composites=True) if part is not None]


def _stacks(spec: tf.TypeSpec) -> bool:
    """Whether `batch` and `unbatch` give this leaf back exactly. Part of the stored format."""
    if isinstance(spec, tf.RaggedTensorSpec) and spec.shape.rank is not None:
        return _stacks(tf.TensorSpec(spec.shape[spec.ragged_rank + 1 :], spec.dtype))
    # TensorFlow's unbatch crashes on rows of no values.
    return rows.is_fixed(spec) and spec.shape.num_elements() > 0


def _encode(ds: tf.data.Dataset) -> tf.data.Dataset:
    """Gives, for each block, its row count and its record."""
    leaf_specs = rows.leaf_specs(ds.element_spec)
    part_specs = _parts(leaf_specs)

    @no_autograph
    def to_stackable(*row: Any) -> tuple[tf.Tensor, ...]:
        with _if_it_fits(_parts(row)):
            return tuple(
                part if _stacks(spec) else tf.io.serialize_tensor(part)
                for part, spec in zip(_parts(row), part_specs, strict=True)
            )

    is_mapped = not all(map(_stacks, leaf_specs))
    stackable = rows.mapped(ds, to_stackable, ahead=2) if is_mapped else ds
    return rows.mapped(blocks.stack(stackable, is_mapped=is_mapped), _to_record)


@no_autograph
def _to_record(*block: Any) -> tuple[tf.Tensor, tf.Tensor]:
    first = next(leaf for leaf in tf.nest.flatten(block) if leaf is not None)
    size = first.nrows(tf.int32) if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]
    with _if_it_fits(_parts(block)):
        serialized = [tf.io.serialize_tensor(part) for part in _parts(block)]
    return size, tf.io.serialize_tensor(tf.stack(serialized))


def _if_it_fits(parts: list[tf.Tensor]) -> Any:
    """Holds back the ops in its `with` block until the parts are known to fit a record."""
    fits = rows.byte_size(parts) <= store.MAX_RECORD_BYTES
    return tf.control_dependencies([tf.raw_ops.Assert(condition=fits, data=[_TOO_LARGE])])


def _decode(records: tf.data.Dataset, element_spec: Any) -> tf.data.Dataset:
    """Gives each row as a flat tuple of its leaves."""
    leaf_specs = rows.leaf_specs(element_spec)
    if all(map(_stacks, leaf_specs)):
        return _unstack(records, leaf_specs)
    part_specs = _parts(leaf_specs)

    @no_autograph
    def to_leaves(*stored: tf.Tensor) -> tuple[Any, ...]:
        parts = [
            part if _stacks(spec) else _parse(part, spec)
            for part, spec in zip(stored, part_specs, strict=True)
        ]
        leaves = tf.nest.pack_sequence_as(leaf_specs, parts, expand_composites=True)
        return tuple(_as_declared(*pair) for pair in zip(leaves, leaf_specs, strict=True))

    stored_specs = [spec if _stacks(spec) else tf.TensorSpec([], tf.string) for spec in part_specs]
    return rows.mapped(_unstack(records, stored_specs), to_leaves, ahead=2)


def _unstack(records: tf.data.Dataset, row_specs: list[tf.TypeSpec]) -> tf.data.Dataset:
    block_specs = tuple(map(_block_spec, row_specs))
    part_specs = _parts(block_specs)

    @no_autograph
    def to_block(record: tf.Tensor) -> tuple[Any, ...]:
        serialized = tf.unstack(tf.io.parse_tensor(record, tf.string), len(part_specs))
        parts = [_parse(*pair) for pair in zip(serialized, part_specs, strict=True)]
        return tf.nest.pack_sequence_as(block_specs, parts, expand_composites=True)

    return rows.mapped(records, to_block).unbatch()


def _block_spec(spec: tf.TypeSpec) -> tf.TypeSpec:
    shape = [None, *spec.shape]
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank + 1, spec.row_splits_dtype)
    return tf.TensorSpec(shape, spec.dtype)


def _parse(serialized: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    tensor = tf.io.parse_tensor(serialized, spec.dtype)
    tensor.set_shape(spec.shape)
    return tensor


def _as_declared(leaf: Any, spec: tf.TypeSpec) -> Any:
    # One row of a ragged matrix looks dense, but tf.data carries it boxed, so that batch() works.
    if isinstance(spec, tf.RaggedTensorSpec) and spec.ragged_rank == 0:
        return tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=[], rt_dense_values=leaf, batched_input=False
        )
    return leaf
