"""LatestPushedModel: the model in production, found with no metadata store."""

import os
from typing import Any, ClassVar

from tfx import v1 as tfx

from tfx_bridge.compat import components as compat
from tfx_bridge.components.reach import ChecksStores
from tfx_bridge.errors import BridgeError
from tfx_bridge.executors import latest_pushed_model

_Model = tfx.types.standard_artifacts.Model


class LatestPushedModelSpec(compat.ComponentSpec):
    PARAMETERS: ClassVar = {
        "push_destination": compat.ExecutionParameter(tfx.proto.PushDestination)
    }
    INPUTS: ClassVar[dict] = {}
    OUTPUTS: ClassVar = {"model": compat.ChannelParameter(_Model)}


class LatestPushedModel(ChecksStores, tfx.types.BaseComponent):
    """Finds the newest model in a Pusher's destination, under any runner.

    Outputs:
        model: For the `baseline_model` of our Evaluator, or the `base_model` of our Trainer or
            Tuner. While nothing has been pushed, they run as if they had not been given one.

    Args:
        push_destination: The Pusher's argument of that name.
    """

    SPEC_CLASS = LatestPushedModelSpec
    EXECUTOR_SPEC = compat.ExecutorClassSpec(latest_pushed_model.Executor)
    DRIVER_CLASS = latest_pushed_model.Driver

    def __init__(self, push_destination: Any) -> None:
        if push_destination is None or isinstance(push_destination, str | os.PathLike):
            raise BridgeError(
                "LatestPushedModel takes the Pusher's push_destination, such as "
                "tfx.proto.PushDestination(filesystem={'base_directory': folder})."
            )
        model = tfx.dsl.Channel(type=_Model)
        super().__init__(LatestPushedModelSpec(push_destination=push_destination, model=model))
