"""Nests of tensor specs as JSON and as text. Reading one back runs no code and imports nothing."""

import collections
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfx_bridge.data.rows import NONE_SPEC
from tfx_bridge.errors import BridgeError


def to_json(spec: Any) -> dict[str, Any]:
    if isinstance(spec, Mapping):
        kind = "ordered_dict" if isinstance(spec, collections.OrderedDict) else "dict"
        keys = [_key_to_json(key) for key in spec]
        return {"kind": kind, "keys": keys, "items": [to_json(item) for item in spec.values()]}
    if isinstance(spec, tuple | list):
        items = [to_json(item) for item in spec]
        if hasattr(spec, "_fields"):
            name = type(spec).__name__
            return {"kind": "namedtuple", "name": name, "keys": spec._fields, "items": items}
        return {"kind": "tuple" if isinstance(spec, tuple) else "list", "items": items}
    if not isinstance(spec, tf.TypeSpec):
        raise BridgeError(
            f"A {type(spec).__name__} cannot be saved, as only its own code could rebuild it. "
            "Turn it into a dict, a tuple or a namedtuple first."
        )
    if spec == NONE_SPEC:
        return {"kind": "none"}
    shape = None if spec.shape.rank is None else spec.shape.as_list()
    leaf = {"dtype": spec.dtype.name, "shape": shape}
    if isinstance(spec, tf.RaggedTensorSpec):
        splits = spec.row_splits_dtype.name
        return {"kind": "ragged", **leaf, "ragged_rank": spec.ragged_rank, "splits_dtype": splits}
    if isinstance(spec, tf.SparseTensorSpec):
        return {"kind": "sparse", **leaf}
    return {"kind": "dense", **leaf, "name": spec.name}


def from_json(node: Mapping[str, Any]) -> Any:
    items = [from_json(item) for item in node.get("items", ())]
    match node["kind"]:
        case "dict" | "ordered_dict" as kind:
            pairs = zip(map(_key_from_json, node["keys"]), items, strict=True)
            return dict(pairs) if kind == "dict" else collections.OrderedDict(pairs)
        case "namedtuple":
            named: Any = collections.namedtuple
            return named(node["name"], node["keys"], rename=True)(*items)
        case "tuple":
            return tuple(items)
        case "list":
            return items
        case "none":
            return NONE_SPEC
        case "ragged":
            return tf.RaggedTensorSpec(
                node["shape"], node["dtype"], node["ragged_rank"], node["splits_dtype"]
            )
        case "sparse":
            return tf.SparseTensorSpec(node["shape"], node["dtype"])
    return tf.TensorSpec(node["shape"], node["dtype"], node["name"])


def to_text(spec: Any) -> str:
    """One line for people, such as `({'ids': ragged int64[?, ?]}, float32[])`."""
    if isinstance(spec, Mapping):
        return "{" + ", ".join(f"{key!r}: {to_text(item)}" for key, item in spec.items()) + "}"
    if hasattr(spec, "_fields"):
        fields = (f"{name}={to_text(getattr(spec, name))}" for name in spec._fields)
        return f"{type(spec).__name__}({', '.join(fields)})"
    if isinstance(spec, tuple | list):
        items = ", ".join(map(to_text, spec))
        return f"({items})" if isinstance(spec, tuple) else f"[{items}]"
    leaf = to_json(spec)
    if leaf["kind"] == "none":
        return "None"
    dims = ["..."] if leaf["shape"] is None else ["?" if d is None else d for d in leaf["shape"]]
    return f"{leaf['kind']} {leaf['dtype']}[{', '.join(map(str, dims))}]".removeprefix("dense ")


def _key_to_json(key: Any) -> Any:
    if isinstance(key, bytes):
        return {"hex": key.hex()}
    if isinstance(key, tuple):
        return [_key_to_json(part) for part in key]
    if isinstance(key, str | int | float):
        return key
    raise BridgeError(f"The dict key {key!r} cannot be saved. Use strings or Python numbers.")


def _key_from_json(key: Any) -> Any:
    if isinstance(key, dict):
        return bytes.fromhex(key["hex"])
    return tuple(map(_key_from_json, key)) if isinstance(key, list) else key
