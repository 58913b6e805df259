"""Which `tfx_bridge.metrics.Metric` a `MetricConfig` means, if any."""

import dataclasses
import importlib
import inspect
import json
from typing import Any

from tfx_bridge import metrics
from tfx_bridge.compat.analysis import config_pb2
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


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to build a metric. It is equal for configs that mean the same one."""

    module: str
    class_name: str
    arguments: dict[str, Any]

    @staticmethod
    def of(found: type[metrics.Metric]) -> "Recipe":
        return Recipe(found.__module__, found.__name__, {})

    def with_arguments(self, **more: Any) -> "Recipe":
        return dataclasses.replace(self, arguments=self.arguments | more)

    def build(self) -> metrics.Metric:
        found = getattr(importlib.import_module(self.module), self.class_name)
        try:
            metric: metrics.Metric = found(**self.arguments)
            check_declarations(metric)
        except (TypeError, ValueError) as error:
            raise BridgeError(f"{self.class_name}: {error}") from error
        return metric


def describe(config: Any, found: type[metrics.Metric], given: dict[str, Any]) -> tuple[str, Recipe]:
    """Returns a metric's name and recipe, given the arguments of its config."""
    taken = inspect.signature(found).parameters
    # A config that TFMA wrote has every argument of the stock class, set or not.
    given = {key: value for key, value in given.items() if key in taken or value is not None}
    for key in given.keys() - {*taken, *_COMMON_ARGUMENTS}:
        if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
            raise unknown_name(
                f"An argument of {config.class_name}", key, "arguments", [*taken, "name"]
            )
    if "axis" not in taken and given.get("axis", -1) != -1:
        raise BridgeError(
            f"{config.class_name}: classes must be on the last axis, so leave out axis."
        )
    kept = {k: v for k, v in given.items() if k in taken or k not in _COMMON_ARGUMENTS}
    changed = {k: v for k, v in kept.items() if k not in taken or repr(v) != repr(taken[k].default)}
    recipe, name = Recipe(config.module, config.class_name, changed), None
    if not is_users(config):
        recipe = Recipe.of(found).with_arguments(**changed)
        name = _ALIASES.get(config.class_name, (None, None))[1]
    return given.get("name") or name or recipe.build().name, recipe


def config_of(metric_class: type, /, **arguments: Any) -> Any:
    """Returns the `MetricConfig` from which TFMA builds one of our adapters."""
    module, text = metric_class.__module__, json.dumps(arguments, sort_keys=True)
    return config_pb2.MetricConfig(module=module, class_name=metric_class.__name__, config=text)
