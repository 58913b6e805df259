"""Paths and URIs as text. Every one is joined and split here, since a bucket keeps "//"."""

import os
import posixpath
import re
from typing import Any

from tfx_bridge.errors import BridgeError

join = posixpath.join
parent = posixpath.dirname
name_of = posixpath.basename


def is_remote(path: str) -> bool:
    return "://" in path


def scheme_of(path: str) -> str:
    match = re.match(r"([A-Za-z][\w.+-]*)://", path)
    return match[1] if match else ""


def in_cloud_storage(path: str) -> bool:
    return scheme_of(path) == "gs"


def location(where: Any) -> str:
    """Returns the absolute path or the URI of a path, a URI, a KFP artifact or a TFX artifact."""
    where = only_artifact(where)
    if isinstance(where, str | bytes | os.PathLike):
        path = os.fsdecode(where)
    elif isinstance(getattr(where, "uri", None), str):
        # KFP copies or mounts an artifact at `path`. Outside a task only the bucket itself has it.
        path = where.path if isinstance(getattr(where, "path", None), str) else ""
        if not path or (in_cloud_storage(where.uri) and not os.path.isdir(parent(path))):
            path = where.uri
    else:
        raise BridgeError(
            f"Expected a path, a KFP artifact or a TFX artifact, and got a {type(where).__name__}. "
            "Saving takes the data first and the place second; a channel or a task's output "
            "becomes an artifact only inside the component that it is wired to."
        )
    if not path:
        raise BridgeError("The path, or the artifact's uri, is empty.")
    scheme, mark, rest = path.removeprefix("file://").rpartition("://")
    return scheme + mark + rest.rstrip("/") if mark else os.path.abspath(rest)


def only_artifact(where: Any) -> Any:
    """Executors and `fn_args.extra_inputs` give artifacts in lists."""
    if isinstance(where, list) and len(where) != 1:
        raise BridgeError(f"Expected one artifact, and got a list of {len(where)}.")
    return where[0] if isinstance(where, list) else where
