"""TransformedExampleBridge: turns Transform's outputs into one checked, counted bundle."""

from collections.abc import Sequence
from typing import Any, ClassVar

from tfx import v1 as tfx

from tfx_bridge import report
from tfx_bridge.artifacts.bundle import TransformBundle
from tfx_bridge.compat import components as compat
from tfx_bridge.components.reach import ChecksStores
from tfx_bridge.components.resolvers import latest_transform
from tfx_bridge.errors import BridgeError
from tfx_bridge.executors import bridge
from tfx_bridge.labels import LabelTransform, as_label_transforms, labels_to_json

_Labels = LabelTransform | Sequence[LabelTransform] | None
_types = tfx.types.standard_artifacts


class TransformedExampleBridgeSpec(compat.ComponentSpec):
    PARAMETERS: ClassVar = {"label_transform": compat.ExecutionParameter(str, optional=True)}
    INPUTS: ClassVar = {
        "transformed_examples": compat.ChannelParameter(_types.Examples),
        "transform_graph": compat.ChannelParameter(_types.TransformGraph),
        "post_transform_stats": compat.ChannelParameter(_types.ExampleStatistics, optional=True),
    }
    OUTPUTS: ClassVar = {
        "bundle": compat.ChannelParameter(TransformBundle),
        "statistics": compat.ChannelParameter(_types.ExampleStatistics),
    }


class TransformedExampleBridge(ChecksStores, tfx.types.BaseBeamComponent):
    """Checks that Transform's outputs belong together, and counts their rows and labels.

    Outputs:
        bundle: A `TransformBundle`, for Trainer, Tuner and Evaluator. It copies no example.
        statistics: `ExampleStatistics` for each split, as StatisticsGen would write them.

    Args:
        transformed_examples: Transform's output, or GroupExamples' of it. One or more spans.
        transform_graph: The graph of the same Transform run.
        post_transform_stats: That run's statistics, if it made any, to check the examples against.
        label_transform: What the label is; a list for a model with several outputs.
    """

    SPEC_CLASS = TransformedExampleBridgeSpec
    EXECUTOR_SPEC = compat.BeamExecutorSpec(bridge.Executor)

    def __init__(
        self,
        transformed_examples: tfx.types.BaseChannel,
        transform_graph: tfx.types.BaseChannel,
        post_transform_stats: tfx.types.BaseChannel | None = None,
        label_transform: _Labels = None,
    ) -> None:
        if transformed_examples is None:
            raise _not_materialized("Transform")
        labels = as_label_transforms(label_transform)
        inputs = {
            "transformed_examples": transformed_examples,
            "transform_graph": transform_graph,
            "post_transform_stats": post_transform_stats,
        }
        spec = TransformedExampleBridgeSpec(
            **inputs,
            label_transform=labels_to_json(labels) if labels else None,
            bundle=tfx.dsl.Channel(type=TransformBundle),
            statistics=tfx.dsl.Channel(type=_types.ExampleStatistics),
        )
        _check_wiring(inputs)
        super().__init__(spec=spec)
        # So that InteractiveContext.show draws the bundle.
        report.register_visualizations()

    @classmethod
    def from_transform(
        cls, transform: tfx.components.Transform, label_transform: _Labels = None
    ) -> "TransformedExampleBridge":
        """Bridges a Transform of the same pipeline."""
        outputs = getattr(transform, "outputs", {})
        if "transform_graph" not in outputs:
            raise BridgeError(
                f"from_transform takes a Transform component, not a {type(transform).__name__}."
            )
        if "transformed_examples" not in outputs:
            raise _not_materialized(transform.id)
        return cls(
            transformed_examples=outputs["transformed_examples"],
            transform_graph=outputs["transform_graph"],
            post_transform_stats=outputs.get("post_transform_stats"),
            label_transform=label_transform,
        )

    @classmethod
    def from_latest_transform(
        cls,
        label_transform: _Labels = None,
        *,
        pipeline_name: str | None = None,
        node_id: str | None = None,
        optional: bool = False,
    ) -> list[tfx.types.BaseNode]:
        """Bridges the newest completed Transform execution in MLMD, from any pipeline.

        Returns two nodes, `[resolver, bridge]`. Add both to the pipeline.

        Args:
            label_transform: As for the constructor.
            pipeline_name: Considers only this pipeline's executions.
            node_id: Considers only the executions of nodes with this id.
            optional: If there is no such execution, lets the pipeline go on without the Bridge
                and its consumers. Otherwise the run stops with an error.
        """
        resolver = latest_transform(pipeline_name=pipeline_name, node_id=node_id, optional=optional)
        return [resolver, cls.from_transform(resolver, label_transform)]


def _not_materialized(node_id: str) -> BridgeError:
    return BridgeError(
        f"{node_id} has no transformed_examples, because it has materialize=False. The Bridge "
        "counts the transformed examples, so set materialize=True. To evaluate without them, "
        "give the Evaluator transform_graph= and label_transform=."
    )


def _check_wiring(inputs: dict[str, Any]) -> None:
    """Refuses, before anything runs, what the channels alone show to be wrong."""
    graph = inputs["transform_graph"]
    transform = getattr(graph, "producer_component", None)
    if not isinstance(transform, tfx.components.Transform):
        return
    for key, channel in inputs.items():
        producer = getattr(channel, "producer_component", None)
        if isinstance(producer, tfx.components.Transform):
            if producer is transform and channel.output_key == key:
                continue
            problem = "they must be those outputs of one Transform"
        elif key == "transformed_examples" and channel is transform.inputs["examples"]:
            problem = "those are the raw examples that the Transform reads"
        else:
            continue
        source = f"{producer.id}.outputs[{channel.output_key!r}]" if producer else "a channel"
        raise BridgeError(
            f"{key} ({source}) and transform_graph ({transform.id}.outputs['transform_graph']) do "
            f"not belong together: {problem}. Use TransformedExampleBridge.from_transform."
        )
