"""Where a save lives: a path, a KFP artifact or a TFX artifact. Neither library is imported."""

import os
from collections.abc import Mapping
from typing import Any

from tfx_bridge.errors import BridgeError


def folder_of(where: Any) -> str:
    where = _only_one(where)
    if isinstance(where, str | bytes | os.PathLike):
        folder = os.fsdecode(where)
    elif isinstance(getattr(where, "uri", None), str):
        folder = _artifact_folder(where)
    else:
        raise BridgeError(
            f"Expected a path, a KFP artifact or a TFX artifact, and got a {type(where).__name__}. "
            "Saving takes the data first and the place second; a channel or a task's output "
            "becomes an artifact only inside the component that it is wired to."
        )
    if not folder:
        raise BridgeError("The path, or the artifact's uri, is empty.")
    return folder if "://" in folder else os.path.abspath(folder)


def annotate(where: Any, metadata: Mapping[str, int | str]) -> None:
    """Shows `metadata` on an artifact. A plain path has nowhere to show it."""
    where = _only_one(where)
    if hasattr(where, "set_int_custom_property"):
        for name, value in metadata.items():
            if isinstance(value, int):
                where.set_int_custom_property(name, value)
            else:
                where.set_string_custom_property(name, value)
    elif isinstance(getattr(where, "metadata", None), dict):
        where.metadata.update(metadata)


def read_bytes(path: str) -> bytes | None:
    """A file's content, or None if there is no such file."""
    if size_of(path) is None:
        return None
    with _gfile().GFile(path, "rb") if "://" in path else open(path, "rb") as file:
        return bytes(file.read())


def size_of(path: str) -> int | None:
    """A file's size, or None if there is no such file."""
    if "://" in path:
        return int(_gfile().stat(path).length) if _gfile().exists(path) else None
    return os.path.getsize(path) if os.path.isfile(path) else None


def _gfile() -> Any:
    # Imported late, so that a local manifest can be read without loading TensorFlow.
    import tensorflow as tf

    return tf.io.gfile


def _only_one(where: Any) -> Any:
    """Executors and `fn_args.extra_inputs` give artifacts in lists."""
    if not isinstance(where, list):
        return where
    if len(where) != 1:
        raise BridgeError(f"Expected one artifact, and got a list of {len(where)}.")
    return where[0]


def _artifact_folder(artifact: Any) -> str:
    # KFP copies or mounts an artifact at `path`. Outside a task only the bucket itself has it.
    path = getattr(artifact, "path", None)
    if not path or (artifact.uri.startswith("gs://") and not os.path.isdir(os.path.dirname(path))):
        return str(artifact.uri)
    return str(path)
