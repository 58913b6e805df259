"""`Column`: a column of an Arrow table as a feature, which has some values in each row."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from pyarrow import compute, types

from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.hashing import hashes

_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
# What Arrow spells out of a whole day, or of a whole second.
_ZERO_TIME = r" 00:00:00(\.0+)?$|\.0{3,}$"
_ODD = np.uint64(0x9E3779B97F4A7C15)


def dtype_of(kind: pa.DataType) -> str | None:
    """Returns the type that an Example would hold such a column in, or None if it has none."""
    if _is_list(kind) or types.is_dictionary(kind):
        return dtype_of(kind.value_type)
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_temporal(kind):
        return "int64"
    if types.is_floating(kind) or types.is_decimal(kind):
        return "float32"
    return "string" if kind in _TEXT or types.is_fixed_size_binary(kind) else None


def flat_columns(table: pa.Table) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """Yields the columns that can be features. A struct's are named `user.id` and so on."""
    while any(map(types.is_struct, table.schema.types)):
        table = table.flatten()
    columns = zip(table.column_names, table.columns, strict=True)
    return ((name, column) for name, column in columns if dtype_of(column.type))


def is_time(kind: pa.DataType) -> bool:
    return bool(types.is_date(kind) or types.is_timestamp(kind) or types.is_time(kind))


def is_scalar(kind: pa.DataType) -> bool:
    return not (_is_list(kind) or types.is_struct(kind))


