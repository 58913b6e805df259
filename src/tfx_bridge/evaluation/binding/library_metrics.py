"""Binds a metric of TFMA's or Keras's, or a user's subclass of one, to the view that it takes."""

import dataclasses
import inspect
import json
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_model_analysis as tfma

from tfx_bridge.compat import analysis
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.aggregate.confusion import CURVES
from tfx_bridge.evaluation.aggregate.views import OneAgainstRest, Rows, View
from tfx_bridge.evaluation.binding import catalog, keras_metrics, library_classes, own_metrics
from tfx_bridge.evaluation.binding.binding import Binding, SampledHead, one_metric
from tfx_bridge.evaluation.scoring.heads import NO_LABEL
from tfx_bridge.metrics import Direction, Level, Need

_LEVELS = {"position": Level.POSITION, "row": Level.ROW}
_COLUMNS = (Need.PAIR, Need.ODDS, Need.LOGITS, Need.ORDER, Need.SCORES)
_DECLARATIONS = ("level", "sparse_y_true")
_WHERE = "on its class, or in its MetricConfig's config"


@dataclasses.dataclass(frozen=True)
class LibraryBinding(Binding):
    """`for_tfma` is a `MetricsSpec` of the view's model, output and weighting alone."""

    view: View
    for_tfma: Any
    renamed: Mapping[Any, Any]  # Its keys that differ from TFMA's, by those.

    def direction_of(self, key: Any) -> Direction:
        return library_classes.direction_of(self.spec.metrics[0])

    @property
    def why_nan(self) -> str:
        if library_classes.ancestry(self.spec.metrics[0]) & CURVES:
            reason = (
                "It is undefined where there is only one class: only positives, or only negatives."
            )
            if keras_metrics.is_keras(self.spec.metrics[0]):
                reason += " Or Keras's thresholds lump the scores together: leave module out."
            return reason
        return super().why_nan

    @property
    def number_keys(self) -> Sequence[Any]:
        others = (tfma.metrics.PlotKey, analysis.AttributionsKey)
        return [key for key in self.keys if not isinstance(key, others)]


def name_of(config: Any) -> str | None:
    """Returns the name that the config gives, or Keras would."""
    is_keras = keras_metrics.is_keras(config)
    return (
        keras_metrics.name_of(config) if is_keras else analysis.metric_arguments(config).get("name")
    )


def bind(
    spec: Any, output: str, head: SampledHead, eval_config: Any, namesakes: Sequence[Any]
) -> list[LibraryBinding]:
    """`namesakes` are the other specs whose metric has the same name."""
    given = spec.metrics[0]
    if given.class_name == "RelativeCoefficientOfDiscrimination" and spec.HasField("binarize"):
        raise BridgeError(f"TFMA's {given.class_name} ignores binarize. Leave one of them out.")
    config = _without_declarations(given)
    instance = _instance(config)
    needs, is_keras = _needs_of(config, spec, head), keras_metrics.is_keras(config)
    view = _view(given, instance, needs, head, is_by_query=bool(spec.query_key))
    view = _adjusted(view, spec, head)
    name = keras_metrics.name_of(config) if is_keras else instance.name
    meaning = config.class_name, instance.get_config()
    # TFMA gives both kinds of macro average one key.
    has_macro = any(each.aggregate.macro_average for each in namesakes)
    weighted = analysis.AggregationType(weighted_macro_average=True)
    marked = weighted if has_macro and spec.aggregate.weighted_macro_average else None
    is_exact = not getattr(instance, "compute_confidence_interval", True)
    if is_keras:
        config = keras_metrics.adapted(config, shares_name=bool(namesakes))

    bindings = []
    for model in spec.model_names:
        for is_weighted in analysis.weightings_of(eval_config, spec):
            alone = one_metric(spec, config)
            alone.ClearField("output_weights")
            alone.model_names[:], alone.output_names[:] = [model], [output] if output else []
            alone.example_weights.weighted = is_weighted
            alone.example_weights.unweighted = not is_weighted
            keys = _keys(alone, eval_config, str(name or given.class_name))
            renamed = {
                key: key._replace(aggregation_type=marked)
                for key in keys
                if marked and key.aggregation_type
            }
            keys = [renamed.get(key, key) for key in keys]
            own_view = dataclasses.replace(
                view, model=model, output=output, is_weighted=is_weighted
            )
            bindings.append(
                LibraryBinding(
                    spec,
                    name,
                    keys,
                    {head.head.name: needs},
                    meaning,
                    is_exact,
                    own_view,
                    alone,
                    renamed,
                )
            )
    return bindings


def stock_view(head: SampledHead) -> View:
    """Returns the view in which a metric gets what stock gives it: whole rows, as they are."""
    return View(
        Need.ORDER,
        label_ids=True,
        label_dtype="int64" if head.has_integer_label else None,
        has_label=head.label.key != NO_LABEL,
        **_whole_rows(head, keeps_padding=True),
    )


def _adjusted(view: View, spec: Any, head: SampledHead) -> View:
    config = spec.metrics[0]
    is_users = library_classes.runs_users_code(config)
    if head.has_rival_classes and library_classes.asks_yes_or_no(config, spec):
        refused = None if library_classes.may_pool(config) else config.class_name
        return dataclasses.replace(
            view, one_against_rest=OneAgainstRest(head.head.positive, refused)
        )
    if library_classes.ancestry(config) & library_classes.SUM_SQUARES and not is_users:
        return dataclasses.replace(
            view, centre=head.centre if head.label.encoding == "identity" else 0
        )
    is_converted = view.column is Need.SCORES and head.output.dtype == tf.float32
    return dataclasses.replace(view, keeps_float32=is_users and is_converted)


