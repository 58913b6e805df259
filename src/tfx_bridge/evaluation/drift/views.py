"""`View`: which of a feature's values make one distribution."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.graphs.origins import Origin, joined
from tfx_bridge.labels import LabelTransform


class Values(NamedTuple):
    """A feature in some rows. If it has `strings`, then `array` holds places in that list.

    `array` is `[rows, width]`, or flat if there are `lengths`, one for each row.
    """

    array: np.ndarray
    lengths: np.ndarray | None = None
    strings: list[bytes] | None = None

    @staticmethod
    def of(tensor: Any, rows: int) -> "Values":
        """A feature that could not be made is None."""
        lengths = strings = None
        if tensor is None or 0 in tensor.shape[1:]:
            return Values(np.zeros(0, int), np.zeros(rows, int))
        if isinstance(tensor, tf.SparseTensor):
            lengths = np.bincount(np.asarray(tensor.indices)[:, 0], minlength=rows)
            tensor = tensor.values
        elif isinstance(tensor, tf.RaggedTensor):
            tensor = tensor.merge_dims(1, -1) if tensor.shape.rank > 2 else tensor
            lengths, tensor = np.diff(tensor.row_splits), tensor.values
        if tensor.dtype == tf.string:
            distinct, tensor = tf.unique(tf.reshape(tensor, [-1]))
            strings = distinct.numpy().tolist()
        array = np.asarray(tensor)
        # As Transform stores them.
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
        return Values(array.reshape(rows, -1) if lengths is None else array, lengths, strings)

    @property
    def row_lengths(self) -> np.ndarray:
        if self.lengths is None:
            return np.full(len(self.array), self.array.shape[1])
        return self.lengths


@dataclasses.dataclass(frozen=True)
class View:
    """By default all the values. The first three fields are for a dense feature.

    Attributes:
        column: Only this one.
        is_one_hot: The numbers of the columns that hold 1, or -1 in a row that has none.
        padding: The value that fills the ends of sequences, and is left out.
        of_lengths: The number of values in each row.
    """

    column: int | None = None
    is_one_hot: bool = False
    padding: int | str | None = None
    of_lengths: bool = False

    @property
    def title(self) -> str:
        if self.of_lengths:
            return "length"
        return "" if self.column is None else f"column {self.column}"

    def read(self, feature: Values) -> Values:
        array, lengths, strings = feature
        if lengths is None and self.column is not None:
            feature = Values(array[:, self.column, None], None, strings)
        elif lengths is None and self.is_one_hot:
            marks = np.column_stack([~array.any(axis=1), array != 0])
            feature = Values(marks.nonzero()[1] - 1, marks.sum(axis=1))
        elif lengths is None and self.padding is not None:
            padding = self.padding if strings is None else [*strings, b""].index(b"")
            is_kept = np.logical_or.accumulate(array[:, ::-1] != padding, axis=1)[:, ::-1]
            feature = Values(array[is_kept], is_kept.sum(axis=1), strings)
        return Values(feature.row_lengths[:, None]) if self.of_lengths else feature

    def tokens(
        self, origins: Sequence[Origin], label: LabelTransform | None
    ) -> Mapping[int, bytes] | None:
        """Returns what each id stands for, if the label or the feature's graph says."""
        if label and label.has_names:
            return dict(enumerate(label.tokens, label.id_offset))
        is_one = self.column is not None and self.column < len(origins)
        _, table, offset = origins[self.column or 0] if is_one else joined(origins)
        if not (table and table.tokens):
            return None
        return {at + offset: token for at, token in table.tokens.items()}
