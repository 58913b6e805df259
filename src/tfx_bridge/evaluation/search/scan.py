"""`Scan`: a reading of the features alone, before the models run, that settles their bins.

Bins that came from the first rows would depend on the order of the rows.
"""

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfx_bridge.evaluation.blocks.block import flattened
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.search import columns, profiles
from tfx_bridge.evaluation.search.bins import Bins, Categories, Ranges, bins_for
from tfx_bridge.evaluation.search.profiles import NumberProfile, Profile
from tfx_bridge.examples.rows import Rows
from tfx_bridge.examples.source import ExampleSource, Share

# Quantiles are exact up to this many distinct numbers.
_MOST_KEYS = 2**17
_ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")

# By a feature's name, and whether it is read for `buckets`.
Profiles = dict[tuple[str, bool], Profile]


class Scanned(NamedTuple):
    quantiles: Mapping[str, Ranges]
    searched: Sequence[Bins]


@dataclasses.dataclass(frozen=True)
class Searchable:
    """What is known of the stored features before any is read.

    Attributes:
        left_out: The label, the predictions, the weights and the like.
        categories: Whole numbers that have no order.
        sliced: Those that the config slices on. They are the first to be paired.
        shadowed: As in `Bins`.
        times_are_text: Whether slices spell a table's times out, and do not read them as numbers.
    """

    left_out: Collection[str]
    categories: Collection[str]
    sliced: Collection[str]
    shadowed: Collection[str]
    times_are_text: bool


@dataclasses.dataclass(frozen=True)
class Scan:
    """`source` gives the features of `quantiles`, which has the number of buckets for each."""

    examples: ExampleSource
    source: BlockSource
    quantiles: Mapping[str, int]
    searchable: Searchable | None
    block_rows: int
    max_bytes: int

    def add_up(self, shares: Iterable[Share]) -> Profiles:
        total: Profiles = {}
        for rows in self.examples.blocks_of(shares, self.block_rows, self.max_bytes):
            total = self.merge([total, dict(self._profiles(rows, total))])
        return total

    @staticmethod
    def merge(parts: Iterable[Profiles]) -> Profiles:
        total: Profiles = {}
        for key, each in (item for part in parts for item in part.items()):
            total[key] = profiles.merged(total[key], each) if key in total else each
        return total

    def result(self, found: Profiles) -> Scanned:
        quantiles, searched, known = {}, list[Bins](), self.searchable
        for (name, is_bucketed), profile in sorted(found.items()):
            if is_bucketed and isinstance(profile, NumberProfile):
                quantiles[name] = Ranges.of_quantiles(
                    name, profile.in_order(), self.quantiles[name]
                )
            elif known:
                is_category = name in known.categories or bool(_ID_NAME.search(name))
                for bins in bins_for(name, profile, is_category=is_category):
                    searched.append(dataclasses.replace(bins, is_shadowed=name in known.shadowed))
        if known:
            searched.sort(key=lambda b: (b.name not in known.sliced, not isinstance(b, Categories)))
        return Scanned(quantiles, searched)

    def _profiles(
        self, rows: Rows, earlier: Profiles
    ) -> Iterator[tuple[tuple[str, bool], Profile]]:
        features = self.source.read(rows).stored_first if self.quantiles else {}
        for name in self.quantiles:
            numbers, _ = flattened([features[name]])
            yield (name, True), NumberProfile.of(numbers, _MOST_KEYS, earlier.get((name, True)))
        if known := self.searchable:
            for name, column in columns.columns_of(rows).items():
                if name not in known.left_out and (column is None or column.lengths.any()):
                    yield (
                        (name, False),
                        columns.profile_of(
                            column, known.times_are_text, earlier.get((name, False))
                        ),
                    )
