"""The TFX nodes that KFP cannot express, and what to use in their place."""

from collections.abc import Iterator, Mapping

from tfx import v1 as tfx

from tfx_bridge.compat import orchestration
from tfx_bridge.compat.orchestration import BaseNode, PipelineNode
from tfx_bridge.deploy.refusals import import_problems, refuse_nodes, store_problems

_TARGET = "Kubeflow"
_USE_AN_IMPORTER = "Bring the artifact in by its URI with tfx.dsl.Importer"


def checked_nodes(pipeline: tfx.dsl.Pipeline) -> dict[str, PipelineNode]:
    """Returns the compiled nodes, or raises a BridgeError that names each one that cannot run."""
    refuse_nodes(pipeline.components, _TARGET, _kind_problems)
    compiled = orchestration.compile_nodes(pipeline)
    refuse_nodes(pipeline.components, _TARGET, lambda node: _input_problems(node, compiled))
    return compiled


def _kind_problems(node: BaseNode) -> Iterator[str]:
    if isinstance(node, tfx.dsl.Resolver):
        yield (
            "is a resolver, and a KFP task cannot query TFX's metadata store. "
            f"{_USE_AN_IMPORTER}, or wire its producer's output directly. For a baseline, use "
            "tfx_bridge.components.LatestPushedModel."
        )
    elif isinstance(node, tfx.dsl.Pipeline):
        yield "is a pipeline inside a pipeline. List its components in the outer one."
    elif isinstance(node, tfx.dsl.Importer):
        if isinstance(node.exec_properties["artifact_uri"], orchestration.Placeholder):
            yield "imports from a placeholder. Use a string or a RuntimeParameter."
    elif not isinstance(getattr(node, "executor_spec", None), orchestration.ExecutorClassSpec):
        yield (
            "has no Python executor. Write it as a Python function component, or run it as a "
            "kfp.dsl.container_component in a KFP pipeline around this one."
        )
    elif orchestration.driver_needs_metadata(node):
        yield "has a custom driver, which needs TFX's metadata store. Move it into the executor."
    yield from import_problems(node)
    yield from store_problems(node)


def _input_problems(node: BaseNode, compiled: Mapping[str, PipelineNode]) -> Iterator[str]:
    inputs = compiled[node.id].inputs
    if inputs.conditionals:
        yield (
            "is inside tfx.dsl.Cond, and KFP's conditions cannot read an artifact. Test the "
            "condition inside the component, as Pusher does with its model_blessing."
        )
    for key, spec in sorted(inputs.inputs.items()):
        from_this_run = all(channel.producer_node_query.id in compiled for channel in spec.channels)
        if not from_this_run or not (spec.channels or spec.HasField("mixed_inputs")):
            yield (
                f"finds its input {key!r} by a query (a resolver function, ForEach, or a channel "
                f"that no node here produces). {_USE_AN_IMPORTER}."
            )
