"""TFMA's keys and values as JSON."""

import json
import math
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import json_format

from tfx_bridge.report.folder import strict
from tfx_bridge.storage.formats import Json

_AGGREGATIONS = ("micro_average", "macro_average", "weighted_macro_average")
_CLASS_FIELDS = {"id", "precision", "recall", "f1", "support", "predicted"}
_MATRIX_FIELDS = ("true_positives", "false_positives", "true_negatives", "false_negatives")


class Key(NamedTuple):
    """A `MetricKey`, hashable and without `is_diff`."""

    name: str
    model: str = ""
    output: str = ""
    class_id: int | None = None
    k: int | None = None
    top_k: int | None = None
    aggregation: str | None = None
    weighted: bool | None = None

    @classmethod
    def of(cls, key: Any) -> "Key":
        class_id, k, top_k = (optional(key.sub_key, name) for name in ("class_id", "k", "top_k"))
        return cls(
            key.name,
            key.model_name,
            key.output_name,
            class_id,
            k,
            top_k,
            aggregation_of(key.aggregation_type),
            optional(key, "example_weighted"),
        )

    def fields(self, name_weighting: bool = False) -> Json:
        """Returns the key's part of an entry. `metric` is the name with what qualifies it."""
        qualifiers = [
            self.aggregation,
            self.k is not None and f"k={self.k}",
            self.top_k is not None and f"top_k={self.top_k}",
            name_weighting and {True: "weighted", False: "unweighted", None: ""}[self.weighted],
        ]
        listed = ", ".join(str(each) for each in qualifiers if each)
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return {"metric": f"{self.name}[{listed}]" if listed else self.name, **given}


def optional(message: Any, field: str) -> Any:
    """Returns the value in a wrapper such as `DoubleValue`, or None if it is not set."""
    return getattr(message, field).value if message.HasField(field) else None


def aggregation_of(message: Any) -> str | None:
    return next((name for name in _AGGREGATIONS if getattr(message, name)), None)


def slice_features(slice_key: Any) -> Json:
    features: Json = {}
    for single in slice_key.single_slice_keys:
        kind = single.WhichOneof("kind")
        if kind == "int64_value":
            features[single.column] = single.int64_value
        elif kind == "float_value":
            # As float32 prints it: 0.1, not 0.10000000149.
            shortest = str(np.float32(single.float_value))
            features[single.column] = float(shortest) if np.isfinite(float(shortest)) else shortest
        else:
            features[single.column] = _text(single.bytes_value)
    return features


def slice_of(message: Any) -> tuple[Json, Json | None]:
    """Returns a slice's features and, for a cross slice, those of the slice taken from it."""
    if message.HasField("cross_slice_key"):
        key = message.cross_slice_key
        return slice_features(key.baseline_slice_key), slice_features(key.comparison_slice_key)
    return slice_features(message.slice_key), None


def number_fields(value: float) -> Json:
    if math.isfinite(value):
        return {"value": value}
    return {"value": None, "non_finite": json.dumps(value)}


def value_fields(value: Any, interval: Any = None) -> Json:
    """Returns `value` and its interval for a number, and `kind` and `data` for anything else."""
    number = _number(value)
    if number is None:
        kind, data = _structure(value)
        return {"kind": kind, "data": strict(data)}
    fields = number_fields(number)
    if interval is not None:
        bounds = [_number(interval.lower_bound), _number(interval.upper_bound)]
    elif value.HasField("bounded_value"):
        bounds = [optional(value.bounded_value, name) for name in ("lower_bound", "upper_bound")]
    else:
        return fields
    fields["lower"], fields["upper"] = strict(bounds)
    return fields


def class_matrices(message: Any) -> list[Json]:
    return [
        {
            "threshold": matrix.threshold,
            "entries": [
                {
                    "actual": entry.actual_class_id,
                    "predicted": entry.predicted_class_id,
                    "count": entry.num_weighted_examples,
                }
                for entry in matrix.entries
            ],
        }
        for matrix in message.matrices
    ]


def _number(value: Any) -> float | None:
    match value.WhichOneof("type"):
        case "double_value":
            return float(value.double_value.value)
        case "bounded_value":
            return float(value.bounded_value.value.value)
        case "t_distribution_value":
            return float(value.t_distribution_value.unsampled_value.value)
        case "array_value":
            numbers = _array_numbers(value.array_value)
            return float(numbers[0]) if len(numbers) == 1 else None
    return None


def _structure(value: Any) -> tuple[str, Any]:
    match kind := value.WhichOneof("type"):
        case "bytes_value":
            return _table_or_text(_text(value.bytes_value))
        case "array_value":
            array = value.array_value
            items = _array_numbers(array) or list(map(_text, array.bytes_values))
            fits = math.prod(array.shape) == len(items)
            return "array", np.array(items, object).reshape(array.shape).tolist() if fits else items
        case "confusion_matrix_at_thresholds":
            return "confusion_matrices", [
                {name: getattr(matrix, name) for name in ("threshold", *_MATRIX_FIELDS)}
                for matrix in value.confusion_matrix_at_thresholds.matrices
            ]
        case "multi_class_confusion_matrix_at_thresholds":
            return "class_matrices", class_matrices(getattr(value, kind))
        case "debug_message":
            return "text", value.debug_message
        case "unknown_type":
            return "text", _text(value.unknown_type.value)
    return "other", json_format.MessageToDict(value, preserving_proto_field_name=True)


def _table_or_text(text: str) -> tuple[str, Any]:
    """Users may rename our tables, so they are known by their shape."""
    try:
        table = json.loads(text)
    except (ValueError, RecursionError):
        return "text", text
    if isinstance(table, dict):
        if all(isinstance(row, dict) and row.keys() >= _CLASS_FIELDS for row in table.values()):
            return "per_class", table
        if table.keys() == {"pairs", "undercount"}:
            return "confusions", table
    return "text", text


def _array_numbers(array: Any) -> list[Any]:
    return [*array.int32_values, *array.int64_values, *array.float32_values, *array.float64_values]


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "backslashreplace")
