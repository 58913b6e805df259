"""Applies a last layer on the CPU, in tiles that stay in the cache, and reduces each at once.

Each core takes a span of positions through all the classes. The C kernel does that where it can,
and otherwise NumPy, with one BLAS thread.
"""

import functools
import threading

import numpy as np
import threadpoolctl
from joblib import cpu_count

from tfx_bridge.evaluation.models.last_layer.deferred import Deferred, Layer, Summary
from tfx_bridge.kernel import tally as kernel
from tfx_bridge.metrics.reductions import exp_total
from tfx_bridge.threads import even_spans, in_threads

# Larger tiles fall out of the cache, and with smaller ones the threads wait for Python's lock.
_SPAN, _TILE_POSITIONS, _TILE_CLASSES = 2048, 256, 4096
# We round otherwise than TensorFlow, and BLAS even differently at different places in one product.
# This is how far, in units of the last digit of the sum of a logit's terms.
_ROUNDING = 4
# The limit on BLAS's threads holds for the whole process.
_ONE_AT_A_TIME = threading.Lock()


def summarize(
    output: Deferred, positions: np.ndarray, labels: np.ndarray, slack: float, places: float
) -> Summary:
    """Logits within `slack` are close in any case.

    Close scores are counted for labels in the first `places`. With none, no rivals are counted.
    """
    states, layer = np.asarray(output.states), output.layer
    assert layer is not None
    weights, bias = np.asarray(layer.kernel), np.asarray(layer.bias)
    rounding = _ROUNDING * np.finfo(states.dtype).eps
    settings = {"class_axis": layer.class_axis, "rounding": rounding, "slack": slack}

    def with_kernel(span: slice) -> Summary:
        own = states[positions[span]]
        return _summary_of(kernel.of_layer(own, labels[span], weights, bias, **settings))

    def with_numpy(span: slice) -> Summary:
        # Bad scores surface in the summary.
        with np.errstate(all="ignore"):
            np.setbufsize(1024)  # A larger buffer makes NumPy copy what it compares row by row.
            return _Span(states[positions[span]], labels[span], layer, slack, places).summarize()

    spans = even_spans(len(positions), _SPAN, cpu_count())
    if kernel.takes(weights):
        return Summary.concatenate(in_threads(with_kernel, spans))
    with _ONE_AT_A_TIME, _blas().limit(limits=1):
        return Summary.concatenate(in_threads(with_numpy, spans))


def _summary_of(tally: np.ndarray) -> Summary:
    with np.errstate(all="ignore"):
        is_contested = tally["second"] >= tally["best"] - tally["best_margin"]
    return Summary(
        predicted=tally["predicted"],
        best=tally["best"].astype(float),
        true=tally["true"].astype(float),
        total=tally["total"],
        is_contested=is_contested,
        above=tally["above"],
        close=tally["not_below"] - tally["above"] - 1,
    )


class _Span:
    """Some positions, and for each what the tiles so far have shown."""

    def __init__(
        self, states: np.ndarray, labels: np.ndarray, layer: Layer, slack: float, places: float
    ) -> None:
        weights, self._bias = np.asarray(layer.kernel), np.asarray(layer.bias)
        self._kernel = weights if layer.class_axis else weights.T
        self._labels, self._slack, self._places = labels, slack, places
        # The bias is one more hidden unit.
        self._states = np.hstack([states, np.ones((len(states), 1), states.dtype)])
        self._true, margin = self._logits_of(labels)
        self._lowest_close, self._highest_close = self._true - margin, self._true + margin
        self._best, self._second = np.full((2, len(labels)), np.finfo(states.dtype).min, float)
        self._predicted, self._above, self._not_below = np.zeros((3, len(labels)), int)
        self._total = np.zeros(len(labels))

    def summarize(self) -> Summary:
        tiles = even_spans(len(self._bias), _TILE_CLASSES)
        cuts = even_spans(len(self._labels), _TILE_POSITIONS)
        memory = np.empty(cuts[0].stop * tiles[0].stop, self._states.dtype)
        for classes in tiles:
            weights = self._weights(classes)
            for cut in cuts:
                states = self._states[cut]
                logits = memory[: len(states) * weights.shape[1]].reshape(len(states), -1)
                self._reduce(np.matmul(states, weights, out=logits), cut, classes.start)
        return Summary(
            predicted=self._predicted,
            best=self._best,
            true=self._true.astype(float),
            total=self._total,
            is_contested=self._second >= self._best - self._logits_of(self._predicted)[1],
            above=self._above,
            close=self._not_below - self._above - 1,
        )

    def _weights(self, classes: slice | np.ndarray) -> np.ndarray:
        return np.vstack([self._kernel[:, classes], self._bias[classes]])

    def _logits_of(self, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns one class's logit for each position, and how far from it others are close."""
        terms = self._states * self._weights(classes).T
        rounding = _ROUNDING * np.finfo(terms.dtype).eps * np.abs(terms).sum(axis=1)
        return terms.sum(axis=1), rounding + self._slack

    def _reduce(self, logits: np.ndarray, cut: slice, first_class: int) -> None:
        # A label's logit is needed before its tile comes, and there must not be two of it.
        columns = self._labels[cut] - first_class
        own = np.flatnonzero((columns >= 0) & (columns < logits.shape[1]))
        logits[own, columns[own]] = self._true[cut][own]

        leader = logits.argmax(axis=1)
        peak, before = logits[np.arange(len(logits)), leader], self._best[cut].copy()
        if self._places:
            self._count_rivals(logits, cut, peak)
        self._second[cut] = np.maximum(self._second[cut], np.minimum(before, peak))
        if (leads := np.flatnonzero(peak > before)).size:
            others = logits[leads]
            others[np.arange(len(leads)), leader[leads]] = -np.inf
            self._second[cut][leads] = np.maximum(before[leads], others.max(axis=1))
            self._predicted[cut][leads] = first_class + leader[leads]
        self._best[cut] = best = np.maximum(before, peak)
        total = np.where(peak == -np.inf, 0, exp_total(logits, peak, logits) * np.exp(peak - best))
        self._total[cut] = self._total[cut] * np.exp(before - best) + total

    def _count_rivals(self, logits: np.ndarray, cut: slice, peak: np.ndarray) -> None:
        """In a vocabulary with the common words first, most tiles hold no rival of most labels."""
        low, high = self._lowest_close[cut], self._highest_close[cut]
        self._above[cut] += _count(np.greater, logits, high, peak > high)
        is_wanted = (peak >= low) & (self._above[cut] < self._places)
        self._not_below[cut] += _count(np.greater_equal, logits, low, is_wanted)


def _count(
    compare: np.ufunc, logits: np.ndarray, limit: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Compares at least the flagged `rows` with their limits."""
    counts, flagged = np.zeros(len(rows), int), np.flatnonzero(rows)
    chosen = slice(None) if 2 * len(flagged) > len(rows) else flagged
    flags = compare(logits[chosen], limit[chosen, None])
    counts[chosen] = flags.view(np.uint8).sum(axis=1, dtype=np.uint16)
    return counts


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
