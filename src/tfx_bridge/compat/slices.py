"""Which slices a `SlicingSpec` means. TFMA's matcher reads "007" as 7, and misses the float 0.1."""

import contextlib
from typing import Any

import numpy as np

# The value of a slice's feature in the rows that lack it, or have NaN.
MISSING = "<missing>"


def is_value(text: str, value: Any) -> bool:
    """Whether a spec's text means this value of a feature."""
    if isinstance(value, str):
        return text == value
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
