"""Binds a `tfx_bridge.metrics.Metric`, ours or a user's, where a `MetricConfig` means one."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge import metrics
from tfx_bridge.compat import analysis
from tfx_bridge.errors import BridgeError, positive_integer
from tfx_bridge.evaluation.binding import catalog, library_classes
from tfx_bridge.evaluation.binding.binding import Binding, SampledHead
from tfx_bridge.evaluation.scoring.predictions import GIVES
from tfx_bridge.labels import LabelTransform
from tfx_bridge.metrics import Direction, Level, Metric, Need, ranking

# Stock's names for what a model's ids can give, though stock needs scores for most.
_FOR_IDS: dict[tuple[str, str], type[Metric]] = {
    ("ids", "Accuracy"): metrics.CategoricalAccuracy,
    ("ranked_ids", "Recall"): ranking.PooledRecall,
    ("ranked_ids", "Precision"): ranking.PooledPrecision,
}
_AT_K = (metrics.NDCG, metrics.RecallAtK, ranking.PooledRecall, ranking.PooledPrecision)
_OF_RANKS = (*_AT_K, metrics.TopKCategoricalAccuracy, metrics.MeanReciprocalRank)
_FITTING = {
    "scores": 'For generated text, set prediction="ids" on the label.',
    "ids": "With ids, use CategoricalAccuracy, SequenceAccuracy, MacroF1, PerClassReport, "
    "ClassRecall and its kin, EntityF1, ExactMatch, Bleu or Rouge.",
    "ranked_ids": "With ranked ids, use TopKCategoricalAccuracy, MeanReciprocalRank, RecallAtK, "
    "NDCG, or Recall and Precision with top_k.",
}


@dataclasses.dataclass(frozen=True)
class OwnBinding(Binding):
    """It has one key, and `meaning` is the `Recipe` of its metric."""

    @property
    def metric(self) -> Metric:
        return self.meaning.build()

    def direction_of(self, key: Any) -> Direction:
        return self.metric.direction

    @property
    def number_keys(self) -> Sequence[Any]:
        return self.keys if self.metric.is_number else ()


def class_for(spec: Any, label: LabelTransform) -> type[Metric] | None:
    """Returns the class for the one metric of `spec`, or None if that is TFMA's or Keras's."""
    config = spec.metrics[0]
    found = catalog.metric_class(config)
    if catalog.is_users(config):
        return found
    found = found or _FOR_IDS.get((label.prediction, config.class_name))
    return None if not found or _is_left_to_library(found, spec, label) else found


def bind(
    found: type[Metric], spec: Any, output: str, head: SampledHead, eval_config: Any
) -> list[OwnBinding]:
    config, label = spec.metrics[0], head.label
    arguments, places = analysis.metric_arguments(config), list[int]()
    if not catalog.is_users(config):
        arguments, places = _restated(found, spec, arguments, label)
    name, recipe = catalog.describe(config, found, arguments)
    if head.is_inferred and found is metrics.WeightedExampleCount:
        # Stock's sums the rows' weights, where ours sums the positions'.
        recipe = catalog.Recipe.of(metrics.ExampleCount)
    metric = recipe.build()
    needs = _needs_of(metric, spec, head)

    groups = analysis.sub_keys_of(spec) if found in catalog.STOCK_COUNTS else {None: [None]}
    groups = {None: [tfma.metrics.SubKey(top_k=k) for k in places]} if places else groups
    keys = [
        tfma.metrics.MetricKey(name, model, output, sub_key, _as_marked(average), is_weighted)
        for average, sub_keys in groups.items()
        for model, sub_key in itertools.product(spec.model_names, sub_keys)
        for is_weighted in analysis.weightings_of(eval_config, spec)
    ]
    return [
        OwnBinding(
            spec,
            name,
            [key],
            {head.head.name: needs},
            recipe.with_arguments(top_k=key.sub_key.top_k) if places else recipe,
            is_exact=metric.is_count or not metric.is_number,
        )
        for key in keys
    ]


def fits_ids(spec: Any) -> bool:
    """Whether the one metric of `spec` can be computed from one id a position."""
    config = spec.metrics[0]
    found = catalog.metric_class(config) or _FOR_IDS.get(("ids", config.class_name))
    if found is None or library_classes.is_by_class(spec) or spec.query_key:
        return False
    _, recipe = catalog.describe(config, found, analysis.metric_arguments(config))
    return not recipe.build().needs_for("one_hot") & ~GIVES["ids"]


def ranks_ids(spec: Any) -> bool:
    """Whether it takes an output of several ids for a ranking."""
    config = spec.metrics[0]
    has_k = spec.binarize.top_k_list.values or analysis.metric_arguments(config).get("top_k")
    is_of_ranks = catalog.metric_class(config) in _OF_RANKS
    return not spec.query_key and bool(
        is_of_ranks or (has_k and ("ranked_ids", config.class_name) in _FOR_IDS)
    )


def unfit(class_name: str, needs: Need, label: LabelTransform) -> BridgeError:
    lacking = needs & ~GIVES[label.prediction]
    what = "scores" if lacking & ~GIVES["ids"] else "one id or string a position"
    return BridgeError(
        f"{class_name} needs {what}, but label {label.key!r} has prediction="
        f"{label.prediction!r}. {_FITTING[label.prediction]}"
    )


def columns_of(metric: Metric, label: LabelTransform) -> Need:
    needs = metric.needs_for(encoding := _encoding(label))
    is_of_classes = encoding == "one_hot" and Need.SCORES in needs and Need.EXCLUSIVE not in needs
    return needs | Need.UNIT_RANGE if is_of_classes else needs


def _needs_of(metric: Metric, spec: Any, head: SampledHead) -> Need:
    """Returns the columns that `metric` reads of this head, or refuses it."""
    class_name, label = spec.metrics[0].class_name, head.label
    is_by_query = metric.level is Level.QUERY
    if is_by_query and not spec.query_key:
        raise BridgeError(f"{class_name} is computed by query. Give its MetricsSpec a query_key.")
    is_by_class = library_classes.is_by_class(spec) and type(metric) not in _AT_K
    is_misplaced = is_by_class or (spec.query_key and not is_by_query)
    if is_misplaced and type(metric) not in catalog.STOCK_COUNTS:
        others = "binarize or aggregate" if is_by_query else "binarize, aggregate or query_key"
        raise BridgeError(f"{class_name} takes no {others}. Move it to a MetricsSpec of its own.")
    needs = columns_of(metric, label)
    if needs & ~GIVES[label.prediction]:
        raise unfit(class_name, needs, label)
    if _encoding(label) == "multi_hot" and needs & Need.ONE_CLASS:
        raise BridgeError(
            f"{class_name} needs one class a position, but label {label.key!r} is multi_hot. "
            "Use MacroF1, PerClassReport, Precision, Recall or AUC."
        )
    if type(metric) is metrics.TopKCategoricalAccuracy and label.encoding == "identity":
        return needs | Need.EXCLUSIVE
    is_binary = label.encoding == "identity" and head.has_one_value
    # A binary label is no list, and its class is ranked against the other.
    return metric.needs if type(metric) is metrics.MeanReciprocalRank and is_binary else needs


def _encoding(label: LabelTransform) -> str:
    """To a metric, a row of ranked ids is one position, however many true items it has."""
    return label.encoding if label.prediction == "scores" else "one_hot"


def _is_left_to_library(found: type[Metric], spec: Any, label: LabelTransform) -> bool:
    if found in (*catalog.STOCK_COUNTS, metrics.NDCG):
        return bool(spec.query_key)
    if found is metrics.ExactMatch:
        return label.prediction == "scores"
    is_summed = analysis.metric_arguments(spec.metrics[0]).get("reduction") == "sum"
    is_plain = not (library_classes.is_by_class(spec) or spec.query_key or is_summed)
    # Keras's top-k takes a tie for a hit, so it gets no labels that are already one-hot either.
    is_top_k = found is metrics.TopKCategoricalAccuracy and label.encoding == "identity"
    is_sparse = spec.metrics[0].class_name.startswith("Sparse")
    fits = _encoding(label) == "one_hot" or (is_top_k and not is_sparse)
    return found in catalog.STOCK_CATEGORICAL and not (is_plain and fits)


def _as_marked(average: Any) -> Any:
    """TFMA's key of a count shows either macro average as the plain one, and no micro average."""
    is_macro = average and not average.micro_average
    return analysis.AggregationType(macro_average=True) if is_macro else None


