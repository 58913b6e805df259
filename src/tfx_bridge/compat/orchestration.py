"""The parts of TFX's local orchestrator that compile a pipeline and run one node without MLMD."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf import json_format
from ml_metadata.proto import metadata_store_pb2
from tfx.components.example_gen.driver import Driver as ExampleGenDriver
from tfx.components.util import udf_utils
from tfx.dsl.compiler.compiler import Compiler
from tfx.dsl.compiler.placeholder_utils import ResolutionContext
from tfx.dsl.components.base import base_driver
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_node import BaseNode
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.dsl.io import fileio
from tfx.dsl.placeholder.placeholder import Placeholder
from tfx.orchestration import data_types_utils
from tfx.orchestration.portable import (
    data_types,
    inputs_utils,
    merge_utils,
    outputs_utils,
    runtime_parameter_utils,
)
from tfx.orchestration.portable.beam_executor_operator import BeamExecutorOperator
from tfx.orchestration.portable.python_executor_operator import (
    PythonExecutorOperator,
    hydrate_value_artifacts,
)
from tfx.proto.orchestration.executable_spec_pb2 import (
    BeamExecutableSpec,
    PythonClassExecutableSpec,
)
from tfx.proto.orchestration.pipeline_pb2 import PipelineInfo, PipelineNode
from tfx.types import Artifact
from tfx.types.artifact_utils import deserialize_artifact
from tfx.types.channel import OutputChannel
from tfx.types.standard_artifacts import ModelEvaluation
from tfx.utils import import_utils, io_utils

from tfx_bridge.compat.components import CacheKeyDriver

Artifacts = dict[str, list[Artifact]]


def artifact_from_dicts(artifact_type: dict[str, Any], artifact: dict[str, Any]) -> Artifact:
    """Makes an artifact of the right class from its two MLMD protos, as `MessageToDict` gives."""
    protos: Any = metadata_store_pb2
    return deserialize_artifact(
        json_format.ParseDict(artifact_type, protos.ArtifactType()),
        json_format.ParseDict(artifact, protos.Artifact()),
    )


def compile_nodes(pipeline: Any) -> dict[str, PipelineNode]:
    """Returns the nodes, by id and in running order, as LocalDagRunner would see them."""
    nodes = (entry.pipeline_node for entry in Compiler().compile(pipeline).nodes)
    return {node.node_info.id: node for node in nodes}


def is_evaluator(node: BaseNode) -> bool:
    channel = node.outputs.get("evaluation")
    return (
        channel is not None
        and channel.type is ModelEvaluation
        and isinstance(node, BaseComponent)
        and "eval_config" in node.spec.PARAMETERS
    )


def has_driver(component: BaseComponent) -> bool:
    return component.driver_class is not base_driver.BaseDriver


def driver_needs_metadata(component: BaseComponent) -> bool:
    """ExampleGen's drivers and ours only list files. Any other one is free to query MLMD."""
    listing_files = (ExampleGenDriver, CacheKeyDriver)
    return has_driver(component) and not issubclass(component.driver_class, listing_files)


def user_module_wheel(component: BaseComponent, folder: str) -> tuple[str, str] | None:
    """Returns the name of the component's `module_file` and a local wheel of it, if it has one.

    Unlike TFX's runners, this leaves the component as it is.
    """
    properties = component.exec_properties
    if getattr(component, "_pip_dependencies", None) and isinstance(
        properties.get("module_file"), str
    ):
        module_path = package_user_module(component.id, properties["module_file"], folder)
    else:
        module_path = properties.get("module_path")
    if not isinstance(module_path, str):
        return None
    name, wheels = udf_utils.decode_user_module_key(module_path)
    return (name, io_utils.ensure_local(wheels[0])) if wheels else None


def package_user_module(node_id: str, module_file: str, folder: str) -> str:
    """Builds a wheel under `folder`, and returns the `module_path` property that names it."""
    return udf_utils.package_user_module_file(node_id, module_file, folder)[1]


def new_outputs(node: PipelineNode, uris: Mapping[str, str]) -> Artifacts:
    """Makes the node's output artifacts, and their folders, at the given places."""
    outputs = dict(outputs_utils.generate_output_artifacts(0, node.outputs.outputs, ""))
    for key, artifacts in outputs.items():
        for artifact in artifacts:
            if not artifact.is_external:
                artifact.uri = uris[key]
    outputs_utils.make_output_dirs(outputs)
    return outputs


def run_node(
    node: PipelineNode,
    executor: BeamExecutableSpec | PythonClassExecutableSpec,
    *,
    pipeline_name: str,
    driver_path: str | None,
    runtime_parameters: Mapping[str, Any],
    inputs: Artifacts,
    outputs: Artifacts,
    execution_id: int,
    in_scratch: Callable[[str], str],
) -> Artifacts:
    """Runs the node's driver and executor, and returns the artifacts that MLMD would publish."""
    runtime_parameter_utils.substitute_runtime_parameter(node, runtime_parameters)
    properties = data_types_utils.build_parsed_value_dict(
        inputs_utils.resolve_parameters_with_schema(node.parameters)
    )
    info = data_types.ExecutionInfo(
        execution_id=execution_id,
        input_dict=inputs,
        output_dict=outputs,
        exec_properties=properties,
        execution_output_uri=in_scratch("executor_output.pb"),
        stateful_working_dir=in_scratch("working"),
        tmp_dir=in_scratch("tmp"),
        pipeline_node=node,
        pipeline_info=PipelineInfo(id=pipeline_name),
    )
    fileio.makedirs(info.stateful_working_dir)
    fileio.makedirs(info.tmp_dir)
    hydrate_value_artifacts(inputs)
    context = ResolutionContext(exec_info=info, executor_spec=executor)
    properties.update(inputs_utils.resolve_dynamic_parameters(node.parameters, context))

    if driver_path:
        found = import_utils.import_class_by_path(driver_path)(None).run(info)
        properties.update(data_types_utils.build_value_dict(found.exec_properties))
        for key, published in found.output_artifacts.items():
            outputs[key][0].set_mlmd_artifact(published.artifacts[0])

    is_beam = isinstance(executor, BeamExecutableSpec)
    operator = BeamExecutorOperator if is_beam else PythonExecutorOperator
    result = operator(executor).run_executor(info)
    if result.execution_result.code:
        raise RuntimeError(f"{node.node_info.id} failed: {result.execution_result.result_message}")
    changed = {key: list(value.artifacts) for key, value in result.output_artifacts.items()}
    return merge_utils.merge_updated_output_artifacts(outputs, changed)
