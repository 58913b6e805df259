"""A C kernel that reduces many classes' scores, or a last layer's without ever storing them.

It is optional. Where `INSTRUCTIONS` is None, its callers use NumPy, and `WHY_NOT` is the reason.
"""

import importlib
import zlib
from pathlib import Path
from typing import Any

import numpy as np

# What one position's scores show, as tally.h lays it out. `total` is the sum of the scores, or of
# `exp(logit - best)`. `above` counts the scores over `high`, and `not_below` those from `low` up.
TALLY = np.dtype(
    [("total", "f8")]
    + [(name, "i8") for name in ("label", "predicted", "above", "not_below")]
    + [(name, "f4") for name in ("true", "low", "high", "best", "second", "best_margin")]
)
INSTRUCTION_SETS = ("AVX-512", "AVX2")


def _load() -> tuple[Any, str | None, str | None]:
    # Python imports only a file that is named for its own version and platform. So a copy that
    # was staged for Beam's workers from another kind of machine is never run.
    try:
        compiled = importlib.import_module(f"{__name__}._compiled")
    except ModuleNotFoundError:
        return None, None, "it was not built for this Python and platform"
    except ImportError as error:
        return None, None, f"it cannot be loaded ({error})"
    # A checkout keeps its built file when the source changes.
    sources = sorted(Path(__file__).parent.glob("*.[ch]"))
    if zlib.crc32(b"".join(map(Path.read_bytes, sources))) != compiled.SOURCE_CHECKSUM:
        return None, None, "it was built from another version of its source"
    best = next(filter(compiled.supports, INSTRUCTION_SETS), None)
    return compiled, best, None if best else "this processor has no AVX2"


_COMPILED, INSTRUCTIONS, WHY_NOT = _load()


def takes(array: np.ndarray) -> bool:
    """Whether the kernel can read these scores or weights where they are."""
    is_plain = array.dtype == np.float32 and array.flags.c_contiguous and array.flags.aligned
    return INSTRUCTIONS is not None and is_plain and array.size > 0


def of_scores(
    scores: np.ndarray, positions: np.ndarray, labels: np.ndarray, *, are_logits: bool
) -> np.ndarray:
    """Returns a `TALLY` for the rows `positions` of `scores`. `low` and `high` are the label's."""
    tally, indices = np.zeros(len(labels), TALLY), map(_as_indices, (positions, labels))
    _COMPILED.of_scores(INSTRUCTIONS, tally, scores, scores.shape[1], *indices, are_logits)
    return tally


def of_layer(
    states: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    *,
    class_axis: int,
    rounding: float,
    slack: float,
) -> np.ndarray:
    """Returns a `TALLY` of the logits for each of the `states`.

    A logit's margin is `slack`, plus `rounding` times the sum of its terms' magnitudes. `low` and
    `high` are that far from the label's logit.
    """
    tally = np.zeros(len(labels), TALLY)
    states, bias = (np.ascontiguousarray(each, np.float32) for each in (states, bias))
    arrays = tally, states, _as_indices(labels), weights, bias
    _COMPILED.of_layer(INSTRUCTIONS, *arrays, class_axis, rounding, slack)
    return tally


def _as_indices(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.int64)
