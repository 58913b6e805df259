"""Binds all the metrics of a config, and makes their accumulators."""

import collections
import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tfx_bridge.compat import analysis
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.aggregate import confusion
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, Results, Together
from tfx_bridge.evaluation.aggregate.library_metrics import LibraryMetrics
from tfx_bridge.evaluation.aggregate.metric_adapters import accumulator_for
from tfx_bridge.evaluation.aggregate.metric_set import Stream
from tfx_bridge.evaluation.aggregate.views import View
from tfx_bridge.evaluation.binding import catalog, library_classes, library_metrics, own_metrics
from tfx_bridge.evaluation.binding.binding import Binding, SampledHead, one_metric
from tfx_bridge.evaluation.binding.compiled_metrics import CompiledBinding, CompiledMetrics
from tfx_bridge.evaluation.binding.library_metrics import LibraryBinding
from tfx_bridge.evaluation.binding.own_metrics import OwnBinding
from tfx_bridge.metrics import Direction, ExampleCount, Need, ratio


@dataclasses.dataclass(frozen=True)
class OutputAverage(Binding):
    """The mean of a metric over outputs, by its spec's `output_weights`. It has one key."""

    averaged: Binding

    def direction_of(self, key: Any) -> Direction:
        return self.averaged.direction_of(key)

    def result(self, results: Results) -> Results:
        """It has no value in a slice where one of the outputs has none."""
        (key,), weights = self.keys, self.spec.output_weights
        values = [results.get(key._replace(output_name=name)) for name in weights]
        if any(value is None for value in values):
            return {}
        terms = (float(value) * weights[name] for name, value in zip(weights, values, strict=True))  # type: ignore[arg-type]
        return {key: ratio(sum(terms), sum(weights.values()))}


def single_metrics(config: Any) -> list[Any]:
    """Returns a `MetricsSpec` for each metric of a config."""
    return [one_metric(spec, metric) for spec in config.metrics_specs for metric in spec.metrics]


def outputs_of(spec: Any, known: Sequence[str]) -> Sequence[str]:
    """Returns the outputs that one metric is for. A spec that names none is for each."""
    is_count = catalog.metric_class(spec.metrics[0]) is ExampleCount
    is_for_one = len(known) == 1 or "" in known or is_count
    return spec.output_names or ([""] if is_for_one else known)


def bind_metrics(config: Any, heads: Mapping[str, SampledHead]) -> list[Binding]:
    """`heads` are by output name, which is "" for one that has none."""
    specs = [*single_metrics(config), *_skipped_labels(config, heads)]
    by_name = collections.defaultdict(list)
    for spec in specs:
        by_name[library_metrics.name_of(spec.metrics[0]) or spec.metrics[0].class_name].append(spec)
    bindings: list[Binding] = []
    for spec in specs:
        first = len(bindings)
        for output in outputs_of(spec, list(heads)):
            if output and "" not in heads and output not in heads:
                raise unknown_name(
                    "An output in metrics_specs", output, "labels' output names", heads
                )
            head = heads.get(output) or next(iter(heads.values()))
            # Whether it is weighted by default depends on the output.
            named = one_metric(spec, spec.metrics[0])
            named.output_names[:] = spec.output_names or filter(None, [output])
            if found := own_metrics.class_for(spec, head.label):
                bindings += own_metrics.bind(found, named, output, head, config)
            else:
                name = library_metrics.name_of(spec.metrics[0]) or spec.metrics[0].class_name
                others = [each for each in by_name[name] if each is not spec]
                bindings += library_metrics.bind(named, output, head, config, others)
        bindings += _output_averages(spec, bindings[first:])
    _check_names_are_distinct(bindings)
    return bindings


def streams_of(bindings: Sequence[Binding], config: Any) -> dict[str, Stream]:
    """Returns the stream of each query_key, which is "" for the metrics that have none."""
    query_keys = sorted({each.spec.query_key for each in bindings} or {""})
    return {
        key: _stream([each for each in bindings if each.spec.query_key == key], config)
        for key in query_keys
    }