def _needs_of(config: Any, spec: Any, head: SampledHead) -> Need:
    label, is_users = head.label, library_classes.runs_users_code(config)
    takes_ids = library_classes.ancestry(config) & library_classes.TAKE_IDS
    if takes_ids and label.encoding != "one_hot" and label.prediction == "scores":
        raise BridgeError(
            f"{config.class_name} takes one class id a position, but label {label.key!r} has "
            f'encoding={label.encoding!r}. Use encoding="one_hot", or another metric.'
        )
    needs = library_classes.needs_of(config, label.encoding)
    if label.prediction != "scores":
        reads_ids = is_users or library_classes.ancestry(config) & {"ExampleCount"}
        if not (reads_ids and label.prediction == "ids") or library_classes.reads_scores(config):
            raise own_metrics.unfit(config.class_name, needs, label)
        needs = Need.PAIR
    elif library_classes.is_exact_curve(config, spec):
        # Only rival classes must be made into probabilities before they can be ranked.
        needs = Need.ODDS | (Need.PROBABILITIES if head.has_rival_classes else Need.NOTHING)
    elif head.is_inferred:
        needs = library_classes.inferred_needs_of(config, label.encoding)
    elif label.from_logits and library_classes.cuts_logits(config) and Need.LOGITS not in needs:
        needs = library_classes.as_it_is(needs)
    return needs | Need.OFFSET if is_users else needs


def _view(config: Any, instance: Any, needs: Need, head: SampledHead, *, is_by_query: bool) -> View:
    name, label, classes = config.class_name, head.label, library_classes.ancestry(config)
    declared = {each: getattr(instance, each, None) for each in _DECLARATIONS}
    declared |= {k: v for k, v in analysis.metric_arguments(config).items() if k in declared}
    level, takes_ids = _level(name, declared["level"]), declared["sparse_y_true"]
    is_known = library_classes.is_known(config)
    if takes_ids is None and is_known:
        takes_ids = bool(classes & library_classes.TAKE_IDS)
    column = next(c for c in _COLUMNS if c in needs)

    if head.is_inferred and level is None and library_classes.runs_users_code(config):
        view = stock_view(head)
        rows = None if is_by_query else view.rows
        return dataclasses.replace(view, column=column, label_ids=takes_ids is not False, rows=rows)
    if takes_ids is None and (label.encoding, label.prediction) == ("one_hot", "scores"):
        if not head.is_inferred:
            raise BridgeError(
                f"{name} does not say which labels it takes. Set sparse_y_true {_WHERE}: true "
                "for class ids, or false for one-hot labels."
            )
        takes_ids = True
    if level is None and not (is_known or is_by_query) and head.is_sequence:
        raise BridgeError(
            f"{name} does not say whether it takes single positions or whole rows of label "
            f'{label.key!r}. Set level {_WHERE}: "position" or "row".'
        )
    is_iou = library_classes.IOU in classes and "BinaryIoU" not in classes
    takes_positions = is_by_query or level is Level.POSITION or (level is None and is_known)
    return View(
        column,
        label_ids=bool(takes_ids),
        predicted_ids=bool(is_iou and instance.sparse_y_pred),
        has_label=label.key != NO_LABEL,
        **({} if takes_positions else _whole_rows(head, keeps_padding=False)),
    )


def _whole_rows(head: SampledHead, *, keeps_padding: bool) -> dict[str, Any]:
    """Returns fields of a `View`. Padding can be cut only out of rows with one axis."""
    if not head.is_sequence:
        return {"needs_one_position": True}
    targets, label = head.targets, head.label
    is_padded = not targets.is_ragged and (keeps_padding or len(targets.shape) > 1)
    by_position = label.mask_key is not None or targets.most_weights > 1
    filler = (0 if by_position else -1) if label.ignore_id is None else label.ignore_id
    return {"rows": Rows(targets.shape if is_padded else (), by_position, filler)}


def _level(class_name: str, declared: Any) -> Level | None:
    if declared is None:
        return None
    name = declared.name if isinstance(declared, Level) else str(declared)
    if name.lower() not in _LEVELS:
        raise unknown_name(f"The level of {class_name}", name, "levels", _LEVELS)
    return _LEVELS[name.lower()]


def _without_declarations(config: Any) -> Any:
    """A declaration stays an argument only if a constructor names it, as IoU metrics do."""
    constructors = [vars(base).get("__init__") for base in library_classes.class_of(config).__mro__]
    taken = {
        n
        for each in constructors
        if inspect.isfunction(each)
        for n in inspect.signature(each).parameters
    }
    arguments = analysis.metric_arguments(config)
    kept = {k: v for k, v in arguments.items() if k in taken or k not in _DECLARATIONS}
    return type(config)(module=config.module, class_name=config.class_name, config=json.dumps(kept))


def _instance(config: Any) -> Any:
    build = keras_metrics.build if keras_metrics.is_keras(config) else analysis.metric_instance
    try:
        return build(config)
    except (ValueError, TypeError, ImportError, AttributeError, NotImplementedError) as error:
        raise BridgeError(
            f"Metric {config.class_name!r} cannot be built: {error} A class_name is one of "
            f"TFMA's, one of Keras's, or one of {', '.join(catalog.BUILT_IN)}. Your own needs "
            "module=, and must subclass the Metric of tfx_bridge.metrics, TFMA or Keras."
        ) from error


def _keys(spec: Any, eval_config: Any, name: str) -> list[Any]:
    try:
        computations = analysis.metric_computations([spec], eval_config)
    except (ValueError, NotImplementedError) as error:
        raise BridgeError(f"Metric {name!r} cannot be computed: {error}") from error
    return [key for each in computations for key in each.keys if not analysis.is_private(key)]
