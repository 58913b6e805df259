"""Applies a last layer on the CPU, in tiles that stay in the cache, and reduces each at once.

Each core takes a span of positions through all the classes, with one BLAS thread.
docs/performance.md says why this is NumPy.
"""

import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import threadpoolctl

from tfx_bridge.evaluation.score.last_layer.deferred import Deferred, Layer, Summary
from tfx_bridge.metrics.reductions import exp_in_place

_SPAN, _TILE_POSITIONS, _TILE_CLASSES = 2048, 256, 2048
# BLAS rounds otherwise than TensorFlow, and even differently at different places in one product.
# This is how far, in units of the last digit of the sum of a logit's terms.
_ROUNDING = 4
# The limit on BLAS's threads holds for the whole process.
_ONE_AT_A_TIME = threading.Lock()


def summarize(
    output: Deferred, positions: np.ndarray, labels: np.ndarray, slack: float, *, counts: bool
) -> Summary:
    """Logits within `slack` are close in any case. Without `counts`, no rivals are counted."""
    states, layer, cores = np.asarray(output.states), output.layer, os.cpu_count() or 1
    assert layer is not None

    def summarize_span(span: slice) -> Summary:
        # Bad scores surface in the summary.
        with np.errstate(all="ignore"):
            np.setbufsize(1024)  # A larger buffer makes NumPy copy what it compares row by row.
            return _Span(states[positions[span]], labels[span], layer, slack).summarize(counts)

    with _ONE_AT_A_TIME, _blas().limit(limits=1), ThreadPoolExecutor(cores) as pool:
        spans = _even_parts(len(positions), _SPAN, cores)
        return Summary.concatenate(list(pool.map(summarize_span, spans)))


class _Span:
    """Its arrays of two axes have a row for each tile of classes, and a column a position."""

    def __init__(self, states: np.ndarray, labels: np.ndarray, layer: Layer, slack: float) -> None:
        kernel, self._bias = np.asarray(layer.kernel), np.asarray(layer.bias)
        self._kernel, self._labels, self._slack = (
            kernel if layer.class_axis else kernel.T,
            labels,
            slack,
        )
        # The bias is one more hidden unit.
        self._states = np.hstack([states, np.ones((len(states), 1), states.dtype)])
        self._true, self._margin = self._logits_of(labels)
        self._tiles = _even_parts(layer.depth, _TILE_CLASSES)
        self._leader = np.empty((len(self._tiles), len(labels)), int)
        self._peak, self._second, self._total = np.empty((3, *self._leader.shape))
        self._above, self._not_below = np.zeros((2, len(labels)), int)

    def summarize(self, counts: bool) -> Summary:
        cuts = _even_parts(len(self._labels), _TILE_POSITIONS)
        memory = np.empty(cuts[0].stop * self._tiles[0].stop, self._states.dtype)
        for tile, classes in enumerate(self._tiles):
            weights = self._weights(classes)
            for cut in cuts:
                states = self._states[cut]
                logits = memory[: len(states) * weights.shape[1]].reshape(len(states), -1)
                np.matmul(states, weights, out=logits)
                self._put_in_labels(logits, cut, self._labels[cut] - classes.start)
                if counts:
                    self._count_rivals(logits, cut)
                self._reduce(logits, cut, tile)
        return self._joined()

    def _weights(self, classes: slice | np.ndarray) -> np.ndarray:
        return np.vstack([self._kernel[:, classes], self._bias[classes]])

    def _logits_of(self, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns one class's logit for each position, and how far from it others are close."""
        terms = self._states * self._weights(classes).T
        rounding = _ROUNDING * np.finfo(terms.dtype).eps * np.abs(terms).sum(axis=1)
        return terms.sum(axis=1), rounding + self._slack

    def _put_in_labels(self, logits: np.ndarray, cut: slice, columns: np.ndarray) -> None:
        """A label's logit is needed before its tile comes, and there must not be two of it."""
        own = np.flatnonzero((columns >= 0) & (columns < logits.shape[1]))
        logits[own, columns[own]] = self._true[cut][own]

    def _count_rivals(self, logits: np.ndarray, cut: slice) -> None:
        true, margin = self._true[cut, None], self._margin[cut, None]
        self._above[cut] += _count(logits > true + margin)
        self._not_below[cut] += _count(logits >= true - margin)

    def _reduce(self, logits: np.ndarray, cut: slice, tile: int) -> None:
        index, leader = np.arange(len(logits)), logits.argmax(axis=1)
        self._leader[tile, cut] = self._tiles[tile].start + leader
        self._peak[tile, cut] = peak = logits[index, leader]
        logits[index, leader] = -np.inf
        self._second[tile, cut] = logits.max(axis=1)
        logits[index, leader] = peak
        self._total[tile, cut] = exp_in_place(logits, leader)

    def _joined(self) -> Summary:
        tile, index = self._peak.argmax(axis=0), np.arange(len(self._true))
        best, predicted = self._peak[tile, index], self._leader[tile, index]
        totals = np.where(self._peak == -np.inf, 0, self._total * np.exp(self._peak - best))
        self._peak[tile, index] = self._second[tile, index]
        return Summary(
            predicted=predicted,
            best=best,
            true=self._true.astype(float),
            total=totals.sum(axis=0),
            is_contested=self._peak.max(axis=0) >= best - self._logits_of(predicted)[1],
            above=self._above,
            close=np.maximum(0, self._not_below - self._above - 1),
        )


def _count(flags: np.ndarray) -> np.ndarray:
    return flags.view(np.uint8).sum(axis=1, dtype=np.uint16)


def _even_parts(count: int, most: int, takers: int = 1) -> list[slice]:
    parts = -(-count // (most * takers)) * takers
    size = -(-count // parts)
    return [slice(start, start + size) for start in range(0, count, size)]


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
