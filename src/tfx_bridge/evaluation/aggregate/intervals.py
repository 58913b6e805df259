"""A 95% interval, from a metric's value and its values without each fold.

The grouped jackknife gives the standard error. A symmetric interval of that width misses too often
where rows are few or tails are heavy, so a share gets a beta interval and a mean a skewed one.
docs/reference/intervals.md has the method and its coverage.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from tfx_bridge.compat import analysis
from tfx_bridge.evaluation.aggregate.groups import FOLDS
from tfx_bridge.metrics.share import Share

_TAIL, _ROUNDING = 0.025, 5e-7
# With fewer, nothing shows how heavy the tail of an unbounded metric is.
_FEWEST_ROWS, _FEWEST_FOLDS = 30, 8
# How a side grows with the folds' skewness, past what a normal mean shows by chance.
_CHANCE_SKEW, _HEAVY_SKEW, _LONG_SIDE, _SHORT_SIDE = 0.5, 1.25, 2.0, 0.6


class Interval(analysis.WithInterval):
    """TFMA's value with a standard error. A number also has its own `bounds`."""

    bounds: tuple[float, float] | None = None


def difference(first: Any, second: Any) -> Any:
    """Two shares can agree on a few rows by chance, so their difference is one too.

    Means that differ only as float32 rounds, as those of one model in two forms do, are equal.
    """
    if not (isinstance(first, Share) and isinstance(second, Share)):
        is_mean = isinstance(second, float) and math.isfinite(second) and not second.is_integer()
        return 0.0 if is_mean and abs(first - second) <= _ROUNDING * abs(second) else first - second
    support = min(first.support, second.support)
    is_thin = first.is_count or support < _FEWEST_ROWS or {first, second} <= {0, 1}
    if is_thin and first.lowest == 0 and abs(first - second) <= 1:
        return Share(first - second, support, lowest=-1, is_count=False)
    return first - second


def interval_of(
    value: Any,
    others: Sequence[Any],
    rows: int,
    *,
    are_plain: bool,
    sides: tuple[Sequence[Any], Sequence[Any]] | None = None,
) -> Interval | None:
    """Returns None where no interval can be trusted.

    Args:
        are_plain: Rows are independent, unweighted, and of one position each.
        sides: For a change, `others` of the candidate and of the baseline.
    """
    freedom = len(others) - 1
    _, spread = analysis.mean_and_std(list(others), ddof=0)
    interval = Interval(value, spread * freedom**0.5, freedom, value)
    is_enough = rows >= _FEWEST_ROWS and len(others) >= _FEWEST_FOLDS
    if np.size(value) != 1 or not isinstance(value, float | int | np.ndarray | np.number):
        return interval if is_enough else None
    left_out, centre = np.array(others, float).ravel(), float(np.ravel(value)[0])
    error, t = float(left_out.std() * freedom**0.5), special.stdtrit(freedom, 1 - _TAIL)
    if isinstance(value, Share) and value.support > 0 and value.lowest <= value <= 1 + 1e-6:
        size = value.support if are_plain else _effective_size(value, others)
        is_exact = are_plain and (value.is_count or math.isnan(error))
        lower, upper = _beta_bounds(value, size, None if is_exact else error * t)
        if math.isfinite(error):
            # The jackknife sees half of a bias that falls with the root of the rows.
            bias = 2 * freedom * (left_out.mean() - centre) * value.is_biased
            lower -= max(bias, 0) + error * math.sqrt(value.absolute_terms)
            lower, upper = max(value.lowest, lower), min(1, upper - min(bias, 0))
    elif is_enough and (sides or error > 1e-12 * abs(centre)):
        below, above = _widening(left_out, _CHANCE_SKEW)
        if sides:
            # A heavy tail of either model may be missing from these rows' differences.
            new, old = (_widening(np.array(each, float).ravel(), _HEAVY_SKEW) for each in sides)
            below, above = max(below, new[0], old[1]), max(above, new[1], old[0])
        lower, upper = centre - t * error * below, centre + t * error * above
    else:
        return None
    interval.bounds = lower, upper
    return interval if math.isfinite(lower + upper) else None


def _effective_size(value: Share, others: Sequence[Any]) -> float:
    """How many plain rows its support is worth, by how unevenly the folds share that."""
    parts = [value.support - getattr(each, "support", value.support) for each in others]
    variance = np.var(np.nan_to_num(parts + [0.0] * (FOLDS - len(parts))), ddof=1) * FOLDS
    return max(1.0, value.support**2 / variance) if variance else float(len(parts))


def _beta_bounds(value: Share, size: float, margin: float | None) -> tuple[float, float]:
    """Each bound allows for one more row at that end of the range.

    With no `margin`, the jackknife's, rows are hits or misses, and this is Clopper and Pearson's.
    """
    span = 1 - value.lowest
    share = min(1.0, (value - value.lowest) / span)
    variance = share * (1 - share)
    if margin is not None:
        variance = size * (margin / span / special.ndtri(1 - _TAIL)) ** 2

    def lower(share: float) -> float:
        mean = share * size / (size + 1)
        spread = size * (variance + share**2 / (size + 1)) / (size + 1) / (size + 2)
        if not mean:
            return 0.0
        weight = np.maximum(mean * (1 - mean) / spread - 1, 0.1)
        return float(
            np.minimum(share, special.betaincinv(mean * weight, (1 - mean) * weight, _TAIL))
        )

    return value.lowest + span * lower(share), 1 - span * lower(1 - share)


def _widening(left_out: np.ndarray, allowed: float) -> tuple[float, float]:
    """Returns the factors for the lower side and the upper one."""
    pulls = left_out.mean() - left_out
    if not pulls.std() > 1e-12 * abs(left_out.mean()):
        return 1.0, 1.0
    skew = float(np.mean((pulls / pulls.std()) ** 3))
    # On the scale of all the folds, since fewer cannot show as much.
    most = [(count - 2) / math.sqrt(count - 1) for count in (len(pulls), FOLDS)]
    excess = max(0.0, abs(skew) * most[1] / most[0] - allowed)
    short, long = 1 + _SHORT_SIDE * excess, 1 + _LONG_SIDE * excess
    return (short, long) if skew > 0 else (long, short)
