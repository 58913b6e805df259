"""The models in a Pusher's destination, and the Model artifact that stands for the latest."""

import json
import re
from collections.abc import Sequence
from typing import Any

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage import layout

# Custom properties of LatestPushedModel's output. It has no version if nothing has been pushed.
DESTINATION = "latest_pushed_to"
VERSION = "pushed_version"

# Pusher copies a SavedModel's graph last, so a version without one of these is not whole yet.
_MODEL_FILES = {"saved_model.pb", "saved_model.pbtxt", "tflite", "model.json"}
_IDENTIFYING_FILES = ("saved_model.pb", "variables/variables.index")


def destination_folder(push_destination: str) -> str:
    """Returns the folder of a `PushDestination`, given as JSON, or "" if it names none."""
    filesystem = json.loads(push_destination).get("filesystem", {})
    folder = filesystem.get("base_directory") or filesystem.get("baseDirectory")
    return storage.location(folder) if folder and isinstance(folder, str) else ""


def latest_version(folder: str) -> str | None:
    """Returns the name of the whole model with the highest number, as TF Serving would load."""
    versions = (name for name in storage.names_in(folder) if re.fullmatch("[0-9]+", name))
    for version in sorted(versions, key=int, reverse=True):
        if _MODEL_FILES.intersection(storage.names_in(storage.join(folder, version))):
            return version
    return None


def is_absent(model: Any) -> bool:
    """Whether this is the output of a LatestPushedModel that found nothing."""
    return model.has_custom_property(DESTINATION) and not model.has_custom_property(VERSION)


def require_latest(baseline: Any, candidates: Sequence[Any]) -> None:
    """Refuses a baseline from LatestPushedModel that is no longer the latest."""
    if not baseline.has_custom_property(DESTINATION):
        return
    folder, found = map(baseline.get_string_custom_property, (DESTINATION, VERSION))
    latest = latest_version(folder)
    if latest is None or latest == found:
        return
    # The Pusher may have followed another Evaluator of this run.
    served = _identity(storage.join(folder, latest))
    if not served or all(served != _identity(layout.saved_model_in(c.uri)) for c in candidates):
        raise BridgeError(
            f"LatestPushedModel found {f'version {found}' if found else 'no model'} in {folder}, "
            f"but the latest there is now {latest}. Another run has pushed since, or the node came "
            "from a cache. Run the pipeline again, with the cache off for that node."
        )


def _identity(saved_model: str) -> list[str]:
    paths = (storage.join(saved_model, name) for name in _IDENTIFYING_FILES)
    return [storage.sha256(path) for path in paths if storage.exists(path)]
