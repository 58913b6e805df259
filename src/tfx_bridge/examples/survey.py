"""Finds out what features examples have, where no schema says so.

The first rows give names and types, which parsing then checks on every row. Whatever they cannot
show, such as that a feature is absent or always has one length, is looked for in all rows.
"""

import dataclasses
from collections.abc import Callable, Collection

from tfx_bridge.examples.example_format import StepValues
from tfx_bridge.examples.source import BLOCK_BYTES, ExampleSource

_SAMPLE_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class StoredFeature:
    """`length` is set only if all rows were read, and those that have the feature agree on it."""

    dtypes: frozenset[str]
    length: int | None = None
    is_in_every_row: bool = False
    is_in_steps: bool = False

    @property
    def dtype(self) -> str:
        return " or ".join(sorted(self.dtypes))


_Lengths = dict[str, set[int]]


class Survey:
    """`sample` has the first records, and `features` all that is known so far."""

    def __init__(self, source: ExampleSource) -> None:
        self._source = source
        self.sample = next(source.blocks(_SAMPLE_ROWS, 2 * BLOCK_BYTES), [])
        self.features: dict[str, StoredFeature] = {}
        self._read(None, lambda lengths: True)

    def find_all(self) -> None:
        self._read(None, lambda lengths: False)

    def find(self, names: Collection[str]) -> None:
        """Reads on until each of `names` has been seen, or there are no more rows."""
        if missing := set(names) - self.features.keys():
            self._read(missing, lambda lengths: lengths.keys() >= missing)

    def measure(self, labels: Collection[str], others: Collection[str]) -> None:
        """Reads on while one of `labels` may be a vector of fixed length, rather than a list."""

        def are_lists(lengths: _Lengths) -> bool:
            seen = (lengths.get(name, set()) - {0} for name in labels)
            return all(len(each) > 1 or each == {1} for each in seen)

        if labels:
            self._read({*labels, *others}, are_lists)

    def _read(self, names: Collection[str] | None, is_enough: Callable[[_Lengths], bool]) -> None:
        dtypes: dict[str, set[str]] = {}
        lengths: _Lengths = {}
        found: dict[str, int] = {}
        in_steps = set()
        rows, is_whole = 0, True
        for record in self._source.records():
            if rows % len(self.sample) == 0 and rows and is_enough(lengths):
                is_whole = False
                break
            rows += 1
            for name, feature in self._source.format.row(record, names).items():
                dtype, values = feature
                if isinstance(feature, StepValues):
                    in_steps.add(name)
                if dtype:
                    dtypes.setdefault(name, set()).add(dtype)
                    lengths.setdefault(name, set()).add(len(values))
                    found[name] = found.get(name, 0) + bool(values)
        for name, seen in lengths.items():
            length = max(seen) if is_whole and len(seen - {0}) == 1 else None
            is_everywhere = is_whole and found[name] == rows
            self.features[name] = StoredFeature(
                frozenset(dtypes[name]), length, is_everywhere, name in in_steps
            )
