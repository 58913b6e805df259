"""What the Bridge, Trainer, Tuner and resolvers need from TFX beyond `tfx.v1`."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from tfx.components.pusher.executor import Executor as StockPusherExecutor
from tfx.components.trainer.executor import GenericExecutor as StockTrainerExecutor
from tfx.components.tuner.executor import Executor as StockTunerExecutor
from tfx.components.util.udf_utils import get_fn as load_user_function
from tfx.dsl.components.base.base_driver import BaseDriver as _LegacyDriver
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec, ExecutorClassSpec
from tfx.dsl.placeholder.placeholder import Placeholder
from tfx.orchestration.portable.input_resolution.exceptions import InputResolutionError
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types.artifact_utils import (
    deserialize_artifact,
    jsonify_artifact_dict,
    parse_artifact_dict,
)
from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter
from tfx.types.value_artifact import ValueArtifact
from tfx.utils.json_utils import loads as parse_custom_config

from tfx_bridge.errors import BridgeError

# An executor's inputs or outputs.
Artifacts = dict[str, list[Any]]


def single(inputs: Artifacts, key: str) -> Any:
    """Returns the only artifact of an input, or None if it is empty."""
    artifacts = inputs.get(key) or [None]
    if len(artifacts) > 1:
        raise BridgeError(
            f"`{key}` takes one artifact, but its channel holds {len(artifacts)}. Put a resolver "
            "before it."
        )
    return artifacts[0]


def uris_in(artifacts: Artifacts) -> list[str]:
    return [artifact.uri for each in artifacts.values() for artifact in each or ()]


def stock_arguments(stock: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Names the arguments of a stock constructor, whose order differs between TFX versions."""
    names = list(inspect.signature(stock).parameters)
    named = dict(zip(names, args, strict=False))
    if len(args) > len(names) or named.keys() & kwargs.keys():
        inspect.signature(stock).bind(*args, **kwargs)  # Raises the usual TypeError.
    return named | kwargs


def extend_spec(
    spec: ComponentSpec,
    declared: Mapping[str, ChannelParameter | ExecutionParameter],
    values: Mapping[str, Any],
) -> ComponentSpec:
    """Returns `spec` as an instance of a subclass in which `declared` is added or replaced.

    Stock constructors name their own spec class, so a subclass extends the spec afterwards.
    """
    inputs = {k: v for k, v in declared.items() if isinstance(v, ChannelParameter)}
    parameters = {k: v for k, v in declared.items() if k not in inputs}
    members = {"INPUTS": spec.INPUTS | inputs, "PARAMETERS": spec.PARAMETERS | parameters}
    spec_class: Any = type(type(spec).__name__, (type(spec),), members)
    # Not constructed anew: a serialized property with a RuntimeParameter fails a second check.
    extended = spec_class.__new__(spec_class)
    vars(extended).update({name: copy.copy(value) for name, value in vars(spec).items()})
    for name, value in values.items():
        target = extended.inputs if name in inputs else extended.exec_properties
        target.pop(name, None)
        if value is not None:
            declared[name].type_check(name, value)
            target[name] = value
    return extended


class CacheKeyDriver(_LegacyDriver):
    """Adds execution properties before the cache is consulted. It needs no metadata store."""

    def cache_key(self, exec_properties: dict[str, Any]) -> dict[str, str]:
        raise NotImplementedError

    def run(self, execution_info: Any) -> DriverOutput:
        output = DriverOutput()
        for name, value in self.cache_key(execution_info.exec_properties).items():
            output.exec_properties[name].string_value = value
        return output

    def resolve_exec_properties(self, exec_properties: dict[str, Any], *_: Any) -> dict[str, Any]:
        """InteractiveContext calls this in place of `run`."""
        return {**exec_properties, **self.cache_key(exec_properties)}


class FatalResolutionError(InputResolutionError, BridgeError):
    """Raised by a resolver strategy to stop the pipeline with a BridgeError.

    TFX logs whatever a strategy raises, skips the consumers and reports success. The exception is
    an error raised while TFX rewrites the `args` of an InputResolutionError, as this one does.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "args":
            raise BridgeError(str(self)) from None
        super().__setattr__(name, value)
