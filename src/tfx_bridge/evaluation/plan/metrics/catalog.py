"""Which `tfx_bridge.metrics.Metric` a `MetricConfig` means, if any."""

import importlib
import inspect
import json
from typing import Any

from tfx_bridge import metrics
from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.metrics.metric import check_declarations

# Stock names for metrics that we have under another, and the names that stock reports them by.
_ALIASES = {
    "SparseCategoricalAccuracy": ("CategoricalAccuracy", "sparse_categorical_accuracy"),
    "SparseTopKCategoricalAccuracy": (
        "TopKCategoricalAccuracy",
        "sparse_top_k_categorical_accuracy",
    ),
    "SparseCategoricalCrossentropy": ("CategoricalCrossentropy", "sparse_categorical_crossentropy"),
    "CategoricalCrossEntropy": ("CategoricalCrossentropy", "categorical_crossentropy"),
}
_SPELLINGS = {"BLEU": "Bleu", "ROUGE": "Rouge"}
# Stock has these too, and takes over where ours do not apply.
STOCK_COUNTS = (metrics.ExampleCount, metrics.WeightedExampleCount)
STOCK_CATEGORICAL = (
    metrics.CategoricalAccuracy,
    metrics.CategoricalCrossentropy,
    metrics.TopKCategoricalAccuracy,
)
_STOCK_TEXT = (metrics.ExactMatch, metrics.Bleu, metrics.Rouge)
_STOCK_PACKAGES = ("", "keras", "tf_keras", "tensorflow", "tensorflow_model_analysis", "tfx_bridge")
# Keras writes these into every config. `from_logits` is settled for the whole head.
_COMMON_ARGUMENTS = ("name", "dtype", "axis", "from_logits", "reduction", "fn")


def _is_metric(found: Any) -> bool:
    return isinstance(found, type) and issubclass(found, metrics.Metric)


BUILT_IN = {n: c for n, c in vars(metrics).items() if _is_metric(c) and not inspect.isabstract(c)}


def is_users(config: Any) -> bool:
    """A class from a module of the user's stays theirs, even if one of ours has its name."""
    return config.module.split(".")[0] not in _STOCK_PACKAGES


def metric_class(config: Any) -> type[metrics.Metric] | None:
    """Returns None for a metric of TFMA's or Keras's, and for one that cannot be found."""
    if not is_users(config):
        name = _SPELLINGS.get(config.class_name, config.class_name)
        return BUILT_IN.get(_ALIASES.get(name, [name])[0])
    try:
        found: Any = getattr(importlib.import_module(config.module), config.class_name, None)
    except ImportError:
        return None
    return found if _is_metric(found) else None


def needs_label(config: Any, query_key: str) -> bool:
    """Whether the stock Evaluator has no such metric."""
    in_stock = (None, *STOCK_COUNTS, *STOCK_CATEGORICAL, *_STOCK_TEXT)
    return metric_class(config) not in (*in_stock, *([metrics.NDCG] if query_key else ()))


def describe(config: Any, found: type[metrics.Metric]) -> tuple[str, dict[str, Any]]:
    """Returns the metric's name and the arguments of `build`, equal for configs that mean one."""
    given, own = metric_arguments(config), inspect.signature(found).parameters
    # A config that TFMA wrote has every argument of the stock class, set or not.
    given = {key: value for key, value in given.items() if key in own or value is not None}
    for key in given.keys() - {*own, *_COMMON_ARGUMENTS}:
        if not any(each.kind is each.VAR_KEYWORD for each in own.values()):
            raise unknown_name(
                f"An argument of {config.class_name}", key, "arguments", [*own, "name"]
            )
    if "axis" not in own and given.get("axis", -1) != -1:
        raise BridgeError(
            f"{config.class_name}: classes must be on the last axis, so leave out axis."
        )
    kept = {k: v for k, v in given.items() if k in own or k not in _COMMON_ARGUMENTS}
    arguments = {k: v for k, v in kept.items() if k not in own or repr(v) != repr(own[k].default)}
    module, class_name, name = config.module, config.class_name, None
    if not is_users(config):
        name = _ALIASES.get(class_name, (class_name, None))[1]
        module, class_name = found.__module__, found.__name__
    described = {"module": module, "class_name": class_name, "arguments": arguments}
    return given.get("name") or name or build(**described).name, described


def build(module: str, class_name: str, arguments: dict[str, Any]) -> metrics.Metric:
    try:
        metric: metrics.Metric = getattr(importlib.import_module(module), class_name)(**arguments)
        check_declarations(metric)
    except (TypeError, ValueError) as error:
        raise BridgeError(f"{class_name}: {error}") from error
    return metric


def stand_in(config: Any, stand_in_class: type, /, **arguments: Any) -> None:
    """Points a `MetricConfig` at another class. Its thresholds stay."""
    config.class_name, config.module = stand_in_class.__name__, stand_in_class.__module__
    config.config = json.dumps(arguments, sort_keys=True)
