"""`Distribution`: the bins of some values of a feature, and how training's rows fell into them."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from tfx_bridge.evaluation.drift.views import Values, View
from tfx_bridge.storage.formats import Json

OTHER_BINS = ("<less common>", "<rare or new>")


@dataclasses.dataclass(frozen=True)
class Distribution:
    """The last bin is for NaN, and for rows that have no value.

    Attributes:
        names, counts: For each bin.
        squares: The sum over the rows of the square of their number of values.
        edges: For numbers, where each bin after the first starts.
        categories: Otherwise those that are known, by name. The first few have a bin each, the
            others share one, and whatever is not listed has the next.
        slack: How much of each count may come from having chosen the bins by these very rows.
        ids: Those of the categories, unless the feature holds strings.
        has_names: Whether a vocabulary named the ids. Otherwise they go by their digits.
    """

    view: View
    names: Sequence[str]
    counts: Sequence[int] = ()
    squares: float = 0
    edges: Sequence[float] | None = None
    categories: Sequence[str] = ()
    slack: Sequence[float] = ()
    ids: Sequence[int | None] = ()
    has_names: bool = False

    @staticmethod
    def from_json(fields: Json) -> "Distribution":
        return Distribution(**{**fields, "view": View(**fields["view"])})

    def to_json(self) -> Json:
        return dataclasses.asdict(self)

    def with_ids_of(self, tokens: Mapping[int, bytes]) -> "Distribution":
        """For a feature that another vocabulary has numbered."""
        ids = {as_text(token): at for at, token in tokens.items()}
        return dataclasses.replace(self, ids=list(map(ids.get, self.categories)))

    def count(self, feature: Values) -> np.ndarray:
        """Returns the count in each bin, and then `squares`. Those of several blocks add up."""
        array, lengths, strings = self.view.read(feature)
        counts = np.zeros(len(self.names) + 1)
        if self.edges is not None:
            # A vectorized pass for each edge is several times faster than a search for each value.
            numbers = array.astype(float).ravel()
            below = [np.count_nonzero(numbers < edge) for edge in self.edges]
            counts[:-1] = np.diff([0, *below, np.count_nonzero(~np.isnan(numbers)), array.size])
        elif array.size:
            found, sizes = _tally(array.ravel())
            keys = found if strings is None else [strings[each] for each in found]
            bins = list(map(self._bins.get, keys, itertools.repeat(len(self.names) - 2)))
            counts += np.bincount(bins, sizes, len(counts))
        if lengths is None:
            counts[-1] = array.size * array.shape[1]
        else:
            counts[-2] += np.count_nonzero(lengths == 0)
            counts[-1] = np.square(np.maximum(lengths, 1.0)).sum()
        return counts

    def distance(self, today: np.ndarray) -> float:
        """The total variation distance from what `count` found."""
        return min(1.0, float(np.abs(shares(self.counts) - shares(today[:-1])).sum() / 2))

    def p_value(self, today: np.ndarray) -> float:
        """Tests the share of each bin, and for numbers the share below each edge."""
        old, new = shares(self.counts), shares(today[:-1])
        if self.slack:
            slack = np.divide(self.slack, sum(self.counts))
            old = new.clip(old - slack, old + slack)
        is_used = (old > 0) | (new > 0)
        pair = np.stack([old, new])[:, is_used]
        if self.edges is not None:
            pair = np.hstack([pair, pair.cumsum(axis=1)[:, 1:-2]]).clip(0, 1)
        # The values of one row may be as alike as they like, so this counts rows.
        sizes = np.array([sum(self.counts) ** 2 / self.squares, today[:-1].sum() ** 2 / today[-1]])
        pooled = (sizes @ pair / sizes.sum()).clip(1e-15, 1 - 1e-15)
        ratios = sizes @ (special.rel_entr(pair, pooled) + special.rel_entr(1 - pair, 1 - pooled))
        return float(special.erfc(np.sqrt(max(0, ratios.max()))) * len(ratios))

    @functools.cached_property
    def _bins(self) -> dict[Any, int]:
        """By id, or by string."""
        strings = (name.encode(errors="surrogateescape") for name in self.categories)
        return {key: min(at, len(self.names) - 3) for at, key in enumerate(self.ids or strings)}


def _tally(ids: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Returns the distinct ones, and how often each occurs."""
    if int(ids.max()) - (low := int(ids.min())) > 16 * len(ids):
        found, counts = np.unique(ids, return_counts=True)
        return found.tolist(), counts
    found = np.flatnonzero(counts := np.bincount(ids - low))
    return (found + low).tolist(), counts[found]


def as_text(token: bytes) -> str:
    return token.decode(errors="surrogateescape")


def shares(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.divide(counts, np.sum(counts))
