"""Groups a block's rows into TFMA's slices."""

import collections
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import slice_keys
from tfx_bridge.errors import BridgeError
from tfx_bridge.labels.lists import densify

# Each slice's key, and its rows in ascending order.
Slices = dict[tuple, np.ndarray]


class Coded(NamedTuple):
    """A feature. Row `i` has the values `distinct[codes[i]]`."""

    codes: np.ndarray
    distinct: list[tuple]

    @staticmethod
    def of_lists(values: np.ndarray, counts: np.ndarray) -> "Coded":
        """Takes all the rows' values, and how many each row has."""
        values = values.astype(int) if values.dtype == bool else values
        own, found = pd.factorize(values, use_na_sentinel=False)
        # One object for every NaN, so that they are one key.
        distinct = [math.nan if each != each else each for each in found.tolist()]
        if counts.max(initial=0) <= 1:
            codes = np.full(len(counts), len(distinct))
            codes[counts == 1] = own
            return Coded(codes, [*((each,) for each in distinct), ()])
        sets: dict[frozenset[int], int] = {}
        flat = iter(own.tolist())
        rows = (frozenset(itertools.islice(flat, count)) for count in counts.tolist())
        codes = np.array([sets.setdefault(row, len(sets)) for row in rows])
        return Coded(codes, [tuple(distinct[code] for code in each) for each in sets])

    @staticmethod
    def of_tensors(features: Sequence[Any]) -> "Coded":
        """A row has the values of all `features`."""
        dense = ([np.asarray(t).reshape(len(t), -1) for t in densify(each)] for each in features)
        values, present = map(np.hstack, zip(*dense, strict=True))
        return Coded.of_lists(values[present], present.sum(axis=1))


def slice_features(spec: Any) -> list[str]:
    return sorted({*spec.feature_keys, *spec.feature_values})


def split_by(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each of these natural numbers once, with its places in ascending order."""
    # NumPy sorts integers of 16 bits in linear time.
    order = np.argsort(numbers.astype(np.min_scalar_type(numbers.max(initial=0))), kind="stable")
    starts = np.flatnonzero(np.diff(numbers[order], prepend=-1))
    return zip(numbers[order[starts]].tolist(), np.split(order, starts)[1:], strict=True)


class Slicer:
    """Groups rows by their feature values, then asks TFMA once for each distinct group."""

    def __init__(self, specs: Sequence[Any]) -> None:
        self._specs = [
            (slice_features(spec), tfma.slicer.SingleSliceSpec(spec=spec)) for spec in specs
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {"_specs": self._specs}

    @property
    def features(self) -> set[str]:
        return {name for names, _ in self._specs for name in names}

    def slices(self, columns: Mapping[str, Coded], rows: range) -> Slices:
        """Returns the slices of `rows`, numbering them from 0."""
        members = collections.defaultdict(list)
        for index, (names, _) in enumerate(self._specs):
            own, joint = [columns[name] for name in names], np.zeros(len(rows), int)
            for codes, distinct in own:
                joint = pd.factorize(joint * len(distinct) + codes[rows.start : rows.stop])[0]
            for _, group in split_by(joint):
                values = tuple(each.distinct[each.codes[rows.start + group[0]]] for each in own)
                for key in self._keys(index, values):
                    members[key].append(group)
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
            arrays = (np.array(value, dtype=object) for value in values)
            try:
                return slice_keys(dict(zip(names, arrays, strict=True)), [spec])
            except ValueError as error:
                raise BridgeError(f"Cannot slice on {names}: {error}") from error

        return keys
