"""Reduces scores with TensorFlow's ops, so that only a summary of them leaves a GPU."""

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.models.last_layer.deferred import Deferred, Summary
from tfx_bridge.metrics.reductions import SUM_TOLERANCE


def summarize(
    output: Deferred, positions: np.ndarray, labels: np.ndarray, slack: float, *, are_given: bool
) -> Summary:
    """Logits within `slack` are close. `are_given` says that the output holds probabilities."""
    margin = tf.constant(0 if are_given else slack, output.states.dtype)
    parts = [
        _summarize(output.logits(positions[cut]), tf.constant(labels[cut]), margin, are_given)
        for cut in output.cuts(len(positions))
    ]
    return Summary(*(tf.concat(each, axis=0).numpy() for each in zip(*parts, strict=True)))


@tf.function(reduce_retracing=True, autograph=False)
def _summarize(scores: tf.Tensor, labels: tf.Tensor, margin: tf.Tensor, are_given: bool) -> Summary:
    best, true = tf.reduce_max(scores, 1), tf.gather(scores, labels, batch_dims=1)
    is_contested = tf.math.count_nonzero(scores >= best[:, None] - margin, 1) > 1
    above = tf.math.count_nonzero(scores > true[:, None] + margin, 1)
    close = tf.math.count_nonzero(scores >= true[:, None] - margin, 1) - above - 1
    total = tf.reduce_sum(scores if are_given else tf.exp(scores - best[:, None]), 1)
    best, true, total = (tf.cast(each, tf.float64) for each in (best, true, total))
    if are_given:
        is_in_range = (tf.reduce_min(scores, 1) >= 0) & (best <= 1)
        true = tf.where(is_in_range & (tf.abs(total - 1) < SUM_TOLERANCE / 2), true, np.nan)
        best, true, total = tf.math.log(best), tf.math.log(true), total / best
    return Summary(tf.argmax(scores, 1), best, true, total, is_contested, above, close)
