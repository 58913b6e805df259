"""Groups a block's rows into TFMA's slices."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import slice_keys
from tfx_bridge.errors import BridgeError
from tfx_bridge.labels.lists import densify

# Each slice's key, and its rows in ascending order.
Slices = dict[tuple, np.ndarray]


def slice_features(spec: Any) -> list[str]:
    return sorted({*spec.feature_keys, *spec.feature_values})


class Slicer:
    """Groups rows by their feature values, then asks TFMA once for each distinct group."""

    def __init__(self, specs: Sequence[Any]) -> None:
        self._specs = [
            (slice_features(spec), tfma.slicer.SingleSliceSpec(spec=spec)) for spec in specs
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {"_specs": self._specs}

    def columns(self, features: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Returns, for each feature sliced on, each row's value or tuple of values."""
        names = {name for spec_names, _ in self._specs for name in spec_names}
        return {name: _hashable_rows(features[name]) for name in names}

    def slices(self, columns: Mapping[str, list[Any]], rows: range) -> Slices:
        """Returns the slices of `rows`, numbering them from 0."""
        members = collections.defaultdict(list)
        for index, (names, _) in enumerate(self._specs):
            if not names:
                members[()].append(np.arange(len(rows)))
                continue
            groups = collections.defaultdict(list)
            cut = (columns[name][rows.start : rows.stop] for name in names)
            for row, values in enumerate(zip(*cut, strict=True)):
                groups[values].append(row)
            for values, group in groups.items():
                for key in self._keys(index, values):
                    members[key].append(np.array(group))
        # Two specs can give one slice, and a row must count in it once.
        return {
            key: groups[0] if len(groups) == 1 else np.unique(np.concatenate(groups))
            for key, groups in members.items()
        }

    @functools.cached_property
    def _keys(self) -> Any:
        @functools.lru_cache(maxsize=2**16)
        def keys(index: int, values: tuple) -> list[tuple]:
            names, spec = self._specs[index]
            arrays = (np.array(value, dtype=object).reshape(-1) for value in values)
            try:
                return slice_keys(dict(zip(names, arrays, strict=True)), [spec])
            except ValueError as error:
                raise BridgeError(f"Cannot slice on {names}: {error}") from error

        return keys


def _hashable_rows(feature: Any) -> list[Any]:
    values, present = (np.asarray(tensor) for tensor in densify(feature))
    if values.dtype == bool:
        values = values.astype(int)
    if values.dtype.kind == "f":
        # NaN equals nothing, so each such row would be a slice of its own.
        present = present & ~np.isnan(values)
    if values.size == len(values) and present.all():
        return values.reshape(-1).tolist()
    values, present = (
        each.reshape(len(values), values.size // len(values)) for each in (values, present)
    )
    return [tuple(row[kept].tolist()) for row, kept in zip(values, present, strict=True)]
