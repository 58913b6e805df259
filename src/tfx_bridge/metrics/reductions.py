"""Reduces `[positions, classes]` scores to a few numbers a position, with Keras's conventions.

This is the hot loop. It reads the model's output in place, in chunks that stay in the CPU's
cache between passes, because NumPy's argmax is several times faster than TensorFlow's there.
"""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from tfx_bridge.metrics.outcomes import Columns, Need

# How far probabilities may be from adding up to 1. It allows for a softmax in half precision.
SUM_TOLERANCE = 0.02
_CHUNK_BYTES = 2**20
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
    size = max(1, _CHUNK_BYTES // (scores.shape[1] * scores.itemsize))

    def reduce_span(span: range) -> list[Reduced]:
        # Bad scores surface in the total, with a better message than a warning.
        with np.errstate(all="ignore"):
            cuts = (slice(start, start + size) for start in span)
            return [
                _reduce_chunk(_rows(scores, positions[c]), labels[c], from_logits, needs)
                for c in cuts
            ]

    starts = range(0, max(1, len(positions)), size)
    share = -(-len(starts) // _thread_count())
    spans = [starts[first : first + share] for first in range(0, len(starts), share)]
    results = _threads().map(reduce_span, spans) if len(spans) > 1 else map(reduce_span, spans)
    chunks = [chunk for result in results for chunk in result]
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


def _reduce_chunk(
    scores: np.ndarray, labels: np.ndarray, from_logits: bool, needs: Need
) -> Reduced:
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


def _thread_count() -> int:
    # Past a few threads, memory is the limit.
    return min(4, os.cpu_count() or 1)


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_thread_count(), thread_name_prefix="reduce_scores")
