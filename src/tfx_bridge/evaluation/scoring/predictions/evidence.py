"""What the values of an output, and of its label, show. The flags of all steps are joined."""

import enum

import numpy as np

from tfx_bridge.metrics.reductions import SUM_TOLERANCE


class Evidence(enum.Flag):
    """Each flag is something that was seen at least once, so the order of rows cannot matter."""

    NOTHING = 0
    OUTSIDE_UNIT_RANGE = enum.auto()
    NEGATIVE = enum.auto()
    NOT_A_DISTRIBUTION = enum.auto()
    FRACTION = enum.auto()  # A score strictly between 0 and 1.
    HALF_OR_MORE = enum.auto()  # Among scores that are all from 0 to 1.
    ENDS_AT_ZERO = enum.auto()  # The highest of the first rows' scores is 0, or just below.
    FILLS_UNIT_RANGE = enum.auto()  # Those scores come near 0 and 1, and pass neither.
    LABEL_NOT_BINARY = enum.auto()
    SEVERAL_LABELS = enum.auto()  # In one row.
    SEVERAL_OUTPUTS = enum.auto()
    SEVERAL_WEIGHTS = enum.auto()  # Or values of the mask.
    SEVERAL_TARGETS = enum.auto()  # At one position.
    # Of a model that gives ids:
    SEVERAL_IDS = enum.auto()  # In one row, unless it is declared to give one.
    NO_ID = enum.auto()  # At a position that counts.
    PAST_THE_LABEL = enum.auto()
    UNNAMED_CLASS = enum.auto()

    def given(self, is_seen: object) -> "Evidence":
        return self if is_seen else Evidence.NOTHING


def evidence_in(output: np.ndarray, positions: np.ndarray) -> Evidence:
    """Looks at the rows `positions` of an aligned output."""
    outside = Evidence.OUTSIDE_UNIT_RANGE | Evidence.NOT_A_DISTRIBUTION
    # Logits nearly always show themselves in the first position, which spares reading the rest.
    for chosen in (positions[:1], positions):
        scores = output if len(chosen) == len(output) else output[chosen]
        if scores.min(initial=0) < 0:
            return outside | Evidence.NEGATIVE
    if (highest := scores.max(initial=0)) > 1 + 1e-6:
        return outside
    has_fraction = any(((each > 0) & (each < 1)).any() for each in (scores[:1], scores))
    seen = Evidence.FRACTION.given(has_fraction) | Evidence.HALF_OR_MORE.given(highest >= 0.5)
    return seen | evidence_in_sums(scores.sum(axis=1), output)


def evidence_in_sums(totals: np.ndarray, output: np.ndarray) -> Evidence:
    is_off = (np.abs(totals - 1) > SUM_TOLERANCE) | (output.shape[1] == 1)
    return Evidence.NOT_A_DISTRIBUTION.given(is_off.any())