def _stream(bindings: Sequence[Binding], config: Any) -> Stream:
    accumulators: list[Accumulator] = []
    groups: dict[tuple[View, bytes, str], list] = collections.defaultdict(list)
    for each in bindings:
        if isinstance(each, OwnBinding):
            accumulators.append(accumulator_for(each.metric, *each.needs.values(), *each.keys))
        elif isinstance(each, CompiledBinding):
            accumulators.append(CompiledMetrics(each))
        elif isinstance(each, LibraryBinding):
            for spec in _by_average(each.for_tfma):
                group, name = _group_of(each, spec), each.spec.metrics[0].class_name
                groups[group] += [(name, c) for c in _computations(each, spec, config)]
    libraries = [LibraryMetrics(view, computations) for (view, *_), computations in groups.items()]
    return Stream(
        Together(dict(enumerate([*accumulators, *libraries]))),
        [each for each in bindings if isinstance(each, OutputAverage)],
        [computation for each in libraries for computation in each.across_slices],
        [computation for each in libraries for computation in each.after_intervals],
    )


def _group_of(binding: LibraryBinding, spec: Any) -> tuple[View, bytes, str]:
    """Metrics of one group share work by TFMA's keys, so it has all that those leave out.

    That is the average and, for a matrix of classes, its thresholds.
    """
    metric = binding.spec.metrics[0]
    is_matrix = any("MultiClass" in name for name in library_classes.ancestry(metric))
    average = spec.aggregate.SerializeToString(deterministic=True)
    return binding.view, average, str(metric) if is_matrix else ""


def _computations(binding: LibraryBinding, spec: Any, config: Any) -> list[Any]:
    computations, metric = analysis.metric_computations([spec], config), binding.spec.metrics[0]
    if not library_classes.runs_users_code(metric):
        classes, is_exact = library_classes.ancestry(metric), binding.view.column is Need.ODDS
        computations = confusion.mended(computations, classes, is_exact=is_exact)
    return [confusion.renamed(each, binding.renamed) for each in computations]


def _by_average(spec: Any) -> list[Any]:
    """TFMA keys its confusion matrices without their average, so two averages would share them."""
    if not (spec.HasField("binarize") and spec.HasField("aggregate")):
        return [spec]
    plain, averaged = copy.deepcopy(spec), copy.deepcopy(spec)
    plain.ClearField("aggregate")
    averaged.ClearField("binarize")
    return [plain, averaged]


def _skipped_labels(config: Any, heads: Mapping[str, SampledHead]) -> Iterator[Any]:
    for output, head in heads.items():
        if head.label.on_unknown == "skip":
            yield config_pb2.MetricsSpec(
                metrics=[{"class_name": "SkippedLabels"}],
                model_names=[spec.name for spec in config.model_specs],
                output_names=[output] if len(heads) > 1 else [],
                example_weights={"unweighted": True},
            )


def _output_averages(spec: Any, bindings: Sequence[Binding]) -> list[OutputAverage]:
    """As in stock, the metric's own thresholds are for each output, and not for their average."""
    outputs = {key.output_name for each in bindings for key in each.keys}
    for name in sorted(spec.output_weights.keys() - outputs):
        raise unknown_name("An output in output_weights", name, "metric's outputs", outputs)
    plain, first = (
        one_metric(spec, config_pb2.MetricConfig()),
        min(spec.output_weights, default=None),
    )
    return [
        OutputAverage(
            plain, each.name, [key._replace(output_name="")], {}, each.meaning, False, each
        )
        for each in bindings
        for key in each.number_keys
        if key.output_name == first
    ]


def _check_names_are_distinct(bindings: Sequence[Binding]) -> None:
    """Of two metrics with one key, one would be lost."""
    meanings: dict[Any, Any] = {}
    for each in bindings:
        for key in each.keys:
            is_average = key.aggregation_type and isinstance(each, LibraryBinding)
            meaning = each.meaning, each.spec.aggregate.class_weights if is_average else {}
            if meanings.setdefault(key, meaning) != meaning:
                raise BridgeError(
                    f"Two different metrics are both named {key.name!r}. Give each its own name, "
                    """as in config='{"name": "top_3", "k": 3}'."""
                )
