"""`Distribution`: the bins of some values of a feature, and how training's rows fell into them."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from tfx_bridge.evaluation.drift.views import Values, View
from tfx_bridge.storage.formats import Json

MISSING = "<missing>"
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
        has_names: Whether the categories are the names of ids.
        tokens: What today's ids stand for. It is not stored.
    """

    view: View
    names: Sequence[str]
    counts: Sequence[int] = ()
    squares: float = 0
    edges: Sequence[float] | None = None
    categories: Sequence[str] = ()
    slack: Sequence[float] = ()
    has_names: bool = False
    tokens: Mapping[int, bytes] | None = None

    @staticmethod
    def from_json(fields: Json) -> "Distribution":
        return Distribution(**{**fields, "view": View(**fields["view"])})

    def to_json(self) -> Json:
        fields = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        del fields["tokens"]
        return fields | {"view": dataclasses.asdict(self.view)}

    def with_tokens(self, tokens: Mapping[int, bytes]) -> "Distribution":
        known = {at: token for at, token in tokens.items() if token in self._bins}
        return dataclasses.replace(self, tokens=known)

    def count(self, feature: Values) -> np.ndarray:
        """Returns the count in each bin, and then `squares`. Those of several blocks add up."""
        array, lengths, strings = self.view.read(feature)
        counts = np.zeros(len(self.names) + 1)
        # Sorting is vectorized, and several times faster than looking each value up.
        ordered = np.sort(array, axis=None)
        if self.edges is not None:
            # NaN sorts last.
            starts = np.searchsorted(ordered, self._starts)
            counts[:-1] = np.diff(starts, prepend=0, append=len(ordered))
        elif len(ordered):
            starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
            bins = self._bins_of(ordered[starts].tolist(), strings)
            counts += np.bincount(bins, np.diff(starts, append=len(ordered)), len(counts))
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
    def _starts(self) -> np.ndarray:
        return np.append(self.edges or (), np.nan)

    @functools.cached_property
    def _bins(self) -> dict[bytes | None, int]:
        shared = len(self.names) - 3
        return {as_bytes(name): min(at, shared) for at, name in enumerate(self.categories)}

    def _bins_of(self, ids: list[int], strings: list[bytes] | None) -> list[int]:
        bins, unknown = self._bins, len(self.names) - 2
        return [bins.get(token, unknown) for token in tokens_of(ids, strings, self.tokens)]


def tokens_of(
    ids: list[int], strings: list[bytes] | None, tokens: Mapping[int, bytes] | None
) -> list[bytes | None]:
    """An id outside its vocabulary gives None. With no vocabulary, ids go by their digits."""
    if strings is not None:
        return [strings[each] for each in ids]
    return [b"%d" % each for each in ids] if tokens is None else list(map(tokens.get, ids))


def as_text(token: bytes) -> str:
    return token.decode(errors="surrogateescape")


def as_bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def shares(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.divide(counts, np.sum(counts))
