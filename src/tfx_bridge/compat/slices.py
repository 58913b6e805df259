"""Which slices a `SlicingSpec` means. TFMA's matcher reads "007" as 7, and misses the float 0.1."""

import contextlib
import math
import re
from typing import Any, NamedTuple

import numpy as np

# The value of a slice's feature in the rows that lack it, or have NaN.
MISSING = "<missing>"
_RANGE = re.compile(r"\s*([\[(])([^,]+),([^,]+)([\])])\s*")


class Range(NamedTuple):
    """As a slice's value it is written "[20,40)". An infinite end is no bound at all."""

    low: float
    high: float
    has_low: bool = True
    has_high: bool = False

    @staticmethod
    def parse(text: str) -> "Range | None":
        with contextlib.suppress(ValueError):
            if match := _RANGE.fullmatch(text):
                found = Range(float(match[2]), float(match[3]), match[1] == "[", match[4] == "]")
                is_point = found.low == found.high and found.has_low and found.has_high
                return found if found.low < found.high or is_point else None
        return None

    def __str__(self) -> str:
        start = "[" if self.has_low and self.low > -math.inf else "("
        end = "]" if self.has_high and self.high < math.inf else ")"
        return f"{start}{_digits(self.low)},{_digits(self.high)}{end}"

    def in_words(self, name: str) -> str:
        low, high = _digits(self.low), _digits(self.high)
        if self.low == self.high:
            return f"{name} = {low}"
        if self.high == math.inf:
            is_all = self.low == -math.inf
            return f"{name} is not missing" if is_all else f"{name} {'>≥'[self.has_low]} {low}"
        start = "" if self.low == -math.inf else f"{low} {'<≤'[self.has_low]} "
        return f"{start}{name} {'<≤'[self.has_high]} {high}"


def _digits(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")


def is_number(text: str) -> bool:
    with contextlib.suppress(ValueError):
        return math.isfinite(float(text))
    return False


def is_value(text: str, value: Any) -> bool:
    """Whether a spec's text means this value of a feature."""
    if isinstance(value, str):
        return text == value or (
            (covered := Range.parse(text)) is not None and str(covered) == value
        )
    with contextlib.suppress(ValueError), np.errstate(over="ignore"):
        if isinstance(value, float):
            return bool(np.float32(text) == np.float32(value))
        return bool((float(text) if "." in text else int(text)) == value)
    return False


def is_slice_of(key: tuple, spec: Any) -> bool:
    values = dict(key)
    return values.keys() == {*spec.feature_keys, *spec.feature_values} and all(
        is_value(text, values[name]) for name, text in spec.feature_values.items()
    )


def is_gated_by(key: tuple, spec: Any | None) -> bool:
    """None stands for every slice. Rows that lack a feature are meant only where they are named."""
    missing = {name for name, value in key if value == MISSING}
    if spec is None:
        return not missing
    return is_slice_of(key, spec) and missing <= set(spec.feature_values)


def is_cross_gated_by(first: tuple, second: tuple, cross: Any) -> bool:
    others = cross.slicing_specs
    return is_gated_by(first, cross.baseline_spec) and any(is_gated_by(second, s) for s in others)
