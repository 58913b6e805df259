"""Decides whether a `MetricConfig` means one of our metrics, and holds that to the labels."""

import json
from collections.abc import Sequence
from typing import Any

from tfx_bridge import metrics
from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.errors import BridgeError, positive_integer
from tfx_bridge.evaluation.plan.metrics import catalog, stock_classes
from tfx_bridge.evaluation.score.predictions import GIVES
from tfx_bridge.labels import LabelTransform
from tfx_bridge.metrics import Level, Metric, Need, ranking

# Stock's names for what a model's ids can give, though stock needs scores for most.
_FOR_IDS: dict[tuple[str, str], type[Metric]] = {
    ("ids", "Accuracy"): metrics.CategoricalAccuracy,
    ("ranked_ids", "Recall"): ranking.PooledRecall,
    ("ranked_ids", "Precision"): ranking.PooledPrecision,
}
_AT_K = (metrics.NDCG, metrics.RecallAtK, ranking.PooledRecall, ranking.PooledPrecision)
_FITTING = {
    "scores": 'For generated text, set prediction="ids" on the label.',
    "ids": "With ids, use CategoricalAccuracy, SequenceAccuracy, MacroF1, PerClassReport, "
    "ClassRecall and its kin, EntityF1, ExactMatch, Bleu or Rouge.",
    "ranked_ids": "With ranked ids, use TopKCategoricalAccuracy, MeanReciprocalRank, RecallAtK, "
    "NDCG, or Recall and Precision with top_k.",
}


def choose(spec: Any, labels: Sequence[LabelTransform]) -> type[Metric] | None:
    """Returns the class for the one metric of `spec`, and restates stock's arguments as its own."""
    config = spec.metrics[0]
    found, kinds = catalog.metric_class(config), {label.prediction for label in labels}
    if catalog.is_users(config):
        return found
    arguments = metric_arguments(config)
    if not found and len(kinds) == 1:
        found = _FOR_IDS.get((labels[0].prediction, config.class_name))
        arguments = {"name": config.class_name.lower()} | arguments
    if not found or _is_left_to_stock(found, spec, labels):
        return None
    if arguments.pop("from_sorted_ids", False) and kinds != {"ranked_ids"}:
        raise BridgeError(
            f'{config.class_name} has from_sorted_ids. Set prediction="ranked_ids" on the label.'
        )
    if found is metrics.NDCG:
        _check_gain(arguments.pop("gain_key", None), labels)
    if found in _AT_K:
        arguments = _with_places_as_keys(spec, arguments, is_optional=found is metrics.NDCG)
    config.config = json.dumps(arguments)
    return found


def needs_of(metric: Metric, spec: Any, label: LabelTransform) -> Need:
    """Returns the columns that `metric` reads of this label, or refuses it."""
    class_name, is_by_query = spec.metrics[0].class_name, metric.level is Level.QUERY
    if is_by_query and not spec.query_key:
        raise BridgeError(f"{class_name} is computed by query. Give its MetricsSpec a query_key.")
    is_by_class = stock_classes.is_by_class(spec) and type(metric) not in _AT_K
    is_misplaced = is_by_class or (spec.query_key and not is_by_query)
    if is_misplaced and type(metric) not in catalog.STOCK_COUNTS:
        others = "binarize or aggregate" if is_by_query else "binarize, aggregate or query_key"
        raise BridgeError(f"{class_name} takes no {others}. Move it to a MetricsSpec of its own.")
    needs = metric.needs_for(encoding := _encoding(label))
    if needs & ~GIVES[label.prediction]:
        raise unfit(class_name, needs, label)
    if encoding == "multi_hot" and needs & Need.ONE_CLASS:
        raise BridgeError(
            f"{class_name} needs one class a position, but label {label.key!r} is multi_hot. "
            "Use MacroF1, PerClassReport, Precision, Recall or AUC."
        )
    if encoding == "one_hot" and Need.SCORES in needs and Need.EXCLUSIVE not in needs:
        needs |= Need.UNIT_RANGE
    return needs


def unfit(class_name: str, needs: Need, label: LabelTransform) -> BridgeError:
    lacking = needs & ~GIVES[label.prediction]
    what = "scores" if lacking & ~GIVES["ids"] else "one id or string a position"
    return BridgeError(
        f"{class_name} needs {what}, but label {label.key!r} has prediction="
        f"{label.prediction!r}. {_FITTING[label.prediction]}"
    )


def _encoding(label: LabelTransform) -> str:
    """To a metric, a row of ranked ids is one position, however many true items it has."""
    return label.encoding if label.prediction == "scores" else "one_hot"


def _is_left_to_stock(found: type[Metric], spec: Any, labels: Sequence[LabelTransform]) -> bool:
    if found in (*catalog.STOCK_COUNTS, metrics.NDCG):
        return bool(spec.query_key)
    if found is metrics.ExactMatch:
        return all(label.prediction == "scores" for label in labels)
    is_plain = not (stock_classes.is_by_class(spec) or spec.query_key)
    fits = is_plain and all(_encoding(label) == "one_hot" for label in labels)
    return found in catalog.STOCK_CATEGORICAL and not fits


def _check_gain(gain_key: str | None, labels: Sequence[LabelTransform]) -> None:
    for label in (label for label in labels if gain_key and gain_key != label.key):
        raise BridgeError(
            f"NDCG has gain_key {gain_key!r}, but with no query_key the gains are label "
            f"{label.key!r}. Leave gain_key out, or make that feature the label."
        )


def _with_places_as_keys(spec: Any, given: dict[str, Any], *, is_optional: bool) -> dict[str, Any]:
    """Moves each k to `binarize`, from which TFMA makes the keys of values and of thresholds."""
    arguments = {name: value for name, value in given.items() if value is not None}
    listed, one = arguments.pop("top_k_list", []), arguments.pop("top_k", None)
    places = [*(listed if isinstance(listed, list) else [listed]), *([] if one is None else [one])]
    places = [positive_integer("top_k", k) for k in (*places, *spec.binarize.top_k_list.values)]
    is_by_class = spec.binarize.class_ids.values or spec.binarize.k_list.values
    if is_by_class or spec.HasField("aggregate") or not (places or is_optional):
        raise BridgeError(
            f"{spec.metrics[0].class_name} of a ranking takes top_k or top_k_list, as in "
            """config='"top_k": 10', and no class_ids, k_list or aggregate."""
        )
    if not places:
        return arguments
    spec.binarize.top_k_list.values[:] = dict.fromkeys(places)
    # Each key's own k replaces this one.
    return arguments | {"top_k": 1}
