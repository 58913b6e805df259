"""Chooses a distribution's bins from the training rows: quantiles, or common values."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np

from tfx_bridge.compat.slices import MISSING
from tfx_bridge.evaluation.drift.distribution import OTHER_BINS, Distribution, as_text
from tfx_bridge.evaluation.drift.views import Values, View

# A value is stored only if this many rows have it, so that no id and no free text is.
_FEWEST_ROWS = 5
_QUANTILES = np.array([1, *range(10, 100, 10), 99]) / 100
_COMMON_NUMBER, _COMMON_CATEGORY = 0.05, 0.002
_MOST_COMMON, _MOST_STORED, _LONGEST_STORED = 30, 1000, 200
# Two machines may round a logarithm differently.
_ROUNDING = 1e-5


def of_numbers(view: View, feature: Values) -> Distribution:
    """A number that many rows share has a bin of its own. Other edges lie between two values."""
    numbers, counts, rows = _distinct(view.read(feature))
    is_finite = np.isfinite(numbers)
    numbers, counts, rows = numbers[is_finite].astype(float), counts[is_finite], rows[is_finite]
    total, below = counts.sum(), counts.cumsum()
    is_common = (counts >= _COMMON_NUMBER * total) | (len(counts) <= _MOST_COMMON)
    is_common &= rows >= _FEWEST_ROWS
    gaps = np.diff(numbers, prepend=-np.inf, append=np.inf)
    typical = np.median(np.abs(numbers)) if total else 0
    names: dict[float, str] = {}
    edges = set()
    for at in np.flatnonzero(is_common):
        number = numbers[at]
        margin = min(_ROUNDING * (max(abs(number), typical) or 1), *gaps[at : at + 2] / 4)
        edges |= {number - margin, number + margin}
        names[number - margin] = f"{number:.7g}"
    for at in np.searchsorted(below, _QUANTILES * total) if total else ():
        is_inside = _FEWEST_ROWS <= below[at] <= total - _FEWEST_ROWS
        if is_inside and not is_common[at : at + 2].any():
            edges.add(numbers[at] + gaps[at + 1] / 2)
    starts = sorted(map(float, edges))
    ends = [None, *_rounded(starts), None]
    ranges = [
        names.get(start) or _range_name(*pair)
        for start, pair in zip([-np.inf, *starts], itertools.pairwise(ends), strict=True)
    ]
    return _counted(Distribution(view, [*ranges, MISSING], edges=starts), feature)


def of_categories(
    view: View, feature: Values, tokens: Mapping[int, bytes] | None, *, may_be_cut: bool
) -> Distribution:
    """With `may_be_cut`, a vocabulary may have sent its rarer entries to some id unseen."""
    values = view.read(feature)
    ids, counts, rows = _distinct(values)
    order = np.argsort(-rows, kind="stable")
    ids, rows, counts = ids[order], rows[order], counts[order]
    found = _tokens_of(ids.tolist(), values.strings, tokens)

    is_named = np.array([each is not None for each in found], bool)
    is_short = np.array([len(each or b"") <= _LONGEST_STORED for each in found], bool)
    stored = np.flatnonzero(is_named & is_short & (rows >= _FEWEST_ROWS))[:_MOST_STORED]
    common = stored[counts[stored] >= _COMMON_CATEGORY * counts.sum()][:_MOST_COMMON]
    # The most rows that an entry which the vocabulary left out can have had.
    hidden = rows[is_named].min(initial=counts.sum())
    hidden = hidden if may_be_cut and tokens is None else min(hidden, rows[~is_named].sum())

    def slack(chosen: np.ndarray) -> np.ndarray:
        """Those near the cut were chosen partly by luck, which today's rows will not repeat."""
        cut = 1 + max(hidden, np.delete(rows * is_named, chosen).max(initial=0))
        luck = 4 * np.sqrt(cut)
        return counts[chosen] * np.minimum(1, luck / rows[chosen]) * (rows[chosen] < cut + luck)

    each, unstored = slack(common), slack(stored).sum()
    stored = np.append(common, np.setdiff1d(stored, common))
    categories = [as_text(found[at] or b"") for at in stored]
    distribution = Distribution(
        view,
        [*categories[: len(common)], *OTHER_BINS, MISSING],
        categories=categories,
        slack=np.round([*each, each.sum() + unstored, unstored, 0], 1).tolist(),
        has_names=tokens is not None,
        ids=ids[stored].tolist() if values.strings is None else (),
    )
    return _counted(distribution, feature)


def _distinct(values: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the values in order, how often each occurs, and in how many rows."""
    found, places, counts = np.unique(values.array.ravel(), return_inverse=True, return_counts=True)
    if (lengths := values.row_lengths).max() <= 1:
        return found, counts, counts
    pairs = np.unique(np.repeat(np.arange(len(lengths)), lengths) * len(found) + places)
    return found, counts, np.bincount(pairs % len(found))


def _tokens_of(
    ids: list[int], strings: list[bytes] | None, tokens: Mapping[int, bytes] | None
) -> list[bytes | None]:
    """An id outside its vocabulary gives None. With no vocabulary, ids go by their digits."""
    if strings is not None:
        return [strings[each] for each in ids]
    return [b"%d" % each for each in ids] if tokens is None else list(map(tokens.get, ids))


def _counted(distribution: Distribution, feature: Values) -> Distribution:
    *counts, squares = distribution.count(feature).tolist()
    return dataclasses.replace(distribution, counts=list(map(int, counts)), squares=squares)


def _rounded(edges: list[float]) -> list[str]:
    """To as few digits as tell the lowest edge clearly from the highest."""
    size, spread = max(map(abs, edges), default=0), np.ptp(edges or [0])
    is_narrow = 2.1 * _ROUNDING * size * (len(edges) == 2) < spread < size
    digits = 3 + (int(np.log10(size / spread)) + 1 if is_narrow else 0)
    return [
        f"{float(f'{each:.{digits}g}'):.12g}" if abs(each) > 2 * _ROUNDING * min(1, spread) else "0"
        for each in edges
    ]


def _range_name(start: str | None, end: str | None) -> str:
    if start is None:
        return "any number" if end is None else f"below {end}"
    return f"above {start}" if end is None else f"{start} to {end}"
