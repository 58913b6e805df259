"""Refuses a baseline whose answers show that it means something else by the label.

Scored on the wrong order of classes, or in the wrong units, it would lose to any candidate.
"""

import math
from typing import NamedTuple

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.storage.formats import Json

# In standard errors.
_BEYOND_CHANCE = 4
_FIX = (
    "Train it with tfx_bridge's Trainer and bundle=, so that it has a record of its label, or run "
    "once without baseline_model."
)


class Fit(NamedTuple):
    """Of one score a position. `sums` are those of the products of 1, the label and the score."""

    sums: np.ndarray

    @property
    def correlation(self) -> float:
        (own, both), (_, other) = self._covariance
        return both / math.sqrt(own * other) if own > 0 and other > 0 else 0.0

    @property
    def is_beyond_chance(self) -> bool:
        return abs(self.correlation) * math.sqrt(self.sums[0, 0]) > _BEYOND_CHANCE

    @property
    def squared_error(self) -> float:
        return (self.sums[1, 1] - 2 * self.sums[1, 2] + self.sums[2, 2]) / self.sums[0, 0]

    @property
    def error_if_rescaled(self) -> float:
        return self._covariance[0, 0] * (1 - self.correlation**2)

    @property
    def _covariance(self) -> np.ndarray:
        means = self.sums / self.sums[0, 0]
        return means[1:, 1:] - np.outer(means[0, 1:], means[0, 1:])


def check_class_order(candidate: Json, baseline: Json, *, may_have_moved: bool) -> None:
    """Takes two labels of details.json.

    Unless the ids `may_have_moved`, a baseline that would lose in any order is merely bad.
    """
    hits = {name: _hits(row) for name, row in (baseline["per_class"] or {}).items()}
    moved: dict[str, Json] = {}
    seen: set[tuple[str, str]] = set()
    # From the commonest down, so a pair comes before the others of its label and its prediction.
    for pair in (baseline["top_confusions"] or {"pairs": ()})["pairs"]:
        sides = {("actual", pair["actual"]), ("predicted", pair["predicted"])}
        count, right = pair["count"], max(hits.get(name, 0) for _, name in sides)
        if seen.isdisjoint(sides) and count - right > (_BEYOND_CHANCE - 1) * math.sqrt(
            count + right
        ):
            moved[pair["actual"]] = pair
        seen |= sides
    if len(moved) < 2:
        return
    reordered = sum(moved[name]["count"] if name in moved else n for name, n in hits.items())
    if may_have_moved or reordered > sum(map(_hits, (candidate["per_class"] or {}).values())):
        first, second, *_ = (f"{p['predicted']!r} for {p['actual']!r}" for p in moved.values())
        raise _other_order(baseline["key"], f"it mostly says {first}, and {second}")


def check_direction(
    key: str, candidate: Fit | None, baseline: Fit, *, may_have_moved: bool
) -> None:
    """For a binary label."""
    would_win = candidate is None or -baseline.correlation > candidate.correlation + 1e-4
    if baseline.correlation < 0 and baseline.is_beyond_chance and (may_have_moved or would_win):
        raise _other_order(key, "its scores are higher for the negatives than for the positives")


def check_units(key: str, candidate: Fit, baseline: Fit) -> None:
    """For a regression target that Transform made."""
    best = baseline.error_if_rescaled
    is_far_off = 4 * best < baseline.squared_error and best < candidate.squared_error
    if is_far_off and baseline.is_beyond_chance:
        raise BridgeError(
            f"The baseline was taken to predict label {key!r} in today's units, and the rows "
            f"contradict that: rescaled, it would beat the candidate. {_FIX}"
        )


def _hits(row: Json) -> float:
    return round((row["recall"] or 0) * row["support"], 6)


def _other_order(key: str, evidence: str) -> BridgeError:
    return BridgeError(
        f"The baseline was taken to have the classes of label {key!r} in the candidate's order, "
        f"and the rows contradict that: {evidence}. {_FIX} An output named 'classes' also gives "
        "a model's order."
    )
