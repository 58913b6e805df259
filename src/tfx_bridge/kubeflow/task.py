"""The body of every KFP task: KFP's arguments in, one TFX node run, KFP's artifacts out."""

import contextlib
import importlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from tfx_bridge import storage
from tfx_bridge.compat import orchestration
from tfx_bridge.kubeflow import artifact_conversion
from tfx_bridge.kubeflow.task_spec import TaskSpec, unpack_sources
from tfx_bridge.report.console import console_views


def run_task(task_spec: str, arguments: Mapping[str, Any]) -> None:
    """Compiled pipelines call this by name, so its name and signature must not change."""
    spec = TaskSpec.from_json(task_spec)
    node = json_format.ParseDict(spec.node, orchestration.PipelineNode())
    for module in spec.artifact_modules:
        # As in TFX, an artifact whose class is not installed gets a generated one.
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(module)
    inputs = {
        key: [
            artifact for name in names for artifact in artifact_conversion.from_kfp(arguments[name])
        ]
        for key, names in spec.inputs.items()
    }
    uris = {
        key: artifact_conversion.location(arguments[name]) for key, name in spec.outputs.items()
    }

    with contextlib.ExitStack() as cleanup:
        local = cleanup.enter_context(tempfile.TemporaryDirectory())
        # Beside the outputs, where remote Beam workers can reach it too.
        scratch = storage.join(storage.parent(min(uris.values())) if uris else local, ".temp")
        storage.make_folder(scratch)
        cleanup.callback(storage.remove, scratch)
        _restore_user_module(spec, node, local)
        outputs = orchestration.run_node(
            node,
            _executor_spec(spec),
            pipeline_name=spec.pipeline_name,
            driver_path=spec.driver,
            runtime_parameters=_runtime_parameters(spec, node, arguments),
            inputs=inputs,
            outputs=orchestration.new_outputs(node, uris),
            execution_id=artifact_conversion.stable_id(scratch),
            in_scratch=lambda name: storage.join(scratch, name),
        )

    for key, name in spec.outputs.items():
        storage.remove_folder_markers(uris[key])
        arguments[name].metadata.update(artifact_conversion.to_metadata(outputs[key], uris[key]))
    if spec.views:
        numbers, page = console_views(uris["evaluation"])
        arguments[spec.views["metrics"]].metadata.update(numbers)
        storage.write(artifact_conversion.location(arguments[spec.views["report"]]), page)


def _executor_spec(spec: TaskSpec) -> Any:
    if "pythonExecutorSpec" in spec.executor:
        return json_format.ParseDict(spec.executor, orchestration.BeamExecutableSpec())
    return json_format.ParseDict(spec.executor, orchestration.PythonClassExecutableSpec())


def _runtime_parameters(
    spec: TaskSpec, node: orchestration.PipelineNode, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """KFP has one kind of number, and TFX insists on the declared one."""
    values = {}
    for value in node.parameters.parameters.values():
        if value.HasField("runtime_parameter"):
            parameter = value.runtime_parameter
            cast = {parameter.INT: int, parameter.DOUBLE: float}.get(parameter.type, str)
            values[parameter.name] = cast(arguments[spec.parameters[parameter.name]])
    return values


def _restore_user_module(spec: TaskSpec, node: orchestration.PipelineNode, folder: str) -> None:
    """Turns the sources in the spec into the wheel that TFX's executors install and ship."""
    if spec.user_sources is None:
        return
    for name, content in unpack_sources(spec.user_sources).items():
        Path(folder, name).write_bytes(content)
    module_file = storage.join(folder, f"{spec.user_module}.py")
    module_path = orchestration.package_user_module(node.node_info.id, module_file, folder)
    node.parameters.parameters["module_path"].field_value.string_value = module_path
