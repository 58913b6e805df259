"""Groups a block's rows into TFMA's slices."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

from tfx_bridge.compat.slices import MISSING, Range, is_number, is_value
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block, flattened
from tfx_bridge.evaluation.search.bins import Ranges
from tfx_bridge.examples.table_rows import TableRows

# Each slice's key, and its rows in ascending order.
Slices = dict[tuple, np.ndarray]


class Coded(NamedTuple):
    """A feature. Row `i` has the values `distinct[codes[i]]`."""

    codes: np.ndarray
    distinct: list[tuple]

    @staticmethod
    def of_lists(values: np.ndarray, counts: np.ndarray) -> "Coded":
        """Takes all the rows' values, and how many each row has."""
        # Adding 0 makes -0.0 the same key as 0.0.
        own, found = pd.factorize(values + 0.0 if values.dtype.kind == "f" else values)
        doubles = found.dtype == np.float64
        return Coded._of_codes(own, _as_keys(found) if doubles else found.tolist(), counts)

    @staticmethod
    def _of_codes(own: np.ndarray, found: list[Any], counts: np.ndarray) -> "Coded":
        distinct = [*found, MISSING]  # NaN has the code -1.
        if counts.max(initial=0) <= 1:
            codes = np.full(len(counts), len(found))
            codes[slice(None) if counts.all() else counts == 1] = np.where(own < 0, len(found), own)
            return Coded(codes, [(each,) for each in distinct])
        sets: dict[frozenset[int], int] = {}
        flat = iter(own.tolist())
        rows = (
            frozenset(itertools.islice(flat, count) if count else [-1]) for count in counts.tolist()
        )
        codes = np.array([sets.setdefault(row, len(sets)) for row in rows])
        return Coded(codes, [tuple(distinct[code] for code in each) for each in sets])

    @staticmethod
    def of_feature(name: str, blocks: Sequence[Block], *, is_raw: bool = False) -> "Coded":
        """The candidate's feature. Stock also puts a row where the baseline's own one says."""
        first = blocks[0]
        if name not in first.for_slices and isinstance(first.rows, TableRows):
            column = first.rows.column(name, "string")
            codes, distinct = column.coded()
            return Coded._of_codes(codes, distinct.tolist(), column.lengths)
        if is_raw and name in first.stored:
            return Coded.of_lists(*flattened([first.stored[name]]))
        others = [b.computed[name] for b in blocks[1:] if b.follows_stock and name in b.computed]
        return Coded.of_lists(*flattened([first.for_slices[name], *others]))

    @staticmethod
    def of_ranges(ranges: Ranges, block: Block) -> "Coded":
        values, counts = flattened([block.stored_first[ranges.name]])
        found = [str(ranges.range(code, code)) for code in range(1, ranges.size)]
        return Coded._of_codes(ranges.codes_of(values).astype(int) - 1, found, counts)


def _as_keys(doubles: np.ndarray) -> list[float]:
    """TFMA's keys hold integers and float32s. A large id may be a double, since some is missing."""
    with np.errstate(over="ignore"):
        pairs = zip(doubles.tolist(), doubles.astype(np.float32).tolist(), strict=True)
    return [int(d) if d.is_integer() and 2**24 < abs(d) < 2**63 else f for d, f in pairs]


def slice_features(spec: Any) -> list[str]:
    return sorted({*spec.feature_keys, *spec.feature_values})


def has_numbers(block: Block, name: str) -> bool:
    return name in block.stored_first and block.stored_first[name].dtype != tf.string


def split_by(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each of these natural numbers once, with its places in ascending order."""
    # NumPy sorts integers of 16 bits in linear time.
    order = np.argsort(numbers.astype(np.min_scalar_type(numbers.max(initial=0))), kind="stable")
    starts = np.flatnonzero(np.diff(numbers[order], prepend=-1))
    spans = itertools.pairwise([*starts.tolist(), len(order)])
    return zip(numbers[order[starts]].tolist(), (order[a:b] for a, b in spans), strict=True)


# A feature's name, and the value that a spec wants of it, or None for each.
_Term = tuple[str, str | None]


@dataclasses.dataclass(frozen=True)
class Slicer:
    """Groups rows by their feature values, then finds the slices of each distinct group.

    A spec's key that is in `buckets` has their ranges for its values.
    """

    specs: Sequence[Mapping[str, str | None]]
    buckets: Mapping[str, Ranges] = dataclasses.field(default_factory=dict)

    @staticmethod
    def of(specs: Sequence[Any], buckets: Mapping[str, Ranges]) -> "Slicer":
        wanted = [{n: s.feature_values.get(n) for n in slice_features(s)} for s in specs]
        return Slicer(wanted, buckets)

    @property
    def features(self) -> set[str]:
        return {name for spec in self.specs for name in spec}

    def coded(self, blocks: Sequence[Block]) -> dict[_Term, Coded]:
        """Ranges and words are about the raw feature, even where stock would take another."""
        of_feature = functools.cache(lambda name, raw: Coded.of_feature(name, blocks, is_raw=raw))
        columns = {}
        for name, text in {term for spec in self.specs for term in spec.items()}:
            wanted = Range.parse(text or "") if has_numbers(blocks[0], name) else None
            ranges = (
                self.buckets.get(name) if text is None else wanted and Ranges.around(name, wanted)
            )
            if ranges:
                columns[name, text] = Coded.of_ranges(ranges, blocks[0])
            else:
                columns[name, text] = of_feature(name, not (text is None or is_number(text)))
        return columns

    def slices(self, columns: Mapping[_Term, Coded], rows: range) -> Slices:
        """Returns the slices of `rows`, numbering them from 0."""
        members = collections.defaultdict(list)
        for spec in self.specs:
            own, joint = [columns[term] for term in spec.items()], np.zeros(len(rows), int)
            for codes, distinct in own:
                joint = joint * len(distinct) + codes[rows.start : rows.stop]
                joint = pd.factorize(joint)[0] if len(own) > 1 else joint
            for _, group in split_by(joint):
                values = tuple(each.distinct[each.codes[rows.start + group[0]]] for each in own)
                for key in _keys(dict(zip(spec, values, strict=True)), spec):
                    members[key].append(group)
        # Two specs can give one slice, and a row must count in it once.
        return {
            key: groups[0] if len(groups) == 1 else np.unique(np.concatenate(groups))
            for key, groups in members.items()
        }


def _keys(row: Mapping[str, tuple], wanted: Mapping[str, str | None]) -> Iterator[tuple]:
    """Yields a key for each choice of one value a feature. `wanted` are the values of a spec."""
    choices = (
        [
            (name, value)
            for value in (_decoded(name, each, is_a_key=wanted[name] is None) for each in values)
            if (text := wanted[name]) is None or is_value(text, value)
        ]
        for name, values in row.items()
    )
    return itertools.product(*choices)


def _decoded(name: str, value: Any, *, is_a_key: bool) -> Any:
    try:
        errors = "strict" if is_a_key else "surrogateescape"
        return value.decode("utf-8", errors) if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise BridgeError(
            f"Cannot slice on {name!r}: its value {value[:40]!r} is not UTF-8. Store it as text."
        ) from None
