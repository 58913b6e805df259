"""`fn_args.model_properties`, on their way to the Model artifact.

They go through a file, because what a cloud training job sets on an artifact does not come back.
"""

import json
import math
from collections.abc import Mapping
from typing import Any

from tfx_bridge import storage
from tfx_bridge.bundle.model_record import set_stored_properties
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage.formats import MODEL_PROPERTIES

# TFX keeps its own facts about an artifact under these names.
_RESERVED = ("is_external", "name", "pipeline_name", "producer_component", "state", "tfx_version")
# Vertex AI carries integers as doubles.
_LARGEST_EXACT_INTEGER = 2**53
# Vertex AI allows 200 KB of metadata on an artifact, and TFX adds a little of its own.
_MOST_BYTES = 199_000


class ModelProperties(dict[str, Any]):
    """A dict that refuses at once what could not be stored when training has ended."""

    _bytes_at_most = 0

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __ior__(self, other: Any) -> "ModelProperties":  # type: ignore[override, misc]
        self.update(other)
        return self

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def update(self, /, *args: Any, **kwargs: Any) -> None:
        given = dict(*args, **kwargs)
        at_most = self._bytes_at_most + _size(storable(given))
        # Measuring everything each time would make a loop over many names slow.
        self._bytes_at_most = at_most if at_most <= _MOST_BYTES else _size(storable(self | given))
        super().update(given)


def storable(properties: Any) -> dict[str, int | float | str]:
    """Returns the properties in a form that every runner can store, or raises a BridgeError."""
    if not isinstance(properties, Mapping):
        raise BridgeError(f"fn_args.model_properties must be a dict, not {properties!r}.")
    stored = {name: _storable(name, value) for name, value in properties.items()}
    if (size := _size(stored)) > _MOST_BYTES:
        largest = max(stored, key=lambda name: len(str(stored[name])))
        raise BridgeError(
            f"model_properties would take {size:,} bytes, and the limit is {_MOST_BYTES:,}, since "
            f"Vertex AI allows 200 KB on an artifact. The largest is {largest!r}. Write large "
            "values to a file under fn_args.model_run_dir."
        )
    return stored


def write_model_properties(model_uri: str, properties: Mapping[str, Any]) -> None:
    if stored := storable(properties):
        MODEL_PROPERTIES.write(storage.location(model_uri), {"properties": stored})


def publish_model_properties(model: Any) -> None:
    """Sets what `write_model_properties` left in a Model artifact as its custom properties."""
    if MODEL_PROPERTIES.is_in(storage.location(model)):
        set_stored_properties(model)


def _size(stored: Any) -> int:
    return len(json.dumps(stored, ensure_ascii=False).encode())


def _storable(name: Any, value: Any) -> int | float | str:
    """Returns the nearest value that every runner can store."""
    if not isinstance(name, str) or not name or name in _RESERVED:
        raise BridgeError(
            f"model_properties cannot have the name {name!r}. Use a string other than {_RESERVED}."
        )
    try:
        text = json.dumps(value, default=_plain)
        plain = json.loads(text)
        _size([name, plain])  # Fails on text that is not valid Unicode.
    except (TypeError, ValueError) as error:
        raise BridgeError(
            f"model_properties[{name!r}] cannot be stored: {error}. Use a number, a string, a "
            "bool, or a list or dict of them."
        ) from error
    # Bools become 0 and 1: a bool property crashes the output of a Vertex AI task.
    if isinstance(plain, int) and abs(plain) <= _LARGEST_EXACT_INTEGER:
        return int(plain)
    if isinstance(plain, str) or (isinstance(plain, float) and math.isfinite(plain)):
        return plain
    return text


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode()
    for conversion in ("tolist", "numpy", "__fspath__"):
        if hasattr(value, conversion):
            return getattr(value, conversion)()
    raise TypeError(f"it holds a {type(value).__name__}")
