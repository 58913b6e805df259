"""Files and versioned manifests. Local paths are handled without importing TensorFlow."""

import json
import os
import uuid
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from tfx_bridge.errors import BridgeError

_Message = TypeVar("_Message", bound=Message)


def location(where: Any) -> str:
    """Returns the absolute path or the URI of a path, a URI or an artifact."""
    path = os.fspath(getattr(where, "uri", where)).removeprefix("file://")
    return path.rstrip("/") if _is_remote(path) else os.path.abspath(path)


def exists(path: str) -> bool:
    return bool(_gfile().exists(path)) if _is_remote(path) else os.path.exists(path)


def size(path: str) -> int | None:
    """Returns the file's length in bytes, or None if it is not there."""
    if not exists(path):
        return None
    return int(_gfile().stat(path).length) if _is_remote(path) else os.path.getsize(path)


def is_folder(path: str) -> bool:
    return bool(_gfile().isdir(path)) if _is_remote(path) else os.path.isdir(path)


def names_in(folder: str) -> list[str]:
    if not is_folder(folder):
        return []
    names = _gfile().listdir(folder) if _is_remote(folder) else os.listdir(folder)
    return sorted(name.rstrip("/") for name in names)


def read(path: str) -> bytes:
    if not _is_remote(path):
        return Path(path).read_bytes()
    with _gfile().GFile(path, "rb") as file:
        return bytes(file.read())


def write(path: str, content: bytes) -> None:
    """Writes the whole file or none of it, and creates its folder."""
    gfile = _gfile()
    gfile.makedirs(os.path.dirname(path))
    # Beam may run a step twice at once, so each writer has a file of its own.
    partial = f"{path}.{uuid.uuid4().hex}.partial"
    with gfile.GFile(partial, "wb") as file:
        file.write(content)
    gfile.rename(partial, path, overwrite=True)


def copy_folder(source: str, target: str) -> None:
    gfile = _gfile()
    gfile.makedirs(target)
    for name in names_in(source):
        if is_folder(f"{source}/{name}"):
            copy_folder(f"{source}/{name}", f"{target}/{name}")
        else:
            gfile.copy(f"{source}/{name}", f"{target}/{name}", overwrite=True)


def write_manifest(path: str, message: Message) -> None:
    fields = json_format.MessageToDict(message, preserving_proto_field_name=True)
    write(path, json.dumps(fields).encode())


def read_manifest(path: str, message: _Message, newest_version: int) -> _Message:
    fields = read_versioned(path, newest_version)
    try:
        return json_format.ParseDict(fields, message, ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise _damaged(path) from error


def read_versioned(path: str, newest_version: int) -> dict[str, Any]:
    """Reads a JSON object whose `format_version` is at most `newest_version`."""
    try:
        fields = json.loads(read(path))
        version = int(fields["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    if version > newest_version:
        raise BridgeError(
            f"{path} has format version {version}, and this tfx-bridge reads up to version "
            f"{newest_version}. Upgrade tfx-bridge."
        )
    return dict(fields)


def _damaged(path: str) -> BridgeError:
    return BridgeError(f"{path} is damaged. Run the component that wrote it again, cache off.")


def _is_remote(path: str) -> bool:
    return "://" in path


def _gfile() -> Any:
    import tensorflow as tf

    return tf.io.gfile