@dataclasses.dataclass(frozen=True)
class Column:
    """A null is a row that lacks the feature. A list of lists is all its values in order."""

    name: str
    array: pa.Array

    @property
    def dtype(self) -> str:
        return str(dtype_of(self.array.type))

    @property
    def lengths(self) -> np.ndarray:
        return self._flat[1]

    @property
    def values(self) -> pa.Array:
        if (values := self._flat[0]).null_count:
            raise self._unfit("a list holds a null")
        return values

    @functools.cached_property
    def _flat(self) -> tuple[pa.Array, np.ndarray]:
        array = self.array
        if is_scalar(array.type):
            if not array.null_count:
                return array, np.broadcast_to(1, len(array))
            return array.drop_null(), np.asarray(array.is_valid()).astype(int)
        ends = np.arange(len(array) + 1)
        while _is_list(array.type):
            ends, array = _offsets(_list_lengths(array))[ends], array.flatten()
        return array, np.diff(ends)

    def sizes(self) -> np.ndarray | int:
        """Returns the bytes of each row."""
        if self.dtype != "string":
            return 8 if is_scalar(self.array.type) else 8 * self.lengths
        values = self._flat[0]
        if types.is_dictionary(values.type):
            sizes = compute.binary_length(values.dictionary).take(values.indices)
        else:
            sizes = compute.binary_length(values)
        return self._by_row(np.asarray(sizes.fill_null(0)) + 4)

    def problem(self) -> BridgeError | None:
        """Returns why these rows cannot be a feature, if they cannot."""
        try:
            self.values if self.dtype == "string" else self._numbers()
        except BridgeError as error:
            return error
        return None

    def digests(self) -> np.ndarray:
        """Returns a uint64 for each row. Only the values count, and not how they are stored."""
        if self.dtype == "string":
            codes, distinct = self.coded()
            digests = hashes(distinct)[codes]
        else:
            digests = hashes(self._numbers().astype(np.int64 if self.dtype == "int64" else float))
        if not is_scalar(self.array.type):
            digests = hashes(digests + self._places().astype(np.uint64) * _ODD)
        return self._by_row(digests)

    def coded(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns a code for each value, and the bytes or the spelling that each stands for."""
        values = self.values
        values = values if types.is_dictionary(values.type) else values.dictionary_encode()
        codes, distinct = np.asarray(values.indices), values.dictionary
        if len(distinct) > len(codes):
            # Each block of a large table carries the dictionary of all its rows.
            used, codes = np.unique(codes, return_inverse=True)
            distinct = distinct.take(used)
        if self.dtype != "string":
            distinct = compute.replace_substring_regex(distinct.cast(pa.string()), _ZERO_TIME, "")
        return codes, distinct.cast(pa.large_binary()).to_numpy(zero_copy_only=False)

    def numbers(self, dtype: str) -> np.ndarray:
        """Returns the values as int64, or for "float32" as floats of their own width."""
        if self.dtype == "string":
            raise self._unfit(f"it holds text, and is read as {dtype}")
        numbers = self._numbers()
        if dtype == self.dtype:
            return numbers
        with np.errstate(invalid="ignore"):
            cast = numbers.astype(dtype)
            changed = numbers[cast.astype(numbers.dtype) != numbers]
        if changed.size:
            raise self._unfit(f"it is read as {dtype}, which would change its value {changed[0]}")
        return cast

    def tensor(self, spec: Any) -> tf.Tensor | tf.SparseTensor:
        """Returns what `tf.io.parse_example` would for a dense or a variable-length feature."""
        if spec.dtype == tf.string:
            codes, distinct = self._as_text()
            values = tf.gather(tf.constant(distinct, tf.string), codes.astype(np.int32))
        else:
            values = tf.constant(self.numbers(spec.dtype.name))
        rows = len(self.array)
        if isinstance(spec, tf.io.VarLenFeature):
            indices = np.stack([np.repeat(np.arange(rows), self.lengths), self._places()], axis=1)
            return tf.SparseTensor(indices, values, [rows, self.lengths.max(initial=0)])
        shape = list(spec.shape)
        if self.array.null_count and spec.default_value is None:
            raise self._unfit("some row has no value, and the schema requires one")
        if not is_scalar(self.array.type) or math.prod(shape) != 1:
            lengths = self.lengths[np.asarray(self.array.is_valid())]
            if (odd := lengths[lengths != math.prod(shape)]).size:
                raise self._unfit(f"a row has {odd[0]} values, and the schema has shape {shape}")
        values = tf.reshape(values, [rows - self.array.null_count, *shape])
        if not self.array.null_count:
            return values
        default = tf.cast(tf.constant(spec.default_value, spec.dtype), values.dtype)
        is_set = np.asarray(self.array.is_valid())
        choices = tf.concat([tf.reshape(default, [1, *shape]), values], axis=0)
        return tf.gather(choices, np.cumsum(is_set) * is_set)

    def as_lists(self, dtype: str | None = None, *, keeps_nesting: bool = False) -> pa.Array:
        """Returns lists of int64, float32 or bytes, from which Examples are encoded."""
        dtype, array, lengths = dtype or self.dtype, self.array, self.lengths
        if keeps_nesting and _is_list(array.type) and _is_list(array.type.value_type):
            values = Column(self.name, array.flatten()).as_lists(dtype, keeps_nesting=True)
            lengths = _list_lengths(array)
        elif dtype == "string":
            codes, distinct = self._as_text()
            values = pa.array(distinct, pa.large_binary()).take(codes)
        else:
            values = pa.array(as_float32(self.numbers(dtype), f"Column {self.name!r}"))
        is_null = np.append(np.asarray(array.is_null()), False)
        return pa.LargeListArray.from_arrays(pa.array(_offsets(lengths), mask=is_null), values)

    def _as_text(self) -> tuple[np.ndarray, np.ndarray]:
        """A category may be all digits in one file. Floats and booleans have no one spelling."""
        if self.dtype == "string":
            return self.coded()
        if types.is_boolean(self.values.type):
            raise self._unfit("it holds booleans, and is read as text")
        return Column(self.name, pa.array(self.numbers("int64"))).coded()

    def _numbers(self) -> np.ndarray:
        values = self.values
        values = values.dictionary_decode() if types.is_dictionary(values.type) else values
        if types.is_temporal(values.type):
            values = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
        if self.dtype == "float32":
            numbers = values.to_numpy(zero_copy_only=False)
            is_narrow = numbers.dtype in (np.float16, np.float32)
            return numbers.astype(np.float32 if is_narrow else float, copy=False)
        try:
            return np.asarray(values.cast(pa.int64()))
        except pa.ArrowInvalid as error:
            raise self._unfit(str(error)) from None

    def _places(self) -> np.ndarray:
        """The place of each value in its row."""
        if is_scalar(self.array.type):
            return np.zeros(len(self.values), int)
        return np.arange(len(self.values)) - np.repeat(_offsets(self.lengths)[:-1], self.lengths)

    def _by_row(self, numbers: np.ndarray) -> np.ndarray:
        """Adds up a number for each value."""
        if is_scalar(self.array.type) and not self.array.null_count:
            return numbers
        totals = np.concatenate([np.zeros(1, numbers.dtype), np.cumsum(numbers)])
        return np.diff(totals[_offsets(self.lengths)])

    def _unfit(self, problem: str) -> BridgeError:
        return BridgeError(f"Column {self.name!r} cannot be a feature: {problem}. Mend the column.")


def as_float32(numbers: np.ndarray, what: str) -> np.ndarray:
    """Rounds doubles to the float32 that an Example or a graph takes, unless one is too large."""
    if numbers.dtype != np.float64:
        return numbers
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    if (lost := numbers[np.isinf(narrow) & np.isfinite(numbers)]).size:
        raise BridgeError(f"{what} has the value {lost[0]}, which no float32 holds. Scale it down.")
    return narrow


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _list_lengths(lists: pa.Array) -> np.ndarray:
    return np.asarray(lists.value_lengths().fill_null(0))


def _is_list(kind: pa.DataType) -> bool:
    is_plain = types.is_list(kind) and not types.is_map(kind)
    return bool(is_plain or types.is_large_list(kind) or types.is_fixed_size_list(kind))
