"""Reduces `[positions, classes]` scores to a few numbers a position, with Keras's conventions.

This is the hot loop. It reads the model's output in place, in chunks that stay in the CPU's
cache between passes, because NumPy's argmax is several times faster than TensorFlow's there.
"""

import functools
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_CHUNK_BYTES = 2**20
_EPSILON = 1e-7  # Keras clips probabilities to this distance from 0 and 1.


def reduce_scores(
    scores: np.ndarray,
    positions: np.ndarray,
    labels: np.ndarray,
    *,
    from_logits: bool,
    extras: Collection[str] = (),
) -> dict[str, np.ndarray]:
    """Reduces the rows `positions` (ascending) of `scores`, whose true classes are `labels`.

    Returns:
        Always "actual"; "predicted", the first best class; "confidence", its probability; "loss",
        the cross-entropy; and "total", the sum of the scores (for logits, of their shifted
        exponentials), which is not finite if a score is NaN or infinite. If named in `extras`:
        "outscored_by", how many classes score strictly higher than the label; "rank", the label's
        place from 1 with ties in id order; "uniform_loss", the cross-entropy against a uniform
        label, for label smoothing.
    """
    size = max(1, _CHUNK_BYTES // (scores.shape[1] * scores.itemsize))

    def reduce_span(span: range) -> list[dict[str, np.ndarray]]:
        # Bad scores surface in "total", with a better message than a warning.
        with np.errstate(all="ignore"):
            return [
                _reduce_chunk(
                    _rows(scores, positions[start : start + size]),
                    labels[start : start + size],
                    from_logits,
                    extras,
                )
                for start in span
            ]

    starts = range(0, max(1, len(positions)), size)
    share = -(-len(starts) // _thread_count())
    spans = [starts[first : first + share] for first in range(0, len(starts), share)]
    results = _threads().map(reduce_span, spans) if len(spans) > 1 else map(reduce_span, spans)
    chunks = [chunk for result in results for chunk in result]
    columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    best, total = columns.pop("best").astype(float), columns["total"].astype(float)
    true = scores[positions, labels].astype(float)
    with np.errstate(all="ignore"):
        if from_logits:
            confidence, loss = 1 / total, best - true + np.log(total)
        else:
            confidence, loss = best / total, -np.log(np.clip(true / total, _EPSILON, 1 - _EPSILON))
    return {**columns, "actual": labels, "confidence": confidence, "loss": loss}


def _reduce_chunk(
    scores: np.ndarray, labels: np.ndarray, from_logits: bool, extras: Collection[str]
) -> dict[str, np.ndarray]:
    index = np.arange(len(scores))
    predicted = scores.argmax(axis=1)
    best = scores[index, predicted]
    if from_logits:
        shifted = scores - best[:, None]
        total = np.exp(shifted, out=shifted).sum(axis=1)
    else:
        total = scores.sum(axis=1)
    columns = {"predicted": predicted, "best": best, "total": total}

    true = scores[index, labels][:, None]
    if "outscored_by" in extras or "rank" in extras:
        columns["outscored_by"] = _count_in_rows(scores > true)
    if "rank" in extras:
        tied_before = (scores == true) & (np.arange(scores.shape[1]) < labels[:, None])
        columns["rank"] = 1 + columns["outscored_by"] + _count_in_rows(tied_before)
    if "uniform_loss" in extras:
        if from_logits:
            columns["uniform_loss"] = best + np.log(total) - scores.mean(axis=1, dtype=float)
        else:
            clipped = np.clip(scores / total[:, None], _EPSILON, 1 - _EPSILON)
            columns["uniform_loss"] = -np.log(clipped).mean(axis=1, dtype=float)
    return columns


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
