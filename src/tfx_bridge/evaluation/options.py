"""`Options`: the Evaluator's arguments other than its inputs. Every entry point makes one."""

import dataclasses
import itertools
import json
import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import Any

from tfx_bridge.errors import BridgeError, unknown_name

_MOST_WORST_EXAMPLES, _MOST_BUCKETS = 10_000, 250
# glibc reuses buffers of up to 32 MiB. It maps larger ones anew, at a fault for each page.
_BATCH_BYTES = 30 * 2**20

# Takes an option's name and what was given. Returns the value to use, or refuses it.
_Check = Callable[[str, Any], Any]


def _one_of(*choices: str) -> _Check:
    def check(name: str, given: Any) -> str:
        if given not in choices:
            raise unknown_name(name, str(given), "choices", choices)
        return str(given)

    return check


def _positive(name: str, given: Any) -> int:
    if isinstance(given, bool) or not (isinstance(given, numbers.Real) and float(given) >= 1):
        raise BridgeError(f"{name} must be a positive number, not {given!r}.")
    return int(float(given))


def _positive_or_none(name: str, given: Any) -> int | None:
    return None if given is None else _positive(name, given)


def _flag(name: str, given: Any) -> bool:
    if given not in (True, False):
        raise BridgeError(f"{name} must be True or False, not {given!r}.")
    return bool(given)


def _row_count(name: str, given: Any) -> int:
    is_count = isinstance(given, numbers.Integral) and not isinstance(given, bool)
    if not (is_count and 0 <= given <= _MOST_WORST_EXAMPLES):
        raise BridgeError(
            f"{name} must be a number of rows from 0 to {_MOST_WORST_EXAMPLES:,}, not {given!r}."
        )
    return int(given)


def _feature_name(name: str, given: Any) -> str:
    if not isinstance(given, str):
        raise BridgeError(f"{name} must be the name of a feature, not {given!r}.")
    return given


def _feature_names(name: str, given: Any) -> dict[str, str]:
    if isinstance(given, Mapping):
        found = {k: as_one_name(v) for k, v in given.items()}
        if all(isinstance(each, str) and each for each in (*found, *found.values())):
            return found
    raise BridgeError(
        f"{name} must be a dict from a signature's inputs to features, not {given!r}."
    )


def _distances(name: str, given: Any) -> float | dict[str, float] | None:
    def is_distance(value: Any) -> bool:
        return (
            isinstance(value, numbers.Real)
            and not isinstance(value, bool)
            and 0 <= float(value) <= 1
        )

    if given is None or is_distance(given):
        return None if given is None else float(given)
    by_name = given if isinstance(given, Mapping) else {}
    if by_name and all(isinstance(k, str) and is_distance(v) for k, v in by_name.items()):
        return {feature: float(value) for feature, value in by_name.items()}
    raise BridgeError(
        f"{name} must be a distance from 0 to 1, or a dict of them by feature, not {given!r}."
    )


def _buckets(name: str, given: Any) -> dict[str, int | list[float]]:
    if not isinstance(given, Mapping):
        raise BridgeError(f"{name} must be a dict from features to edges or counts, not {given!r}.")
    return {str(feature): _edges(f"{name}[{feature!r}]", each) for feature, each in given.items()}


def _edges(name: str, given: Any) -> int | list[float]:
    if isinstance(given, numbers.Integral) and 2 <= int(given) <= _MOST_BUCKETS:
        return int(given)
    is_list = isinstance(given, Collection) and not isinstance(given, str | bytes | Mapping)
    if is_list and all(isinstance(each, numbers.Real) for each in given):
        # The first and the last range are open anyway.
        edges = [float(each) for each in given if not math.isinf(each)]
        pairs = itertools.pairwise([-math.inf, *edges])
        if 0 < len(edges) < _MOST_BUCKETS and all(low < high for low, high in pairs):
            return edges
    raise BridgeError(
        f"{name} must be a number of quantiles from 2 to {_MOST_BUCKETS}, or a list of fewer than "
        f"{_MOST_BUCKETS} ascending edges, not {reprlib.repr(given)}."
    )


