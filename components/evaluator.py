"""Evaluator: the stock one in batches, and for labels that exist only after Transform."""

import json
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfx import v1 as tfx

from tfx_bridge import report
from tfx_bridge.artifacts.bundle import TransformBundle
from tfx_bridge.compat import components as compat
from tfx_bridge.components.reach import ChecksStores
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.component_job import checked_engine
from tfx_bridge.evaluation.job import (
    checked_input_features,
    checked_thresholds_on,
    checked_worst_examples,
)
from tfx_bridge.evaluation.plan.eval_config import check_label_keys
from tfx_bridge.evaluation.plan.metrics import catalog
from tfx_bridge.executors import evaluator
from tfx_bridge.labels import LabelTransform, as_label_transforms, labels_to_json

_ARTIFACTS = tfx.types.standard_artifacts
_DECLARED = {
    "examples": compat.ChannelParameter(type=_ARTIFACTS.Examples, optional=True),
    "bundle": compat.ChannelParameter(type=TransformBundle, optional=True),
    "transform_graph": compat.ChannelParameter(type=_ARTIFACTS.TransformGraph, optional=True),
    "label_transform": compat.ExecutionParameter(type=str, optional=True),
    "input_features": compat.ExecutionParameter(type=str, optional=True),
    "engine": compat.ExecutionParameter(type=str, optional=True),
    "max_batch_bytes": compat.ExecutionParameter(type=int, optional=True),
    "max_fallback_seconds": compat.ExecutionParameter(type=int, optional=True),
    "cut_last_layer": compat.ExecutionParameter(type=int, optional=True),
    "thresholds_on": compat.ExecutionParameter(type=str, optional=True),
    "worst_examples": compat.ExecutionParameter(type=int, optional=True),
}


class Evaluator(ChecksStores, tfx.components.Evaluator):
    """Takes the stock Evaluator's arguments, and these. Without them it gives stock's results.

    Args:
        bundle: A Bridge's bundle, which gives the labels and the transform graph. Without
            `examples`, its transformed examples are read.
        label_transform: The label, or one for each model output. It overrides the bundle's.
        transform_graph: Makes the label from raw examples, where there is no bundle.
        max_batch_bytes: The most memory that one batch of scores, or of a hidden layer, may take.
        max_fallback_seconds: How long a metric that is slow on dense labels may be expected to
            take before it is refused.
        engine: "auto" computes in batches wherever that gives stock's results, and else runs the
            stock executor. "stock" always runs that, and "bridge" fails rather than run it.
        input_features: For each input of the signature that is not named after its feature, that.
        cut_last_layer: Whether a large last layer may be applied apart from the model, in tiles.
        thresholds_on: With "interval", a threshold holds only if its whole 95% interval does.
        worst_examples: How many of the worst rows to copy into the report.
    """

    EXECUTOR_SPEC = compat.BeamExecutorSpec(evaluator.Executor)

    def __init__(
        self,
        *args: Any,
        bundle: tfx.types.BaseChannel | None = None,
        label_transform: LabelTransform | Sequence[LabelTransform] | None = None,
        transform_graph: tfx.types.BaseChannel | None = None,
        max_batch_bytes: int | None = None,
        max_fallback_seconds: int | None = None,
        engine: str = "auto",
        input_features: Mapping[str, str] | None = None,
        cut_last_layer: bool = True,
        thresholds_on: str = "value",
        worst_examples: int = 0,
        **kwargs: Any,
    ) -> None:
        stock = compat.stock_arguments(tfx.components.Evaluator, args, kwargs)
        labels = as_label_transforms(label_transform)
        inputs = checked_input_features(input_features)
        examples, eval_config = stock.get("examples"), stock.get("eval_config")
        limits = {"max_batch_bytes": max_batch_bytes, "max_fallback_seconds": max_fallback_seconds}
        options = {
            "thresholds_on": _unless_default(thresholds_on, "value", checked_thresholds_on),
            "worst_examples": _unless_default(worst_examples, 0, checked_worst_examples),
        }
        if examples is None and bundle is None:
            raise BridgeError("The Evaluator needs examples=, or a bundle= to take them from.")
        if bundle is not None and transform_graph is not None:
            raise BridgeError(
                "The bundle has the transform graph already. Leave transform_graph out."
            )
        if not isinstance(engine, tfx.dsl.experimental.RuntimeParameter):
            checked_engine(engine, has_label=bundle is not None or bool(labels), properties=options)
        if bundle is None and not labels:
            unused = {
                "transform_graph": transform_graph,
                "max_fallback_seconds": max_fallback_seconds,
                "input_features": inputs or None,
            }
            _check_needs_no_label(eval_config, unused)
        elif eval_config is None:
            raise BridgeError("With bundle= or label_transform=, the Evaluator needs eval_config=.")
        elif labels and hasattr(eval_config, "model_specs"):
            check_label_keys(eval_config, labels)

        # The stock constructor insists on examples; the spec below replaces the stand-in.
        stand_in = tfx.dsl.Channel(type=_ARTIFACTS.Examples)
        super().__init__(**{**stock, "examples": stand_in if examples is None else examples})
        values = {
            "examples": examples,
            "bundle": bundle,
            "transform_graph": transform_graph,
            "label_transform": labels_to_json(labels) if labels else None,
            "input_features": json.dumps(inputs, sort_keys=True) if inputs else None,
            "engine": None if engine == "auto" else engine,
            "cut_last_layer": _unless_default(cut_last_layer, 1, _checked_cut),
            **options,
            **{name: _positive(name, value) for name, value in limits.items()},
        }
        self.spec: compat.ComponentSpec = compat.extend_spec(self.spec, _DECLARED, values)
        # Making an InteractiveContext puts TFMA's widget back, so import time is too early.
        report.register_visualizations()


def _check_needs_no_label(eval_config: Any, arguments: dict[str, Any]) -> None:
    needing = [f"{name}=" for name, value in arguments.items() if value is not None]
    for spec in getattr(eval_config, "metrics_specs", ()):
        # A module_file can be imported only when the Evaluator runs.
        known = (m for m in spec.metrics if not catalog.is_users(m) or m.module in sys.modules)
        needing += [m.class_name for m in known if catalog.needs_label(m, spec.query_key)]
    if needing:
        raise BridgeError(
            f"{needing[0]} needs to know the label: pass bundle= or label_transform=."
        )


def _unless_default(value: Any, default: Any, checked: Callable[[Any], Any]) -> Any:
    """A default is left out of the execution's properties, so that earlier runs stay cached."""
    if isinstance(value, tfx.dsl.experimental.RuntimeParameter):
        return value
    return None if (value := checked(value)) == default else value


def _checked_cut(value: Any) -> int:
    if value not in (True, False):
        raise BridgeError(f"cut_last_layer must be True or False, not {value!r}.")
    return int(value)


def _positive(name: str, value: Any) -> Any:
    if isinstance(value, numbers.Real):
        if isinstance(value, bool) or not float(value) >= 1:
            raise BridgeError(f"{name} must be a positive number, not {value!r}.")
        return int(float(value))
    return value
