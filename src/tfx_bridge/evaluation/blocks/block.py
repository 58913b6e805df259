"""`Block`: some rows, and the columns that were parsed or computed from them."""

import dataclasses
import math
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.rows import Rows
from tfx_bridge.examples.table_rows import TableRows
from tfx_bridge.labels.lists import densify


@dataclasses.dataclass(frozen=True)
class Extracted:
    """What TFMA's extractors found for a block, when it is they that run the models."""

    outputs: dict[str, dict[str, np.ndarray]]  # By model name, then output.
    weights: dict[tuple[str, str], np.ndarray]  # By model name and head name.
    rows: Sequence[dict[str, Any]]  # Each row's own extracts.


@dataclasses.dataclass(frozen=True)
class Block:
    """A name may be both a stored feature's and a computed one's.

    A label or a weight then means the computed one. Models get it too, and slices get the stored
    one: people slice on "region is N", not on the id that N became. With `follows_stock`, those
    two are the other way round.
    """

    rows: Rows
    stored: dict[str, Any]
    computed: dict[str, Any]
    sparse: Collection[str] = ()  # Features that are 0 where they have no value, unlike lists.
    uneven: Collection[str] = ()  # Feature lists whose steps, now joined, had different sizes.
    follows_stock: bool = False
    extracted: Extracted | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def computed_first(self) -> Mapping[str, Any]:
        return ChainMap(self.computed, self.stored)

    @property
    def stored_first(self) -> Mapping[str, Any]:
        return ChainMap(self.stored, self.computed)

    @property
    def for_slices(self) -> Mapping[str, Any]:
        return self.computed_first if self.follows_stock else self.stored_first

    def has(self, name: str) -> bool:
        """A table's column need not be parsed to be sliced on."""
        columns = self.rows.columns if isinstance(self.rows, TableRows) else ()
        return name in self.for_slices or name in columns

    def aligned(self, name: str, available: Mapping[str, Any]) -> Any:
        """Returns a feature whose values are told apart by their places."""
        if name in self.uneven and available[name] is self.stored[name]:
            raise BridgeError(
                f"In some row, the steps of the feature list {name!r} have different numbers of "
                "values. Give every step equally many, with padding where there is no label."
            )
        return available[name]

    def by_row(self, name: str, available: Mapping[str, Any]) -> Any:
        """Returns a feature as a dense or a ragged tensor."""
        feature = self.aligned(name, available)
        if not isinstance(feature, tf.SparseTensor):
            return feature
        if name in self.sparse or feature.shape.rank != 2:
            return densify(feature)[0]
        return tf.RaggedTensor.from_sparse(feature)

    @property
    def nbytes(self) -> int:
        tensors = tf.nest.flatten([self.stored, self.computed], expand_composites=True)
        return sum(math.prod(tensor.shape) * tensor.dtype.size for tensor in tensors)


def flattened(features: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the features' values, row after row, and how many each row has."""
    if len(features) == 1 and isinstance(features[0], tf.Tensor):
        values = np.asarray(features[0]).reshape(len(features[0]), -1)
        counts = np.broadcast_to(values.shape[1], len(values))
    else:
        dense = ([np.asarray(t).reshape(len(t), -1) for t in densify(each)] for each in features)
        values, present = map(np.hstack, zip(*dense, strict=True))
        values, counts = values[present], present.sum(axis=1)
    return values.ravel().astype(int if values.dtype == bool else values.dtype, copy=False), counts
