"""Finds a row's key, and turns it into scalars that are equal exactly when the keys are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import tensorflow as tf

from tfx_bridge.data.rows import NONE_SPEC, row_from_arguments
from tfx_bridge.errors import BridgeError

Key = str | int | Sequence[str | int] | Callable[..., Any]
Path = tuple[Any, ...]


def locate(ds: tf.data.Dataset, key: Key) -> tuple[tf.data.Dataset, list[Path]]:
    """A dataset, and where in its rows the key is: `ds` itself, or (key, row) if it is computed."""
    if callable(key):
        return _apply(ds, key)
    fields = key if isinstance(key, list | tuple) else [key]
    if not fields or any(isinstance(f, bool) or not isinstance(f, str | Integral) for f in fields):
        raise BridgeError(
            f"key must be a field name, a tuple index, a list of those, or a function. Got {key!r}."
        )
    return ds, [_field_path(ds.element_spec, field) for field in fields]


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


def _apply(ds: tf.data.Dataset, key: Callable[..., Any]) -> tuple[tf.data.Dataset, list[Path]]:
    traced = []

    # AutoGraph stays on here, so that a key function may use `if` as it could in Dataset.map.
    def with_key(*arguments: Any) -> Any:
        row = row_from_arguments(ds.element_spec, arguments)
        leaves = tuple(tf.nest.flatten(key(*arguments)))
        traced.append((leaves, row))
        return leaves, row

    keyed = ds.map(with_key)
    # A function that only picks fields need not run for each row.
    leaves, row = traced[-1]
    path_of = {id(value): path for _, path, value in _fields(row, ())}
    if all(leaf is not None and id(leaf) in path_of for leaf in leaves):
        return ds, [path_of[id(leaf)] for leaf in leaves]
    return keyed, [(0,)]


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
    named = [(name, path) for name, path, _ in _fields(spec, ()) if name is not None]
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


def _fields(nest: Any, path: Path) -> Iterator[tuple[Any, Path, Any]]:
    """The name (None in a plain tuple), path and value of everything in a nest, at any depth."""
    if isinstance(nest, Mapping):
        children = [(name, name) for name in nest]
    elif isinstance(nest, tuple):
        children = list(enumerate(getattr(nest, "_fields", [None] * len(nest))))
    else:
        return
    for step, name in children:
        yield name, (*path, step), nest[step]
        yield from _fields(nest[step], (*path, step))
