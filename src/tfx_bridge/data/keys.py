"""Finds a row's key, and turns it into scalars that are equal exactly when the keys are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import tensorflow as tf

from tfx_bridge.data.rows import NONE_SPEC
from tfx_bridge.errors import BridgeError

Key = str | int | Sequence[str | int] | Callable[..., Any]
Path = tuple[Any, ...]


def field_paths(element_spec: Any, key: Any) -> list[Path]:
    """Where in a row the field, or each of the fields, that `key` names is."""
    fields = key if isinstance(key, list | tuple) else [key]
    if not fields or any(isinstance(f, bool) or not isinstance(f, str | Integral) for f in fields):
        raise BridgeError(
            f"key must be a field name, a tuple index, a list of those, or a function. Got {key!r}."
        )
    return [_field_path(element_spec, field) for field in fields]


def select(row: Any, paths: Sequence[Path]) -> list[Any]:
    values = []
    for path in paths:
        value = row
        for step in path:
            value = value[step]
        values.append(value)
    return values


def require_comparable(key_specs: Sequence[tf.TypeSpec]) -> None:
    if not key_specs or NONE_SPEC in key_specs:
        raise BridgeError("A key must be one or more tensors, and this one is None or empty.")
    for spec in key_specs:
        dtype = spec.dtype
        if not (dtype.is_integer or dtype.is_floating or dtype in (tf.bool, tf.string)):
            raise BridgeError(f"A key holds integers, floats or strings, not {dtype.name}.")


def row_key(leaves: Sequence[Any]) -> tuple[tf.Tensor, ...]:
    """One row's key as int64 and string scalars. Nothing is hashed, so nothing can collide."""
    scalars = []
    for leaf in leaves:
        parts = [_comparable(part) for part in tf.nest.flatten(leaf, expand_composites=True)]
        if len(parts) == 1 and parts[0].shape.rank == 0:
            scalars.append(parts[0])
        else:
            scalars += [tf.io.serialize_tensor(part) for part in parts]
    return tuple(scalars)


def block_keys(leaves: Sequence[tf.Tensor]) -> tuple[tf.Tensor, ...]:
    """`row_key` for a whole block at once, where each leaf holds a single value a row."""
    return tuple(tf.reshape(_comparable(leaf), [-1]) for leaf in leaves)


def number_keys(keys: Sequence[tf.Tensor]) -> tf.Tensor:
    """Gives each row the number of its key: 0 for the first key seen, 1 for the next, and so on."""
    numbers = tf.unique(keys[0]).idx
    for column in keys[1:]:
        distinct, more = tf.unique(column, out_idx=tf.int64)
        numbers = tf.unique(tf.cast(numbers, tf.int64) * tf.size(distinct, tf.int64) + more).idx
    return numbers


def _comparable(tensor: tf.Tensor) -> tf.Tensor:
    if tensor.dtype == tf.string:
        return tensor
    if tensor.dtype.is_integer or tensor.dtype.is_bool:
        return tf.cast(tensor, tf.int64)
    # Floats are compared by their bits, except that -0.0 is 0.0 and all NaNs are one key.
    if tensor.dtype != tf.float64:
        tensor = tf.cast(tensor, tf.float32)
    bits = tf.bitcast(tensor, tf.int64 if tensor.dtype == tf.float64 else tf.int32)
    bits = tf.cast(tf.where(tf.equal(bits, bits.dtype.min), tf.zeros_like(bits), bits), tf.int64)
    return tf.where(tf.math.is_nan(tensor), tf.constant(-1, tf.int64), bits)


def _field_path(spec: Any, field: Any) -> Path:
    if isinstance(spec, tuple) and not isinstance(field, str):
        if not -len(spec) <= field < len(spec):
            raise BridgeError(f"key={field} is out of range: rows are tuples of {len(spec)}.")
        return (field,)
    named = list(_named_fields(spec, ()))
    matches = [path for name, path in named if name == field]
    if len(matches) == 1 or any(len(path) == 1 for path in matches):
        return min(matches, key=len)
    if matches:
        places = " and ".join("row" + "".join(f"[{step!r}]" for step in path) for path in matches)
        raise BridgeError(f"key={field!r} could be {places}. Give a function that picks one.")
    if named:
        names = ", ".join(dict.fromkeys(repr(name) for name, _ in named))
        raise BridgeError(f"Rows have no field {field!r} to use as the key. They have {names}.")
    fix = f"an index below {len(spec)}" if isinstance(spec, tuple) else "key=lambda row: row"
    raise BridgeError(f"Rows have no field {field!r}, and no named fields at all. Give {fix}.")


def _named_fields(spec: Any, path: Path) -> Iterator[tuple[Any, Path]]:
    if isinstance(spec, Mapping):
        children = [(name, name) for name in spec]
    elif isinstance(spec, tuple):
        children = list(enumerate(getattr(spec, "_fields", [None] * len(spec))))
    else:
        return
    for step, name in children:
        if name is not None and spec[step] != NONE_SPEC:
            yield name, (*path, step)
        yield from _named_fields(spec[step], (*path, step))
