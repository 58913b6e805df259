"""Fairness Indicators, as one table of rates by group for each threshold."""

import functools
import re
from typing import Any, NamedTuple

from tfx_bridge.report.page.limits import Limits
from tfx_bridge.report.page.metric_tables import Column, Metrics, SliceTable
from tfx_bridge.report.results import Results, Series

# In the order in which they are shown, with the direction that is better.
_RATES = {
    "false_positive_rate": -1,
    "false_negative_rate": -1,
    "true_positive_rate": 1,
    "true_negative_rate": 1,
    "false_discovery_rate": -1,
    "false_omission_rate": -1,
    "positive_rate": 0,
    "negative_rate": 0,
}
_NAME = re.compile(rf"(.*)/({'|'.join(_RATES)})@(-?\d+\.\d+)(\[.*\])?", re.DOTALL)


class RateTable(NamedTuple):
    title: str
    table: SliceTable
    is_first: bool


class _Family(NamedTuple):
    """Eight rates: `series` with the rate and the threshold taken out of its name."""

    series: Series
    threshold: float


def without_rates(columns: list[Column]) -> list[Column]:
    return [each for each in columns if each.has_threshold or not _family(each.series)]


def tables(results: Results, metrics: Metrics, limits: Limits) -> list[RateTable]:
    """The threshold that is nearest to 0.5 is shown first."""
    keys = {s: None for each in results.slices for s in each.entries if s.model != results.baseline}
    families = list(dict.fromkeys(filter(None, map(_family, keys))))
    nearest = sorted(families, key=lambda each: abs(each.threshold - 0.5))
    shown = limits.take(nearest, "table of rates", "tables of rates", "nearest to 0.5")
    is_one = len({each.series for each in families}) == 1
    found = []
    for family in (each for each in families if each in shown):
        choose = functools.partial(_columns_of, family)
        if table := metrics.slice_table(limits, choose=choose, kinds=("group", "rate")):
            title = f"Threshold {family.threshold:g}"
            title += "" if is_one else f", {results.title(family.series)}"
            found.append(RateTable(title, table, family == shown[0]))
    return found


def _family(series: Series) -> _Family | None:
    match = _NAME.fullmatch(series.metric)
    return match and _Family(series._replace(metric=match[1] + (match[4] or "")), float(match[3]))


def _columns_of(family: _Family, columns: list[Column]) -> list[Column]:
    matches: list[tuple[Any, Column]] = [(_NAME.fullmatch(c.series.metric), c) for c in columns]
    own = {match[2]: column for match, column in matches if _family(column.series) == family}
    return [
        own[rate]._replace(title=rate.replace("_", " "), direction=direction)
        for rate, direction in _RATES.items()
        if rate in own
    ]
