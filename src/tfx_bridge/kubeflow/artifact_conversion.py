"""Carries TFX artifacts inside KFP's `system.*` ones."""

import copy
import hashlib
import json
import math
from collections.abc import Sequence
from typing import Any

from google.protobuf import json_format
from kfp import dsl

from tfx_bridge import storage
from tfx_bridge.bundle.model_record import left_in_file, set_stored_properties
from tfx_bridge.compat.orchestration import Artifact, artifact_from_dicts
from tfx_bridge.kubeflow.task_spec import inert_json

# KFP's metadata turns every number into a double, so the exact artifacts travel as JSON.
_EXACT_KEY = "tfx_artifacts"
_FEW_BYTES = 4096
_KFP_TYPES = {"Examples": dsl.Dataset, "Model": dsl.Model, "PushedModel": dsl.Model}


def kfp_type(tfx_type_name: str) -> type[dsl.Artifact]:
    return _KFP_TYPES.get(tfx_type_name, dsl.Artifact)


def location(artifact: dsl.Artifact) -> str:
    """Where an executor reads or writes the artifact's files.

    TensorFlow and remote Beam workers reach Cloud Storage themselves. For any other store, KFP's
    launcher copies files to and from a local path.
    """
    return artifact.uri if storage.in_cloud_storage(artifact.uri) else artifact.path or artifact.uri


def to_metadata(artifacts: Sequence[Artifact], root: str) -> dict[str, Any]:
    """Returns the KFP metadata for one output's TFX artifacts, whose files are under `root`."""
    entries, readable = [], {}
    for artifact in artifacts:
        inside = artifact.uri == root or artifact.uri.startswith(storage.join(root or "/", ""))
        stored = copy.deepcopy(artifact.mlmd_artifact)
        is_large = bool(root) and stored.ByteSize() > _FEW_BYTES
        for name in (in_file := left_in_file(artifact.uri) if is_large else []):
            stored.custom_properties.pop(name, None)
        entries.append(
            {
                "type": json_format.MessageToDict(artifact.artifact_type),
                "artifact": json_format.MessageToDict(stored),
                "suffix": artifact.uri.removeprefix(root) if inside else None,
                "properties_in_file": bool(in_file),
            }
        )
        readable = _readable_properties(stored) if len(artifacts) == 1 else {}
    return {**readable, _EXACT_KEY: inert_json(entries)}


def from_kfp(carrier: dsl.Artifact) -> list[Artifact]:
    """Undoes `to_metadata`, with each URI moved to where this task finds the files."""
    artifacts = []
    for entry in json.loads(carrier.metadata[_EXACT_KEY]):
        artifact = artifact_from_dicts(entry["type"], entry["artifact"])
        if entry["suffix"] is not None:
            artifact.uri = location(carrier) + entry["suffix"]
        if entry.get("properties_in_file"):
            set_stored_properties(artifact)
        artifact.id = stable_id(artifact.uri)
        artifacts.append(artifact)
    return artifacts


def stable_id(text: str) -> int:
    """Stands in for an MLMD id. It is small enough to pass through a double."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6], "big")


def _readable_properties(stored: Any) -> dict[str, Any]:
    """The plain properties, for KFP's user interface and for native components downstream."""
    readable = {}
    for name, value in (*stored.custom_properties.items(), *stored.properties.items()):
        kind = value.WhichOneof("value")
        if (
            kind in ("int_value", "bool_value")
            or (kind == "double_value" and math.isfinite(value.double_value))
            or (kind == "string_value" and "{{" not in value.string_value)
        ):
            readable[name] = getattr(value, kind)
    return readable