def _modules(name: str, given: Any) -> str:
    if not isinstance(joined := as_one_name(given), str):
        raise BridgeError(f"{name} must be the name of a module, or a list of them, not {given!r}.")
    return joined.replace(" ", "")


def as_one_name(names: Any) -> Any:
    """Joins a list with commas. Of columns, that names the one feature that has them all."""
    is_list = isinstance(names, Collection) and not isinstance(names, str | bytes | Mapping | Set)
    return ",".join(map(str, names)) if is_list else names


def _option(default: Any, check: _Check) -> Any:
    return dataclasses.field(default=None, metadata={"default": default, "check": check})


@dataclasses.dataclass(frozen=True)
class Options:
    """Checked when it is made. None stands for an option's default.

    Attributes:
        engine: "stock" runs the stock executor. "auto" runs it only for what this Evaluator does
            not support, and "bridge" fails there instead.
        input_features: For each input of the model that is not named after its feature, that
            feature, or a list of the columns that make it.
        custom_ops: The modules that register a SavedModel's ops when they are imported.
        max_batch_bytes: The most memory that one batch of scores, or of a hidden layer, may take.
            By default it is 30 MiB, or more where that makes a model with many classes faster.
        max_fallback_seconds: How long a metric that is fed one example at a time may be expected
            to take before it is refused.
        cut_last_layer: Whether a large last layer may be applied apart from the model, in tiles.
        thresholds_on: With "interval", a threshold holds only if its whole 95% interval does.
        interval_key: A feature, such as a user's id. Rows with one value of it are resampled
            together. It turns intervals on.
        worst_examples: How many of the worst rows to copy into the report.
        max_drift: The distance from its training data past which a drifted feature fails the
            blessing, or a dict of them by feature.
        buckets: For a number that is sliced by range, the edges that start its ranges, or how many
            quantiles it has.
        find_slices: Whether to search for slices where the model is weak or has regressed.
    """

    engine: str = _option("auto", _one_of("auto", "bridge", "stock"))
    input_features: Mapping[str, str] = _option({}, _feature_names)
    custom_ops: str = _option("", _modules)
    max_batch_bytes: int | None = _option(None, _positive_or_none)
    max_fallback_seconds: int = _option(300, _positive)
    cut_last_layer: bool = _option(True, _flag)
    thresholds_on: str = _option("value", _one_of("value", "interval"))
    interval_key: str = _option("", _feature_name)
    worst_examples: int = _option(0, _row_count)
    max_drift: float | Mapping[str, float] | None = _option(None, _distances)
    buckets: Mapping[str, int | Sequence[float]] = _option({}, _buckets)
    find_slices: bool = _option(False, _flag)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            given = getattr(self, field.name)
            value = _DEFAULTS[field.name] if given is None else given
            object.__setattr__(self, field.name, field.metadata["check"](field.name, value))

    @property
    def batch_bytes(self) -> int:
        return self.max_batch_bytes or _BATCH_BYTES

    @staticmethod
    def from_properties(properties: Mapping[str, Any]) -> "Options":
        """Undoes `properties`. Some runners pass a number as a float or as text."""
        given = {name: properties[name] for name in _DEFAULTS if properties.get(name) is not None}
        return Options(**{name: _decoded(name, value) for name, value in given.items()})

    def properties(self) -> dict[str, int | str]:
        """Returns execution properties. Defaults are left out, so that earlier runs stay cached."""
        changed = {k: v for k, v in vars(self).items() if v != _DEFAULTS[k]}
        return {name: _encoded(value) for name, value in changed.items()}


_DEFAULTS = {field.name: field.metadata["default"] for field in dataclasses.fields(Options)}
PROPERTY_TYPES = {
    field.name: int if field.type in (int, bool, int | None) else str
    for field in dataclasses.fields(Options)
}


def _encoded(value: Any) -> int | str:
    if isinstance(value, Mapping | float):
        return json.dumps(value, sort_keys=True)
    return value if isinstance(value, str) else int(value)


def _decoded(name: str, value: Any) -> Any:
    if PROPERTY_TYPES[name] is int or isinstance(_DEFAULTS[name], str):
        return PROPERTY_TYPES[name](value)
    try:
        return json.loads(value or "null") if isinstance(value, str) else value
    except ValueError:
        return value
