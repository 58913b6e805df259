"""Evaluator: a drop-in for the stock one, and for labels that exist only after Transform."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfx import v1 as tfx

from tfx_bridge import report
from tfx_bridge.artifacts.bundle import TransformBundle
from tfx_bridge.compat import components as compat
from tfx_bridge.components.reach import ChecksStores
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.options import PROPERTY_TYPES, Options
from tfx_bridge.evaluation.plan.eval_config import check_label_keys
from tfx_bridge.evaluation.stock import check_allowed
from tfx_bridge.executors import evaluator
from tfx_bridge.labels import LabelTransform, as_label_transforms, labels_to_json

_ARTIFACTS = tfx.types.standard_artifacts
_DECLARED = {
    "examples": compat.ChannelParameter(type=_ARTIFACTS.Examples, optional=True),
    "baseline_blessing": compat.ChannelParameter(type=_ARTIFACTS.ModelBlessing, optional=True),
    "bundle": compat.ChannelParameter(type=TransformBundle, optional=True),
    "transform_graph": compat.ChannelParameter(type=_ARTIFACTS.TransformGraph, optional=True),
    "label_transform": compat.ExecutionParameter(type=str, optional=True),
    **{
        name: compat.ExecutionParameter(type=kind, optional=True)
        for name, kind in PROPERTY_TYPES.items()
    },
}


class Evaluator(ChecksStores, tfx.components.Evaluator):
    """Takes the stock Evaluator's arguments, and these. With no label transform, one is inferred.

    Args:
        bundle: A Bridge's bundle, which gives the labels and the transform graph. Without
            `examples`, its transformed examples are read.
        label_transform: The label, or one for each model output. It overrides the bundle's.
        transform_graph: Makes the label from raw examples, where there is no bundle.
        baseline_blessing: The blessing of `baseline_model`, which keeps its results of that day.

    The other arguments are described in `tfx_bridge.evaluation.options.Options`.
    """

    EXECUTOR_SPEC = compat.BeamExecutorSpec(evaluator.Executor)

    def __init__(
        self,
        *args: Any,
        bundle: tfx.types.BaseChannel | None = None,
        label_transform: LabelTransform | Sequence[LabelTransform] | None = None,
        transform_graph: tfx.types.BaseChannel | None = None,
        baseline_blessing: tfx.types.BaseChannel | None = None,
        max_batch_bytes: int | None = None,
        max_fallback_seconds: int | None = None,
        engine: str = "auto",
        input_features: Mapping[str, str | Sequence[str]] | None = None,
        custom_ops: str | Sequence[str] | None = None,
        cut_last_layer: bool = True,
        thresholds_on: str = "value",
        interval_key: str | None = None,
        worst_examples: int = 0,
        max_drift: float | Mapping[str, float] | None = None,
        buckets: Mapping[str, int | Sequence[float]] | None = None,
        find_slices: bool = False,
        **kwargs: Any,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in PROPERTY_TYPES}
        at_run_time = {
            n: v for n, v in given.items() if isinstance(v, tfx.dsl.experimental.RuntimeParameter)
        }
        options = Options(**{name: given[name] for name in given.keys() - at_run_time.keys()})
        stock = compat.stock_arguments(tfx.components.Evaluator, args, kwargs)
        labels = as_label_transforms(label_transform)
        examples, eval_config = stock.get("examples"), stock.get("eval_config")
        described = {
            "bundle": bundle,
            "transform_graph": transform_graph,
            "label_transform": labels_to_json(labels) if labels else None,
        }
        described_by = [name for name, value in described.items() if value is not None]
        if examples is None and bundle is None:
            raise BridgeError("The Evaluator needs examples=, or a bundle= to take them from.")
        if bundle is not None and transform_graph is not None:
            raise BridgeError(
                "The bundle has the transform graph already. Leave transform_graph out."
            )
        if baseline_blessing is not None and stock.get("baseline_model") is None:
            raise BridgeError("baseline_blessing needs baseline_model=, from the same resolver.")
        if options.engine == "stock":
            check_allowed(options, described_by)
        if described_by and eval_config is None:
            raise BridgeError(f"With {described_by[0]}=, the Evaluator needs eval_config=.")
        if labels and hasattr(eval_config, "model_specs"):
            check_label_keys(eval_config, labels)

        # The stock constructor insists on examples; the spec below replaces the stand-in.
        stand_in = tfx.dsl.Channel(type=_ARTIFACTS.Examples)
        super().__init__(**{**stock, "examples": stand_in if examples is None else examples})
        values = {
            "examples": examples,
            "baseline_blessing": baseline_blessing,
            **described,
            **dict.fromkeys(given),
            **options.properties(),
            **at_run_time,
        }
        declared = dict(_DECLARED)
        if "max_drift" in at_run_time:
            # A number, or JSON for a dict or for null.
            declared["max_drift"] = compat.ExecutionParameter(at_run_time["max_drift"].ptype, True)
        self.spec: compat.ComponentSpec = compat.extend_spec(self.spec, declared, values)
        # Making an InteractiveContext puts TFMA's widget back, so import time is too early.
        report.register_visualizations()
