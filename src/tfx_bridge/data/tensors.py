"""Saves and loads a tensor, or a nest of them.

Each dense part of each leaf is one record with its shape, then records of its flattened values,
so that a tensor may be larger than a protocol buffer.
"""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.data import rows, specs, store
from tfx_bridge.errors import BridgeError

_PIECE_BYTES = 16 << 20


def save_tensors(tensors: Any, where: Any) -> None:
    """Saves a dense, ragged or sparse tensor, or dicts, tuples and lists of them.

    Arrays, variables, Python scalars and lists of scalars are converted to tensors. `where` is a
    folder, a KFP artifact or a TFX artifact, which gets `element_spec` in its metadata.
    """
    tensors = _as_tensors(tensors)
    spec = tf.nest.map_structure(tf.type_spec_from_value, tensors)
    with store.Save(where, "tensors", spec) as save:
        parts = tf.nest.flatten(tensors, expand_composites=True)
        save.write(record for part in parts if part is not None for record in _records(part))
        save.commit(rows=None)


def load_tensors(where: Any) -> Any:
    """Returns what `save_tensors` was given, as tensors in the same structure."""
    manifest, dataset = store.open_checked(where, "tensors")
    spec, records = specs.from_json(manifest.spec), iter(dataset)
    parts = [_read(records, part.dtype) for part in tf.nest.flatten(spec, expand_composites=True)]
    return tf.nest.pack_sequence_as(spec, parts, expand_composites=True)


def _as_tensors(value: Any) -> Any:
    if isinstance(value, Mapping):
        items = {key: _as_tensors(item) for key, item in value.items()}
        return OrderedDict(items) if isinstance(value, OrderedDict) else items
    if isinstance(value, tuple):
        fields = map(_as_tensors, value)
        return value._make(fields) if hasattr(value, "_make") else tuple(fields)
    if isinstance(value, list) and not _is_list_of_scalars(value):
        return [_as_tensors(item) for item in value]
    if isinstance(value, tf.data.Dataset):
        raise BridgeError("save_tensors got a dataset. Save that with save_dataset.")
    if value is None or isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        return value
    try:
        tensor = tf.convert_to_tensor(value)
    except (TypeError, ValueError) as error:
        raise BridgeError(
            f"save_tensors cannot make a tensor of this {type(value).__name__}. It takes tensors, "
            "arrays and scalars; for lists of unequal length, use tf.ragged.constant."
        ) from error
    rows.require_plain_leaf(tf.TensorSpec.from_tensor(tensor), "save_tensors")
    return tensor


def _is_list_of_scalars(value: list[Any]) -> bool:
    return bool(value) and all(
        _is_list_of_scalars(item) if isinstance(item, list) else np.isscalar(item) for item in value
    )


def _records(tensor: tf.Tensor) -> Iterator[bytes]:
    yield tf.io.serialize_tensor(tf.shape(tensor, tf.int64)).numpy()
    yield from _pieces(tf.reshape(tensor, [-1]))


def _pieces(values: tf.Tensor) -> Iterator[bytes]:
    count = values.shape[0]
    size = rows.byte_size(values)
    if count > 1 and size > _PIECE_BYTES:
        yield from _pieces(values[: count // 2])
        yield from _pieces(values[count // 2 :])
    elif size > store.MAX_RECORD_BYTES:
        raise BridgeError("save_tensors cannot store a string of over 2 GB. Split it into several.")
    elif count:
        yield tf.io.serialize_tensor(values).numpy()


def _read(records: Iterator[tf.Tensor], dtype: tf.DType) -> tf.Tensor:
    shape = tf.io.parse_tensor(next(records), tf.int64).numpy().tolist()
    pieces, missing = [], math.prod(shape)
    while missing > 0:
        pieces.append(tf.io.parse_tensor(next(records), dtype))
        missing -= pieces[-1].shape[0]
    return tf.reshape(tf.concat(pieces, axis=0), shape) if pieces else tf.zeros(shape, dtype)
