"""The models in a Pusher's destination, and the Model artifact that stands for the latest."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage import layout

# Custom properties of LatestPushedModel's output, and of a blessing that had it as its baseline.
# There is no version if nothing has been pushed.
DESTINATION = "latest_pushed_to"
VERSION = "pushed_version"

# Pusher copies a SavedModel's graph last, so a version without one of these is not whole yet.
_MODEL_FILES = {"saved_model.pb", "saved_model.pbtxt", "tflite", "model.json"}
# A version with none of these either is another kind of model, such as an ONNX file.
_SAVED_MODEL_PARTS = {"variables", "assets", "fingerprint.pb", "keras_metadata.pb"}
_IDENTIFYING_FILES = ("saved_model.pb", "variables/variables.index")


def destination_folder(push_destination: str) -> str:
    """Returns the folder of a `PushDestination`, given as JSON, or "" if it names none."""
    filesystem = json.loads(push_destination).get("filesystem", {})
    folder = filesystem.get("base_directory") or filesystem.get("baseDirectory")
    return storage.location(folder) if folder and isinstance(folder, str) else ""


def latest_version(folder: str) -> str | None:
    """Returns the name of the whole model with the highest number, as TF Serving would load."""
    for version in sorted(_versions(folder), key=int, reverse=True):
        names = set(storage.names_in(storage.join(folder, version))) - {layout.EXTRA_ASSETS}
        if names & _MODEL_FILES or (names and not names & _SAVED_MODEL_PARTS):
            return version
    return None


def add_version(model: str, folder: str, at_least: int) -> str:
    """Makes the files in `model` the latest version, whole or not at all. Returns its name."""
    version = str(max([at_least, *(int(each) + 1 for each in _versions(folder))]))
    target = storage.join(folder, version)
    if not storage.is_remote(folder):
        # It fails if another run has just taken this number.
        os.rename(model, target)
        return version
    # A bucket renames one object at a time.
    try:
        for name in sorted(storage.names_in(model), key=_MODEL_FILES.__contains__):
            source = storage.join(model, name)
            move = storage.copy_folder if storage.is_folder(source) else storage.rename
            storage.make_folder(target)
            move(source, storage.join(target, name))
    except BaseException:
        storage.remove(target)
        raise
    return version


def is_absent(model: Any) -> bool:
    """Whether LatestPushedModel found nothing, given its output or the blessing."""
    return model.has_custom_property(DESTINATION) and not model.has_custom_property(VERSION)


def require_latest(baseline: Any, candidates: Sequence[Any]) -> None:
    """Refuses a baseline from LatestPushedModel that is no longer the latest."""
    _require_latest(baseline, [layout.saved_model_in(each.uri) for each in candidates])


def note_baseline(blessing: Any, baseline: Any) -> None:
    """Tells the Pusher where LatestPushedModel looked, and what it found."""
    for name in filter(baseline.has_custom_property, (DESTINATION, VERSION)):
        blessing.set_string_custom_property(name, baseline.get_string_custom_property(name))


def require_compared(blessing: Any, model: str, destination: str) -> None:
    """Refuses to push `model` over one that its Evaluator should have compared it with."""
    _require_latest(blessing, [model])
    if is_absent(blessing) and (latest := _other_latest(destination, [model])):
        raise BridgeError(
            f"LatestPushedModel found no model in "
            f"{blessing.get_string_custom_property(DESTINATION)}, so this one was compared with "
            f"nothing, but {destination} holds version {latest}. Give that node the Pusher's "
            "push_destination. If this is a staging folder, empty it."
        )


def _require_latest(artifact: Any, own_models: Sequence[str]) -> None:
    if not artifact.has_custom_property(DESTINATION):
        return
    folder, found = map(artifact.get_string_custom_property, (DESTINATION, VERSION))
    if (latest := _other_latest(folder, own_models)) not in (None, found):
        raise BridgeError(
            f"LatestPushedModel found {f'version {found}' if found else 'no model'} in {folder}, "
            f"but the latest there is now {latest}. Another run has pushed since, or the node came "
            "from a cache. Run the pipeline again, with the cache off for that node."
        )


def _other_latest(folder: str, own_models: Sequence[str]) -> str | None:
    """Returns the latest version, unless another Pusher of this run has put it there."""
    if (latest := latest_version(folder)) is None:
        return None
    served = identity(storage.join(folder, latest))
    return None if served and served in map(identity, own_models) else latest


def _versions(folder: str) -> list[str]:
    return [name for name in storage.names_in(folder) if re.fullmatch("[0-9]+", name)]


def identity(saved_model: str) -> list[str]:
    """Returns digests that a model shares with its copies alone."""
    paths = list(filter(storage.exists, (storage.join(saved_model, n) for n in _IDENTIFYING_FILES)))
    return list(map(storage.sha256, paths or storage.files_in(saved_model)))
