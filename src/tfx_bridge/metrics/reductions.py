"""Reduces `[positions, classes]` scores to a few numbers a position, with Keras's conventions.

This is the hot loop. It reads the model's output in place: with the C kernel, or with NumPy in
chunks that stay in the CPU's cache between passes.
"""

from typing import NamedTuple

import numpy as np

from tfx_bridge.kernel import tally as kernel
from tfx_bridge.metrics.outcomes import Columns, Need
from tfx_bridge.threads import even_spans, in_threads

# How far probabilities may be from adding up to 1. It allows for a softmax in half precision.
SUM_TOLERANCE = 0.02
_CHUNK_BYTES, _SPAN_BYTES = 2**20, 2**22
# Past a few threads, memory is the limit.
_MOST_THREADS = 4
# With fewer, the kernel's vectors are mostly empty.
_FEWEST_KERNEL_CLASSES = 128
_EPSILON = 1e-7  # Keras clips probabilities to this distance from 0 and 1.
# While the highest logit is this close to 0, exp needs no shift, which spares a pass.
_SAFE_LOGIT = 60
GIVES_PLACES = Need.RANK | Need.PLACES
COUNTS_RIVALS = GIVES_PLACES | Need.OUTSCORED_BY | Need.TIED


class Reduced(NamedTuple):
    """`total` is the sum of a position's scores, or for logits of their shifted exponentials."""

    columns: Columns
    total: np.ndarray


def reduce_scores(
    scores: np.ndarray, positions: np.ndarray, labels: np.ndarray, needs: Need, *, from_logits: bool
) -> Reduced:
    """Reduces the rows `positions` (ascending) of `scores`, whose true classes are `labels`.

    The classes, the confidence and the loss come at no cost, and so always. A score that is NaN or
    infinite makes `total` so.
    """
    row_bytes = scores.shape[1] * scores.itemsize
    is_wide = scores.shape[1] >= _FEWEST_KERNEL_CLASSES
    by_kernel = is_wide and kernel.takes(scores) and Need.UNIFORM_LOSS not in needs

    def reduce_span(span: slice) -> list[Reduced]:
        rows, own = positions[span], labels[span]
        if by_kernel:
            return [_with_kernel(scores, rows, own, from_logits, needs)]
        # Bad scores surface in the total, with a better message than a warning.
        with np.errstate(all="ignore"):
            cuts = even_spans(max(1, len(rows)), max(1, _CHUNK_BYTES // row_bytes))
            return [_with_numpy(_rows(scores, rows[c]), own[c], from_logits, needs) for c in cuts]

    spans = even_spans(max(1, len(positions)), max(1, _SPAN_BYTES // row_bytes))
    chunks = [each for span in in_threads(reduce_span, spans, _MOST_THREADS) for each in span]
    columns = {
        need: np.concatenate([chunk.columns[need] for chunk in chunks])
        for need in chunks[0].columns
    }
    total = np.concatenate([chunk.total for chunk in chunks]).astype(float)
    best = scores[positions, columns[Need.PREDICTED]].astype(float)
    true = scores[positions, labels].astype(float)
    with np.errstate(all="ignore"):
        if from_logits:
            confidence, loss = 1 / total, best - true + np.log(total)
        else:
            confidence, loss = best / total, clipped_loss(true / total)
    columns |= {Need.CONFIDENCE: confidence, Need.LOSS: loss}
    return Reduced(with_labels(columns, labels, needs), total)


def exp_total(logits: np.ndarray, peak: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Returns each row's sum of `exp(logit - peak)`."""
    shift = np.where(np.abs(peak) > _SAFE_LOGIT, peak, 0)
    if shift.any():
        logits = np.subtract(logits, shift[:, None], out=out)
    return np.exp(logits, out=out).sum(axis=1) / np.exp(peak - shift).astype(float)


def clipped_loss(probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.clip(probabilities, _EPSILON, 1 - _EPSILON))


# What a probability of 0 costs.
WORST_LOSS = float(clipped_loss(np.zeros(())))


def with_labels(columns: Columns, labels: np.ndarray, needs: Need) -> Columns:
    """Adds the columns that follow from the others."""
    more = {Need.ACTUAL: labels, Need.CORRECT: columns[Need.PREDICTED] == labels}
    if Need.PLACES in needs:
        more[Need.PLACES] = columns[Need.RANK][:, None].astype(float)
    return columns | more


def _with_kernel(
    scores: np.ndarray, positions: np.ndarray, labels: np.ndarray, from_logits: bool, needs: Need
) -> Reduced:
    tally = kernel.of_scores(scores, positions, labels, are_logits=from_logits)
    columns, tied = {Need.PREDICTED: tally["predicted"]}, tally["not_below"] - tally["above"] - 1
    if needs & COUNTS_RIVALS:
        columns[Need.OUTSCORED_BY] = tally["above"]
    if Need.TIED in needs:
        columns[Need.TIED] = tied
    if needs & GIVES_PLACES:
        columns[Need.RANK] = 1 + tally["above"]
        for at in np.flatnonzero(tied > 0):
            earlier = scores[positions[at], : labels[at]]
            columns[Need.RANK][at] += np.count_nonzero(earlier == tally["true"][at])
    return Reduced(columns, tally["total"])


def _with_numpy(scores: np.ndarray, labels: np.ndarray, from_logits: bool, needs: Need) -> Reduced:
    index = np.arange(len(scores))
    predicted = scores.argmax(axis=1)
    best = scores[index, predicted]
    total = exp_total(scores, best) if from_logits else scores.sum(axis=1)
    columns = {Need.PREDICTED: predicted}

    true = scores[index, labels][:, None]
    if needs & COUNTS_RIVALS:
        columns[Need.OUTSCORED_BY] = _count_in_rows(scores > true)
    if Need.TIED in needs:
        columns[Need.TIED] = _count_in_rows(scores == true) - 1
    if needs & GIVES_PLACES:
        tied_before = (scores == true) & (np.arange(scores.shape[1]) < labels[:, None])
        columns[Need.RANK] = 1 + columns[Need.OUTSCORED_BY] + _count_in_rows(tied_before)
    if Need.UNIFORM_LOSS in needs:
        if from_logits:
            columns[Need.UNIFORM_LOSS] = best + np.log(total) - scores.mean(axis=1, dtype=float)
        else:
            losses = clipped_loss(scores / total[:, None])
            columns[Need.UNIFORM_LOSS] = losses.mean(axis=1, dtype=float)
    return Reduced(columns, total)


def _rows(scores: np.ndarray, positions: np.ndarray) -> np.ndarray:
    is_run = len(positions) and positions[-1] - positions[0] == len(positions) - 1
    return scores[positions[0] : positions[-1] + 1] if is_run else scores[positions]


def _count_in_rows(flags: np.ndarray) -> np.ndarray:
    # count_nonzero is vectorized only without an axis, which pays for a loop over long rows.
    if flags.shape[1] > 1000:
        return np.array([np.count_nonzero(row) for row in flags], dtype=np.int64)
    return np.count_nonzero(flags, axis=1)