def _restated(
    found: type[Metric], spec: Any, given: dict[str, Any], label: LabelTransform
) -> tuple[dict[str, Any], list[int]]:
    """Returns stock's arguments as those of our class, and each k that it is computed at."""
    class_name = spec.metrics[0].class_name
    arguments = {name: value for name, value in given.items() if value is not None}
    if (label.prediction, class_name) in _FOR_IDS:
        arguments.setdefault("name", class_name.lower())
    if arguments.pop("from_sorted_ids", False) and label.prediction != "ranked_ids":
        raise BridgeError(
            f'{class_name} has from_sorted_ids. Set prediction="ranked_ids" on the label.'
        )
    if found is metrics.NDCG and (gain := arguments.pop("gain_key", "") or label.key) != label.key:
        raise BridgeError(
            f"NDCG has gain_key {gain!r}, but with no query_key the gains are label "
            f"{label.key!r}. Leave gain_key out, or make that feature the label."
        )
    if found not in _AT_K:
        return arguments, []

    listed, one = arguments.pop("top_k_list", []), arguments.pop("top_k", None)
    places = [*(listed if isinstance(listed, list) else [listed]), *([] if one is None else [one])]
    places = [positive_integer("top_k", k) for k in (*places, *spec.binarize.top_k_list.values)]
    is_by_class = spec.binarize.class_ids.values or spec.binarize.k_list.values
    if is_by_class or spec.HasField("aggregate") or not (places or found is metrics.NDCG):
        raise BridgeError(
            f"{class_name} of a ranking takes top_k or top_k_list, as in "
            """config='"top_k": 10', and no class_ids, k_list or aggregate."""
        )
    return arguments | ({"top_k": places[0]} if places else {}), list(dict.fromkeys(places))
