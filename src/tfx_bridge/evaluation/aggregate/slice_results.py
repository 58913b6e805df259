"""From samples to what is written: differences, intervals, and slices that are too small."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.compat import analysis
from tfx_bridge.compat.slices import is_slice_of
from tfx_bridge.evaluation.aggregate.accumulator import Results
from tfx_bridge.evaluation.aggregate.intervals import difference, interval_of
from tfx_bridge.evaluation.aggregate.metric_set import MetricSet, Samples, Stream, public

# A slice's key, and its samples by query_key.
Sampled = tuple[tuple, Mapping[str, Samples]]

_NOT_METRICS = (tfma.metrics.PlotKey, analysis.AttributionsKey)
_NO_INTERVAL = "There are too few examples for an interval."


@dataclasses.dataclass(frozen=True)
class SliceResults:
    """`config` has TFMA's defaults. `exact_keys` are those that get no interval, such as counts.

    With `has_plain_rows`, rows are independent and unweighted, and each is one hit or miss.
    """

    config: Any
    metrics: MetricSet
    exact_keys: Collection[Any]
    has_plain_rows: bool

    def is_subtracted_from(self, key: tuple) -> bool:
        """Whether a slice is the baseline of some cross slice."""
        crosses = self.config.cross_slicing_specs
        return _matches(key, [cross.baseline_spec for cross in crosses])

    def of(self, sliced: Sampled, bases: Iterable[Sampled]) -> Iterator[tuple[tuple, Results]]:
        """Yields a slice's values, then those of each cross slice that compares it with a base."""
        key, samples = sliced
        yield key, self._finished(samples, may_hide=key != ())
        for base_key, base in bases:
            if self._are_crossed(base_key, key):
                shared = [name for name in samples if name in base]
                streams = self.metrics.streams
                crossed = {
                    name: _crossed(base[name], samples[name], streams[name]) for name in shared
                }
                yield (base_key, key), self._finished(crossed, may_hide=True)

    def _are_crossed(self, base_key: tuple, key: tuple) -> bool:
        return any(
            _matches(key, cross.slicing_specs)
            if cross.slicing_specs
            else not _matches(key, [cross.baseline_spec])
            for cross in self.config.cross_slicing_specs
            if _matches(base_key, [cross.baseline_spec])
        )

    def _finished(self, by_query_key: Mapping[str, Samples], *, may_hide: bool) -> Results:
        finished: Results = {}
        least = self.config.options.min_slice_size.value if may_hide else 0
        for query_key, samples in by_query_key.items():
            if samples.size < least:
                finished[analysis.ERROR] = analysis.SMALL_SLICE % least
                continue
            values = self._with_changes(samples.whole)
            if samples.without:
                others = list(map(self._with_changes, samples.without.values()))
                values |= dict(self._intervals(values, others, samples.size))
            elif self.metrics.has_intervals:
                values[tfma.metrics.MetricKey(analysis.ERROR)] = _NO_INTERVAL
            for computation in self.metrics.streams[query_key].after_intervals:
                values.update(computation.result(values))
            finished |= public(values)
        return finished

    def _with_changes(self, values: Results) -> Results:
        changes, baseline = {}, self._baseline
        for key, value in public(values).items() if baseline else ():
            if key.model_name != baseline and not key.is_diff and analysis.is_numeric(value):
                old = values.get(key.make_baseline_key(baseline))
                if old is not None:
                    changes[key.make_diff_key()] = difference(value, old)
        return values | changes

    def _intervals(
        self, values: Results, others: list[Results], rows: int
    ) -> Iterator[tuple[Any, Any]]:
        for key, value in public(values).items():
            has_all = all(key in each for each in others)
            if not has_all or not analysis.is_numeric(value) or key in self.exact_keys:
                continue
            sides = None
            if key.is_diff and (baseline := self._baseline):
                new, old = key._replace(is_diff=False), key.make_baseline_key(baseline)
                sides = [each.get(new) for each in others], [each.get(old) for each in others]
            left_out = [each[key] for each in others]
            found = interval_of(value, left_out, rows, are_plain=self.has_plain_rows, sides=sides)
            yield key, value if found is None else found

    @property
    def _baseline(self) -> str | None:
        return next((spec.name for spec in self.config.model_specs if spec.is_baseline), None)


def _crossed(base: Samples, other: Samples, stream: Stream) -> Samples:
    """The same fold is left out of both, since slices can share rows."""

    def differences(first: Results, second: Results) -> Results:
        values = {
            key: difference(first[key], value)
            for key, value in public(second).items()
            if key in first and not isinstance(key, _NOT_METRICS) and analysis.is_numeric(value)
        }
        for computation in stream.across_slices:
            values.update(computation.cross_slice_comparison(first, second))
        return values

    folds = sorted({*base.without, *other.without}) if base.without and other.without else []
    without = {
        fold: differences(base.without.get(fold, base.whole), other.without.get(fold, other.whole))
        for fold in folds
    }
    return Samples(min(base.size, other.size), differences(base.whole, other.whole), without)


def _matches(key: tuple, specs: Iterable[Any]) -> bool:
    return any(is_slice_of(key, spec) for spec in specs)
