"""Rewrites the user's `EvalConfig` into the one that TFMA runs, and says what it will need."""

import copy
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from google.protobuf import json_format

from tfx_bridge.compat import analysis
from tfx_bridge.compat.analysis import config_pb2, metric_arguments
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.plan.metrics import (
    catalog,
    keras_metrics,
    own_choice,
    own_stand_in,
    stock_classes,
    stock_stand_in,
    thresholds,
)
from tfx_bridge.labels import LabelTransform
from tfx_bridge.metrics import ExampleCount, MeanReciprocalRank, Metric, Need


@dataclasses.dataclass
class LabelNeeds:
    """What the metrics of one label read.

    One of them may have `from_logits=True`, or take for a list what could be a binary label.
    """

    columns: Need = Need.NOTHING
    says_logits: bool = False
    takes_lists: bool = False


@dataclasses.dataclass(frozen=True)
class MetricPlan:
    """The config that TFMA runs, each label's needs, its `Metric`s and its other leaves.

    `parts` has the part of a `Metric` that each key is, where a threshold names one.
    """

    config: Any
    needs: list[LabelNeeds]
    own: dict[Any, Metric]
    parts: dict[Any, str]
    stock_leaves: list[Any]

    @property
    def only_output_name(self) -> str:
        """The output that the metrics name, for a single label that names none."""
        names = {name for spec in self.config.metrics_specs for name in spec.output_names}
        if len(names) > 1:
            raise BridgeError(
                f"The metrics are for the outputs {sorted(names)}, but there is one label "
                "transform. Give a list of them, each with its output_name."
            )
        return next(iter(names), "")

    @property
    def query_features(self) -> set[str]:
        """The features that queries are made and ranked by."""
        keys = {spec.query_key for spec in self.config.metrics_specs} - {""}
        return keys.union(*(each.combiner.features for each in self.stock_leaves))

    @property
    def wants_features(self) -> bool:
        return any(computation.combiner.wants_features for computation in self.stock_leaves)


def plan_metrics(
    eval_config: Any, labels: Sequence[LabelTransform], single_values: Collection[str] = ()
) -> MetricPlan:
    """Checks and rewrites the metrics of a config that has TFMA's defaults applied."""
    config = config_pb2.EvalConfig()
    config.CopyFrom(eval_config)
    specs = [
        _only(spec, metric, _output_names(spec, metric, labels))
        for spec in eval_config.metrics_specs
        for metric in spec.metrics
    ]
    if not specs:
        raise BridgeError("The EvalConfig has no metric. Add one to metrics_specs.")
    specs += _skipped_label_specs(eval_config, labels)
    _check_model_names(config, specs)

    needs = [LabelNeeds() for _ in labels]
    as_given = copy.deepcopy(specs)
    for spec in specs:
        _rewrite(spec, labels, needs, single_values)
    for label, label_needs in zip(labels, needs, strict=True):
        _check_logits(label, label_needs)
    specs += thresholds.named_thresholds_as_specs(eval_config, specs, as_given)
    del config.metrics_specs[:]
    config.metrics_specs.extend(specs)

    by_spec = [(spec, _computations(spec, config)) for spec in specs]
    _check_names_are_distinct(by_spec)
    flat = [computation for _, each in by_spec for computation in each]
    thresholds.check_thresholds(config, flat)
    leaves = (each for each in dict.fromkeys(flat) if hasattr(each, "combiner"))
    stock = [each for each in leaves if isinstance(each.combiner, stock_stand_in.OnPositions)]
    own, parts = own_stand_in.own_metrics(flat), own_stand_in.parts_asked_for(flat)
    return MetricPlan(config, needs, own, parts, stock)


def computations(config: Any, query_key: str) -> list[Any]:
    """Returns those of a rewritten config's metrics that have this query_key."""
    specs = (spec for spec in config.metrics_specs if spec.query_key == query_key)
    return [computation for spec in specs for computation in _computations(spec, config)]


def _only(spec: Any, metric: Any, output_names: Sequence[str]) -> Any:
    """Returns `spec` with one metric and without its thresholds by name."""
    single = config_pb2.MetricsSpec()
    single.CopyFrom(spec)
    for field in ("metrics", *thresholds.NAMED_THRESHOLD_FIELDS):
        single.ClearField(field)
    single.metrics.append(metric)
    single.output_names[:] = output_names
    return single


def _output_names(spec: Any, metric: Any, labels: Sequence[LabelTransform]) -> list[str]:
    known = [label.output_name for label in labels if label.output_name]
    for name in spec.output_names:
        if known and name not in known:
            raise unknown_name("An output in metrics_specs", name, "labels' output names", known)
    is_for_all = len(labels) == 1 or catalog.metric_class(metric) is ExampleCount
    return list(spec.output_names) if spec.output_names or is_for_all else known


def _skipped_label_specs(eval_config: Any, labels: Sequence[LabelTransform]) -> Iterator[Any]:
    for label in labels:
        if label.on_unknown == "skip":
            yield config_pb2.MetricsSpec(
                metrics=[config_pb2.MetricConfig(class_name="SkippedLabels")],
                model_names=[spec.name for spec in eval_config.model_specs],
                output_names=[label.output_name] if len(labels) > 1 else [],
                example_weights=config_pb2.ExampleWeightOptions(unweighted=True),
            )


