"""Users' values as short JSON."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfx_bridge.examples.example_format import FeatureValues
from tfx_bridge.storage.formats import Json

_MOST_FEATURES, _MOST_VALUES = 200, 20
_LONGEST_TEXT, _LONGEST_IN_A_LIST, _BYTES_SHOWN = 500, 100, 8


def features(row: Mapping[str, FeatureValues]) -> Json:
    names = sorted(row)
    shown = {text(name.encode()): _feature(row[name]) for name in names[:_MOST_FEATURES]}
    return shown | ({"…": f"{len(names):,} features"} if len(names) > _MOST_FEATURES else {})


def cut(values: Any, convert: Callable[[Any], list[Any]]) -> list[Any]:
    more = [f"… ({len(values):,} values)"] if len(values) > _MOST_VALUES else []
    return convert(values[:_MOST_VALUES]) + more


def number(value: float) -> float | str:
    return value if math.isfinite(value) else json.dumps(value)


def numbers(values: np.ndarray) -> list[Any]:
    """A float32 keeps only the digits that it has: 0.1, not 0.10000000149."""
    if values.dtype.kind != "f":
        return values.tolist()
    return [number(float(each)) for each in values.astype(str)]


def token(value: Any) -> Any:
    raw = value.encode() if isinstance(value, str) else value
    return text(raw) if isinstance(raw, bytes) else value


def text(raw: bytes, longest: int = _LONGEST_TEXT) -> str:
    try:
        whole = raw.decode()
    except UnicodeDecodeError:
        return f"0x{raw[:_BYTES_SHOWN].hex()}{'…' * (len(raw) > _BYTES_SHOWN)} ({len(raw):,} bytes)"
    return whole if len(whole) <= longest else f"{whole[:longest]}… ({len(whole):,} characters)"


def _feature(feature: FeatureValues) -> Any:
    dtype, values = feature
    if dtype == "string":
        longest = _LONGEST_TEXT if len(values) == 1 else _LONGEST_IN_A_LIST
        shown = cut(values, lambda first: [text(each, longest) for each in first])
    else:
        shown = cut(values, lambda first: numbers(np.array(first, dtype)))
    return shown[0] if len(shown) == 1 else shown
