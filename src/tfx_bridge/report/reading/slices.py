"""TFMA's `MetricsForSlice` records as the `slices` of results.json."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from tfx_bridge.compat.slices import Range
from tfx_bridge.report import text
from tfx_bridge.report.reading.tfma_values import Key, slice_of, value_fields
from tfx_bridge.storage.formats import Json

# Stands in for the metrics of a slice below `min_slice_size`, or beside those with no interval.
_ERROR_KEY = "__ERROR__"


@dataclasses.dataclass
class SliceRecord:
    features: Json
    versus: Json | None
    hidden: str | None = None
    note: str | None = None
    rows: int | None = None
    values: dict[Key, Json] = dataclasses.field(default_factory=dict)
    changes: dict[Key, Json] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        return name_of(self.features, self.versus)


class Slices:
    """Every slice's values, with Overall first and cross slices last."""

    def __init__(self, messages: Iterable[Any], rows: Mapping[str, int]) -> None:
        """`rows` are by the hexadecimal of a serialized `SliceKey`."""
        records: dict[str, SliceRecord] = {}
        keys: dict[bytes, Key] = {}
        for message in messages:
            identity = slice_of(message)
            record = records.setdefault(json.dumps(identity), SliceRecord(*identity))
            if record.versus is None:
                record.rows = rows.get(message.slice_key.SerializeToString().hex())
            for pair in message.metric_keys_and_values:
                if pair.key.name == _ERROR_KEY:
                    record.note = str(value_fields(pair.value).get("data"))
                    continue
                if (raw := pair.key.SerializeToString()) not in keys:
                    keys[raw] = Key.of(pair.key)
                interval = (
                    pair.confidence_interval if pair.HasField("confidence_interval") else None
                )
                target = record.changes if pair.key.is_diff else record.values
                target[keys[raw]] = value_fields(pair.value, interval)
            for name in sorted(message.metrics):
                if name == _ERROR_KEY:
                    record.hidden = message.metrics[name].debug_message
                else:
                    keys[name.encode()] = Key(name)
                    record.values[Key(name)] = value_fields(message.metrics[name])
        self.records = sorted(records.values(), key=_order)
        self.keys = list(dict.fromkeys(keys.values()))
        self._weightings = Counter(key._replace(weighted=None) for key in self.keys)

    def key_fields(self, key: Key) -> Json:
        return key.fields(name_weighting=self._weightings[key._replace(weighted=None)] > 1)

    def as_json(self) -> list[Json]:
        fields = {key: self.key_fields(key) for key in self.keys}
        return [
            {
                "name": record.name,
                "features": record.features,
                "versus": record.versus,
                "hidden": record.hidden,
                "note": record.note,
                "rows": record.rows,
                "metrics": [
                    {**fields[key], **record.values.get(key, {})}
                    | ({"change": record.changes[key]} if key in record.changes else {})
                    for key in {**record.values, **record.changes}
                ],
            }
            for record in self.records
        ]


def name_of(features: Json, versus: Json | None) -> str:
    name = text.slice_name(features)
    return name if versus is None else f"{name} minus {text.slice_name(versus)}"


def _place(value: Any) -> tuple[int, Any]:
    """Numbers come first, then ranges, then text."""
    if not isinstance(value, str):
        return 0, value
    return (1, covered) if (covered := Range.parse(value)) else (2, value)


def _order(record: SliceRecord) -> tuple[Any, ...]:
    def rank(features: Json) -> tuple[Any, ...]:
        return len(features), list(features), list(map(_place, features.values()))

    return record.versus is not None, rank(record.features), rank(record.versus or {})
