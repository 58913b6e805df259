"""The executor and the driver of LatestPushedModel."""

import logging
from typing import Any

from tfx_bridge import storage
from tfx_bridge.bundle import pushed
from tfx_bridge.compat.components import Artifacts, BaseExecutor, CacheKeyDriver
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage import layout

_LOG = logging.getLogger(__name__)


class Executor(BaseExecutor):
    """Copies the model, since only some runners let an output point outside the pipeline root."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        (model,), folder = output_dict["model"], _folder(exec_properties)
        model.set_string_custom_property(pushed.DESTINATION, folder)
        if (version := pushed.latest_version(folder)) is None:
            _LOG.warning("No model has been pushed to %s.", folder)
            return
        copy = storage.join(storage.location(model), layout.SERVING)
        storage.copy_folder(storage.join(folder, version), copy)
        model.set_string_custom_property(pushed.VERSION, version)


class Driver(CacheKeyDriver):
    """The node has no input, so the cache would otherwise give its first result for ever."""

    def cache_key(self, exec_properties: dict[str, Any]) -> dict[str, str]:
        return {pushed.VERSION: pushed.latest_version(_folder(exec_properties)) or ""}


def _folder(exec_properties: dict[str, Any]) -> str:
    folder = pushed.destination_folder(exec_properties["push_destination"])
    if not folder:
        raise BridgeError("LatestPushedModel needs push_destination.filesystem.base_directory.")
    if storage.exists(folder) and not storage.is_folder(folder):
        raise BridgeError(f"{folder} is a file. Give LatestPushedModel the Pusher's destination.")
    return folder
