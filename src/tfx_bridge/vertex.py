"""Compiles a TFX pipeline for Vertex AI, after refusing what would only fail there."""

import json
import os
import pydoc
import re
from collections.abc import Iterator
from typing import Any

from tfx import v1 as tfx

from tfx_bridge import storage
from tfx_bridge.compat import cloud
from tfx_bridge.compat.components import CacheKeyDriver
from tfx_bridge.compat.imports import require_extra
from tfx_bridge.compat.orchestration import BaseNode, OutputChannel, is_evaluator
from tfx_bridge.deploy.refusals import import_problems, refuse_nodes, store_problems
from tfx_bridge.errors import BridgeError

_USE_AN_IMPORTER = (
    "Wire the producer's output directly, or bring the artifact in by its URI with "
    "tfx.dsl.Importer."
)


def compile_job(
    pipeline: tfx.dsl.Pipeline, *, image: str, output: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """Returns the Vertex PipelineJob that TFX's KubeflowV2DagRunner makes of the pipeline.

    Unlike that runner alone, this keeps the defaults of RuntimeParameters, turns the cache off for
    LatestPushedModel, gives an Evaluator Metrics and HTML outputs, and passes a model's large
    properties in a file. Like it, this writes a wheel of each `module_file` under the pipeline
    root.

    Args:
        pipeline: the pipeline, with the root that it has on Vertex.
        image: a container image that has tfx-bridge with its [tfx] and [kfp] extras.
        output: a file to write the job to, as JSON.

    Raises:
        BridgeError: naming each node that cannot work on Vertex, and the alternative.
    """
    require_extra("kfp", "compile_job")
    if not image or not image.strip():
        raise BridgeError("image is empty. Name one that was built from tfx-bridge's Dockerfile.")
    name = pipeline.pipeline_info.pipeline_name
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,127}", name):
        raise BridgeError(
            f"Vertex AI does not take the pipeline name {name!r}. Use at most 128 lower-case "
            "letters, digits and hyphens, starting with a letter or a digit."
        )
    refuse_nodes(pipeline.components, "Vertex AI", _problems)
    defaults = {
        value.name: value.default
        for node in pipeline.components
        for value in node.exec_properties.values()
        if isinstance(value, tfx.dsl.experimental.RuntimeParameter) and value.default is not None
    }
    runners = tfx.orchestration.experimental
    runner = runners.KubeflowV2DagRunner(runners.KubeflowV2DagRunnerConfig(default_image=image))
    job = runner.run(pipeline, parameter_values=defaults, write_out=False)
    for node in pipeline.components:
        # Vertex runs no driver of ours, so its cache would not see the files change.
        if issubclass(getattr(node, "driver_class", object), CacheKeyDriver):
            job["pipelineSpec"]["root"]["dag"]["tasks"][node.id].pop("cachingOptions", None)
        types = {each.type for each in (*node.inputs.values(), *node.outputs.values())}
        if is_evaluator(node) or tfx.types.standard_artifacts.Model in types:
            _use_own_command(job["pipelineSpec"], node, name)
    if output is not None:
        storage.write(storage.location(output), json.dumps(job, indent=2, sort_keys=True).encode())
    return job


def _use_own_command(spec: dict[str, Any], node: BaseNode, pipeline_name: str) -> None:
    from tfx_bridge import vertex_task

    component, executors = spec["components"].get(node.id, {}), spec["deploymentSpec"]["executors"]
    container = executors.get(component.get("executorLabel"), {}).get("container", {})
    # Importers, resolvers and containers of the user's own have no such command.
    if container.get("command", [])[-1:] != [vertex_task.run_executor.__module__]:
        return
    container["command"][-1] = vertex_task.__name__
    if is_evaluator(node):
        container["args"] += [vertex_task.PIPELINE_FLAG, pipeline_name]
        component["outputDefinitions"]["artifacts"] |= {
            key: {"artifactType": {"schemaTitle": title, "schemaVersion": "0.0.1"}}
            for key, title in vertex_task.VIEWS.items()
        }


def _problems(node: BaseNode) -> Iterator[str]:
    if isinstance(node, tfx.dsl.Pipeline):
        yield "is a pipeline inside a pipeline. List its components in the outer one."
        return
    if isinstance(node, tfx.dsl.Resolver):
        yield from _resolver_problems(node)
        return
    if isinstance(node, tfx.components.InfraValidator):
        yield "is an InfraValidator, which TFX cannot run there. Leave it out."
    yield from import_problems(node)
    yield from store_problems(node)
    for key, channel in node.inputs.items():
        if not isinstance(channel, OutputChannel):
            yield (
                f"does not take its input {key!r} from one output of one node (it is a union, a "
                f"resolver function or a bare channel). {_USE_AN_IMPORTER}"
            )
    for key, channel in node.outputs.items():
        if problem := _type_problem(channel.type):
            yield f"has the output {key!r} of type {channel.type.__name__}, which {problem}"
    parameters = getattr(getattr(node, "spec", None), "PARAMETERS", {})
    for key, parameter in parameters.items():
        if parameter.use_proto and not _is_json_ready(node.exec_properties.get(key)):
            yield f"declares its parameter {key!r} with use_proto=True. Declare it without."


def _is_json_ready(value: Any) -> bool:
    """With use_proto=True, a proto or a list would reach the executor as text."""
    return not (hasattr(value, "DESCRIPTOR") or isinstance(value, list))


def _resolver_problems(node: tfx.dsl.Resolver) -> Iterator[str]:
    strategy, config = cloud.resolver_strategy(node)
    if strategy is tfx.dsl.experimental.LatestBlessedModelStrategy:
        return
    if strategy is not tfx.dsl.experimental.LatestArtifactStrategy:
        yield (
            f"is a resolver with {strategy.__name__}, and Vertex resolves only the latest blessed "
            f"model and the latest artifact of a standard type. {_USE_AN_IMPORTER}"
        )
    elif config.get("desired_num_of_artifacts", 1) > 1:
        yield f"resolves several artifacts, and Vertex gives only one. {_USE_AN_IMPORTER}"
    else:
        for channel in node.inputs.values():
            if not cloud.has_vertex_schema(channel.type):
                yield (
                    f"resolves the latest {channel.type_name}, but TFX's Vertex query cannot tell "
                    f"one custom artifact type from another. {_USE_AN_IMPORTER}"
                )


def _type_problem(artifact_type: Any) -> str | None:
    if cloud.has_vertex_schema(artifact_type):
        return None
    if artifact_type.PROPERTIES:
        return "declares PROPERTIES. Subclass Artifact itself, and use custom properties."
    name = artifact_type.TYPE_NAME
    if name.count(".") != 1 or pydoc.locate(name) is not artifact_type:
        return (
            f"a task could not import by its TYPE_NAME {name!r}. Name it 'package.Class', and "
            "export it from that package."
        )
    return None
