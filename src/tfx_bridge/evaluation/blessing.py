"""Records a verdict as the stock Evaluator does, for Pusher and the resolvers."""

from typing import Any

from tfx_bridge import storage
from tfx_bridge.compat.components import Artifacts
from tfx_bridge.compat.evaluator import blessing_names as names

_MODEL_KEYS = {
    "model": (
        names.ARTIFACT_PROPERTY_CURRENT_MODEL_URI_KEY,
        names.ARTIFACT_PROPERTY_CURRENT_MODEL_ID_KEY,
    ),
    "baseline_model": (
        names.ARTIFACT_PROPERTY_BASELINE_MODEL_URI_KEY,
        names.ARTIFACT_PROPERTY_BASELINE_MODEL_ID_KEY,
    ),
}


def record(blessing: Any, verdict: bool, inputs: Artifacts, properties: dict) -> None:
    for input_key, (uri_key, id_key) in _MODEL_KEYS.items():
        for model in inputs.get(input_key) or ():
            blessing.set_string_custom_property(uri_key, model.uri)
            blessing.set_int_custom_property(id_key, model.id)
    if "current_component_id" in properties:
        blessing.set_string_custom_property("component_id", properties["current_component_id"])
    name = names.BLESSED_FILE_NAME if verdict else names.NOT_BLESSED_FILE_NAME
    storage.write(storage.join(blessing.uri, name), b"")
    blessing.set_int_custom_property(names.ARTIFACT_PROPERTY_BLESSED_KEY, int(verdict))


def has_verdict(blessing: Any) -> bool:
    return bool(blessing.has_custom_property(names.ARTIFACT_PROPERTY_BLESSED_KEY))


def is_blessed(blessing: Any) -> bool:
    return bool(blessing.get_int_custom_property(names.ARTIFACT_PROPERTY_BLESSED_KEY))


def explain(blessing: Any, reason: str) -> None:
    blessing.set_string_custom_property("reason", reason)


def withdraw(blessing: Any) -> None:
    for name in (names.BLESSED_FILE_NAME, names.NOT_BLESSED_FILE_NAME):
        storage.remove(storage.join(blessing.uri, name))
    blessing.mlmd_artifact.custom_properties.pop(names.ARTIFACT_PROPERTY_BLESSED_KEY, None)
