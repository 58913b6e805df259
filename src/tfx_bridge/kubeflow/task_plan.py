"""Works out one TFX component's KFP interface, wiring and task spec."""

import dataclasses
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import json_format
from tfx import v1 as tfx

from tfx_bridge.beam_setup import with_local_defaults
from tfx_bridge.compat import orchestration
from tfx_bridge.compat.orchestration import BaseComponent, BaseNode, PipelineNode
from tfx_bridge.errors import BridgeError
from tfx_bridge.kubeflow import artifact_conversion
from tfx_bridge.kubeflow.component import Names
from tfx_bridge.kubeflow.task_spec import TaskSpec, pack_sources

# The spec reaches the task inside one command-line argument, which Linux limits to 128 KiB.
_MAX_SPEC_BYTES = 96 * 1024
_BUNDLE_TYPE = "tfx_bridge.TransformBundle"

Source = tuple[str, str]  # a node's id and one of its output keys


@dataclasses.dataclass(frozen=True)
class Plan:
    spec: TaskSpec
    annotations: dict[str, str]  # by argument of the KFP component
    sources: dict[str, Source]  # likewise, for its input artifacts


def plan_task(
    component: BaseComponent, compiled: Mapping[str, PipelineNode], pipeline_name: str
) -> Plan:
    node = compiled[component.id]
    names = Names()
    annotations: dict[str, str] = {}
    sources: dict[str, Source] = {}

    def add(wanted: str, annotation: str) -> str:
        name = names.add(wanted)
        annotations[name] = annotation
        return name

    def add_input(wanted: str, source: Source) -> str:
        name = add(f"input_{wanted}", "Input[Artifact]")
        sources[name] = source
        return name

    outputs = {
        key: add(key, f"Output[{artifact_conversion.kfp_type(channel.type_name).__name__}]")
        for key, channel in sorted(component.outputs.items())
    }
    views = {}
    if orchestration.is_evaluator(component):
        views = {
            "metrics": add("metrics", "Output[Metrics]"),
            "report": add("report", "Output[HTML]"),
        }
    inputs = {
        key: [add_input(key, source) for source in _sources(node, key)]
        for key, spec in sorted(node.inputs.inputs.items())
        if not spec.hidden
    }
    # A bundle points at its Bridge's inputs, and KFP fetches only the files that a task names.
    for producer, key in list(sources.values()):
        bridge = compiled[producer]
        if bridge.outputs.outputs[key].artifact_spec.type.name == _BUNDLE_TYPE:
            for bundled in sorted(bridge.inputs.inputs):
                for source in _sources(bridge, bundled):
                    if source not in sources.values():
                        add_input(f"bundled_{bundled}", source)
    parameters = {
        name: add(f"parameter_{name}", parameter.ptype.__name__)
        for name, parameter in runtime_parameters(component).items()
    }

    user_module, user_sources = _user_module(component)
    driver = component.driver_class
    channels = (*component.inputs.values(), *component.outputs.values())
    spec = TaskSpec(
        pipeline_name=pipeline_name,
        node=_node_for_task(node, has_user_module=user_module is not None),
        executor=_executor(component),
        driver=f"{driver.__module__}.{driver.__name__}"
        if orchestration.has_driver(component)
        else None,
        inputs=inputs,
        outputs=outputs,
        parameters=parameters,
        artifact_modules=sorted({channel.type.__module__ for channel in channels} - {"__main__"}),
        user_module=user_module,
        user_sources=user_sources,
        views=views,
    )
    if len(spec.to_json()) > _MAX_SPEC_BYTES:
        raise BridgeError(
            f"Node {component.id!r} is too large for a KFP task: its properties and the .py files "
            f"beside its module_file take over {_MAX_SPEC_BYTES // 1024} KiB. Give the module a "
            "folder of its own, or install it in the image and name its function by import path."
        )
    return Plan(spec, annotations, sources)


def runtime_parameters(node: BaseNode) -> dict[str, tfx.dsl.experimental.RuntimeParameter]:
    return {
        value.name: value
        for value in node.exec_properties.values()
        if isinstance(value, tfx.dsl.experimental.RuntimeParameter)
    }


def _sources(node: PipelineNode, key: str) -> Iterator[Source]:
    spec = node.inputs.inputs[key]
    for channel in spec.channels:
        yield channel.producer_node_query.id, channel.output_key
    for part in spec.mixed_inputs.input_keys:
        yield from _sources(node, part)


def _node_for_task(node: PipelineNode, *, has_user_module: bool) -> dict[str, Any]:
    """Leaves out MLMD's queries, and paths that exist only on the compiling machine."""
    kept = PipelineNode(node_info=node.node_info, parameters=node.parameters, outputs=node.outputs)
    if has_user_module:
        kept.parameters.parameters.pop("module_file", None)
        kept.parameters.parameters.pop("module_path", None)
    return json_format.MessageToDict(kept)


def _executor(component: BaseComponent) -> dict[str, Any]:
    spec = component.executor_spec.copy()
    if hasattr(spec, "beam_pipeline_args"):
        spec.beam_pipeline_args = with_local_defaults(spec.beam_pipeline_args)
    return json_format.MessageToDict(spec.encode(component_spec=component.spec))


def _user_module(component: BaseComponent) -> tuple[str | None, str | None]:
    """The sources travel in the pipeline, since the cluster cannot read this machine's files."""
    with tempfile.TemporaryDirectory() as folder:
        found = orchestration.user_module_wheel(component, folder)
        if found is None:
            return None, None
        name, wheel_path = found
        with zipfile.ZipFile(wheel_path) as wheel:
            modules = [path for path in wheel.namelist() if not os.path.dirname(path)]
            return name, pack_sources({path: wheel.read(path) for path in modules})
