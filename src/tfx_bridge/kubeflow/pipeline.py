"""Turns a TFX pipeline into a native KFP 2 pipeline, one task for each node."""

import inspect
from collections.abc import Mapping
from typing import Any

from kfp import dsl
from tfx import v1 as tfx

from tfx_bridge.compat import orchestration
from tfx_bridge.errors import BridgeError
from tfx_bridge.kubeflow import artifact_conversion
from tfx_bridge.kubeflow.component import SPEC_ARGUMENT, Names, make_component
from tfx_bridge.kubeflow.task_plan import Source, plan_task, runtime_parameters
from tfx_bridge.kubeflow.unsupported import checked_nodes

_OBJECT_STORES = ("gs://", "minio://", "s3://")


def to_kfp_pipeline(pipeline: tfx.dsl.Pipeline, *, image: str) -> Any:
    """Returns a KFP pipeline whose tasks call the TFX pipeline's executors.

    Compile it with `kfp.compiler`, submit it with `kfp.Client`, or call it under `kfp.local`.
    Each RuntimeParameter becomes a pipeline parameter. The TFX pipeline can still be run.

    Args:
        pipeline: stock components, ours, Python function components and importers.
        image: a container image that has tfx-bridge with its [tfx] and [kfp] extras.

    Raises:
        BridgeError: naming each node that KFP cannot express, and the alternative.
    """
    if not image or not image.strip():
        raise BridgeError("image is empty. Name one that was built from tfx-bridge's Dockerfile.")
    if not pipeline.components:
        raise BridgeError("The pipeline has no components.")
    compiled = checked_nodes(pipeline)
    name, root = pipeline.pipeline_info.pipeline_name, pipeline.pipeline_info.pipeline_root
    signature = _signature(pipeline)

    def build(*values: Any) -> None:
        parameters = dict(zip(signature, values, strict=True))
        task_names = Names()
        tasks: dict[str, dsl.PipelineTask] = {}
        outputs: dict[Source, Any] = {}
        for node in pipeline.components:
            if isinstance(node, tfx.dsl.Importer):
                task = _import(node, parameters)
                outputs[node.id, next(iter(node.outputs))] = task.output
            else:
                plan = plan_task(node, compiled, name)
                task = make_component(task_names.add(node.id), plan.annotations, image)(
                    **{SPEC_ARGUMENT: plan.spec.to_json()},
                    **{argument: outputs[source] for argument, source in plan.sources.items()},
                    **{argument: parameters[key] for key, argument in plan.spec.parameters.items()},
                )
                # A driver looks at files, and KFP's cache cannot see those change.
                task.set_caching_options(pipeline.enable_cache and plan.spec.driver is None)
                _set_resources(task, node)
                for key, argument in plan.spec.outputs.items():
                    outputs[node.id, key] = task.outputs[argument]
            # No display name: KFP would record the task under it, and look for it by its key.
            task.after(*(tasks[upstream] for upstream in compiled[node.id].upstream_nodes))
            tasks[node.id] = task

    build.__signature__ = inspect.Signature(list(signature.values()))  # type: ignore[attr-defined]
    in_object_store = isinstance(root, str) and root.startswith(_OBJECT_STORES)
    return dsl.pipeline(build, name=name, pipeline_root=root if in_object_store else None)


def _signature(pipeline: tfx.dsl.Pipeline) -> dict[str, inspect.Parameter]:
    """The KFP pipeline's parameters, by their names in TFX."""
    declared: dict[str, Any] = {}
    for node in pipeline.components:
        for name, parameter in runtime_parameters(node).items():
            first = declared.setdefault(name, parameter)
            if (first.ptype, first.default) != (parameter.ptype, parameter.default):
                raise BridgeError(
                    f"Node {node.id!r} gives the RuntimeParameter {name!r} another type or default "
                    "than an earlier node does. Share one object, or rename one."
                )
    names = Names()
    return {
        name: inspect.Parameter(
            names.add(name),
            inspect.Parameter.KEYWORD_ONLY,
            annotation=parameter.ptype,
            default=inspect.Parameter.empty if parameter.default is None else parameter.default,
        )
        for name, parameter in sorted(declared.items())
    }


def _import(node: tfx.dsl.Importer, parameters: Mapping[str, Any]) -> dsl.PipelineTask:
    (channel,) = node.outputs.values()
    uri = node.exec_properties["artifact_uri"]
    return dsl.importer(
        artifact_uri=uri if isinstance(uri, str) else parameters[uri.name],
        artifact_class=artifact_conversion.kfp_type(channel.type_name),
        reimport=bool(node.exec_properties["reimport"]),
        metadata=artifact_conversion.to_metadata(list(channel.get()), root=""),
    )


def _set_resources(task: dsl.PipelineTask, component: orchestration.BaseComponent) -> None:
    """Honours the ResourceSpec that TFX passes to Vertex, so that one pipeline serves both."""
    config = component.platform_config
    if config is None or config.DESCRIPTOR.name != "ResourceSpec":
        return
    if config.cpu_limit:
        task.set_cpu_limit(f"{round(config.cpu_limit * 1000)}m")
    if config.memory_limit:
        task.set_memory_limit(f"{round(config.memory_limit * 1000)}M")
    if config.accelerator.count:
        kind = config.accelerator.type
        # Vertex names a model of GPU; Kubernetes names the vendor's resource.
        task.set_accelerator_type("nvidia.com/gpu" if kind.startswith("NVIDIA_") else kind)
        task.set_accelerator_limit(config.accelerator.count)
