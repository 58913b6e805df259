"""Calls the kernel on arrays. Each function returns a `TALLY` for each position."""

import numpy as np

from tfx_bridge import kernel

# What one position's scores show, as tally.h lays it out. `total` is the sum of the scores, or of
# `exp(logit - best)`. `above` counts the scores over `high`, and `not_below` those from `low` up.
TALLY = np.dtype(
    [("total", "f8")]
    + [(name, "i8") for name in ("label", "predicted", "above", "not_below")]
    + [(name, "f4") for name in ("true", "low", "high", "best", "second", "best_margin")]
)


def takes(array: np.ndarray) -> bool:
    """Whether the kernel can read these scores or weights where they are."""
    is_plain = array.dtype == np.float32 and array.flags.c_contiguous and array.flags.aligned
    return kernel.INSTRUCTIONS is not None and is_plain and array.size > 0


def of_scores(
    scores: np.ndarray, positions: np.ndarray, labels: np.ndarray, *, are_logits: bool
) -> np.ndarray:
    """Returns a `TALLY` for the rows `positions` of `scores`. `low` and `high` are the label's."""
    tally, indices = np.zeros(len(labels), TALLY), map(_as_indices, (positions, labels))
    kernel.COMPILED.of_scores(
        kernel.INSTRUCTIONS, tally, scores, scores.shape[1], *indices, are_logits
    )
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
    kernel.COMPILED.of_layer(kernel.INSTRUCTIONS, *arrays, class_axis, rounding, slack)
    return tally


def _as_indices(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.int64)