def _check_model_names(config: Any, specs: Sequence[Any]) -> None:
    known = [spec.name for spec in config.model_specs]
    for name in (name for spec in specs for name in spec.model_names if name not in known):
        raise unknown_name("A model in metrics_specs", name, "model_specs", known)


def _rewrite(
    spec: Any,
    labels: Sequence[LabelTransform],
    needs: Sequence[LabelNeeds],
    single_values: Collection[str],
) -> None:
    """Points the one metric of `spec` at its stand-in, and adds what it needs to `needs`."""
    metric = spec.metrics[0]
    arguments = metric_arguments(metric)
    served = [
        (label, label_needs)
        for label, label_needs in zip(labels, needs, strict=True)
        if len(labels) == 1 or label.output_name in spec.output_names
    ]
    for _, label_needs in served:
        label_needs.says_logits |= bool(arguments.get("from_logits"))

    if found := own_choice.choose(spec, [label for label, _ in served]):
        name, recipe = catalog.describe(metric, found)
        built, columns = catalog.build(**recipe), {}
        for label, label_needs in served:
            own = own_choice.needs_of(built, spec, label)
            if found is MeanReciprocalRank and label.encoding == "identity":
                # A binary label is no list, and its class is ranked against the other.
                label_needs.takes_lists = label.key not in single_values
                own = own if label_needs.takes_lists else Need.RANK
            label_needs.columns |= own
            columns[label.output_name if len(labels) > 1 else ""] = own.value
        catalog.stand_in(metric, own_stand_in.OwnStandIn, name=name, metric=recipe, needs=columns)
        return

    instance = _instance(metric)
    takes_ids = stock_classes.ancestry(metric) & stock_classes.TAKE_IDS
    for label, label_needs in served:
        if takes_ids and label.encoding != "one_hot" and label.prediction == "scores":
            raise BridgeError(
                f"{metric.class_name} takes one class id a position, but label {label.key!r} has "
                f'encoding={label.encoding!r}. Use encoding="one_hot", or another metric.'
            )
        own, is_users = (
            stock_classes.needs_of(metric, label.encoding),
            stock_classes.runs_users_code(metric),
        )
        if label.prediction != "scores":
            if not (is_users and label.prediction == "ids") or stock_classes.reads_scores(metric):
                raise own_choice.unfit(metric.class_name, own, label)
            own = Need.PAIR
        label_needs.columns |= own | (Need.OFFSET if is_users else Need.NOTHING)
    inner = _only(spec, metric, spec.output_names)
    inner.ClearField("output_weights")
    text = json_format.MessageToJson(inner, sort_keys=True, indent=None)
    catalog.stand_in(metric, stock_stand_in.StockStandIn, name=instance.name, spec=text)


def _check_logits(label: LabelTransform, needs: LabelNeeds) -> None:
    if needs.says_logits and label.from_logits is False:
        raise BridgeError(
            f"A metric has from_logits=true, but label {label.key!r} has from_logits=False."
        )
    if Need.LOGITS in needs.columns and not (label.from_logits or needs.says_logits):
        raise BridgeError(
            f"A metric needs logits. If the model gives them, set from_logits=True on label "
            f"{label.key!r}."
        )


def _instance(metric: Any) -> Any:
    try:
        adapted = keras_metrics.adapted(metric)
        if adapted is not metric:
            keras_metrics.build(**metric_arguments(adapted)["metric"])
        return analysis.metric_instance(adapted)
    except (ValueError, TypeError, ImportError, AttributeError, NotImplementedError) as error:
        raise BridgeError(
            f"Metric {metric.class_name!r} cannot be built: {error} A class_name is one of "
            f"TFMA's, one of Keras's, or one of {', '.join(catalog.BUILT_IN)}. Your own needs "
            "module=, and must subclass the Metric of tfx_bridge.metrics, TFMA or Keras."
        ) from error


def _computations(spec: Any, config: Any) -> list[Any]:
    try:
        return stock_stand_in.computations_of(spec, config)
    except (ValueError, NotImplementedError) as error:
        name = metric_arguments(spec.metrics[0]).get("name", spec.metrics[0].class_name)
        raise BridgeError(f"Metric {name!r} cannot be computed: {error}") from error


def _check_names_are_distinct(computations: Sequence[tuple[Any, list[Any]]]) -> None:
    """TFMA would keep the first of two metrics with one key, and drop the other in silence."""
    owners: dict[Any, Any] = {}
    for spec, each in computations:
        meaning = _meaning(spec.metrics[0])
        for key in (key for computation in each for key in computation.keys):
            if not key.name.startswith("_") and owners.setdefault(key, meaning) != meaning:
                raise BridgeError(
                    f"Two different metrics are both named {key.name!r}. Give each its own name, "
                    """as in config='{"name": "top_3", "k": 3}'."""
                )


def _meaning(metric: Any) -> Any:
    arguments = metric_arguments(metric)
    if metric.class_name == own_stand_in.OwnStandIn.__name__:
        return arguments["metric"]
    if metric.class_name == stock_stand_in.StockStandIn.__name__:
        metric = stock_stand_in.parse_spec(arguments["spec"]).metrics[0]
    return metric.class_name, analysis.metric_instance(keras_metrics.adapted(metric)).get_config()
