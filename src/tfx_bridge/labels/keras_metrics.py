"""`LabelTransform.keras_metrics`: the one-hot metrics from integer labels, padding left out."""

import numbers
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import keras_scores
from tfx_bridge.labels.arguments import LabelArguments

_MEASURES = {
    "categorical": ("categorical_accuracy", "categorical_crossentropy", "perplexity"),
    "binary": ("binary_accuracy", "binary_crossentropy", "precision", "recall"),
    "regression": ("mean_absolute_error", "mean_squared_error"),
}
_TOP_K = "top_k_categorical_accuracy"


@keras.saving.register_keras_serializable(package="tfx_bridge")
class LabelMetric(keras.metrics.Metric):
    """A weighted mean over all the positions that count, whatever the batch size."""

    def __init__(
        self,
        label: LabelArguments | dict[str, Any],
        measure: str,
        *,
        from_logits: bool | None = None,
        k: int = 5,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name or measure, dtype="float32")
        self._label = keras_scores.as_label(label)
        self._measure = measure
        self._from_logits = from_logits
        self._k = k
        # A float32 sum stops counting at 16 million tokens.
        self._total = self.add_variable((), "zeros", dtype="float64", name="total")
        self._weight = self.add_variable((), "zeros", dtype="float64", name="weight")
        # Tells EarlyStopping and ModelCheckpoint which way is better.
        is_error = measure.endswith(("crossentropy", "perplexity", "error"))
        self._direction = "down" if is_error else "up"

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        batch = keras_scores.positions(self._label, y_true, y_pred, sample_weight)
        values, weights = (tf.cast(tensor, tf.float64) for tensor in self._measured(batch))
        self._total.assign_add(tf.reduce_sum(keras_scores.weighted(values, weights)))
        self._weight.assign_add(tf.reduce_sum(weights))

    def result(self) -> tf.Tensor:
        mean = tf.math.divide_no_nan(self._total.value, self._weight.value)
        return tf.cast(tf.exp(mean) if self._measure == "perplexity" else mean, tf.float32)

    def get_config(self) -> dict[str, Any]:
        return {
            "label": self._label.arguments(),
            "measure": self._measure,
            "from_logits": self._from_logits,
            "k": self._k,
            "name": self.name,
        }

    def _measured(self, batch: keras_scores.Positions) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each position's value, and its weight in the mean."""
        targets, scores, weights = batch
        match self._measure:
            case "categorical_accuracy":
                return tf.argmax(scores, axis=-1) == targets, weights
            case "top_k_categorical_accuracy":
                own = tf.gather(scores, targets[:, None], batch_dims=1)
                above, level = (tf.math.count_nonzero(t, -1) for t in (scores > own, scores == own))
                # A tie is a hit in its share of the orders of the tied, and NaN is a miss.
                chance = tf.math.divide_no_nan(
                    tf.cast(self._k - above, tf.float64), tf.cast(level, tf.float64)
                )
                return tf.clip_by_value(chance, 0, 1), weights
            case "categorical_crossentropy" | "perplexity":
                return keras_scores.categorical_crossentropy(batch, self._from_logits), weights
            case "binary_crossentropy":
                return keras_scores.binary_crossentropy(batch, self._from_logits), weights
            case "mean_squared_error":
                return keras_scores.squared_error(batch), weights
            case "mean_absolute_error":
                return tf.reduce_mean(tf.abs(scores - targets), axis=-1), weights
        predicted = tf.cast(scores > (0.0 if self._from_logits else 0.5), tf.float32)
        if self._measure == "binary_accuracy":
            return tf.reduce_mean(tf.cast(predicted == targets, tf.float32), axis=-1), weights
        among = tf.reduce_sum(predicted if self._measure == "precision" else targets, axis=-1)
        hits = tf.reduce_sum(predicted * targets, axis=-1)
        return tf.math.divide_no_nan(hits, among), weights * among


def make_metrics(
    label: LabelArguments,
    *,
    top_k: int | Sequence[int] = 5,
    from_logits: bool | None = None,
    task: str | None = None,
) -> list[LabelMetric]:
    """Returns the usual metrics of a label, under the names of Keras's one-hot forms.

    Args:
        label: What the label is.
        top_k: For a one-hot label, the k of its top-k accuracy. A list gives one metric each,
            named "top_3_categorical_accuracy" and so on; an empty list gives none.
        from_logits: Overrides the label's.
        task: For an identity label, "binary" or "regression".
    """
    from_logits = label.from_logits if from_logits is None else from_logits
    task = keras_scores.task_of(label, task, from_logits)
    metrics = [LabelMetric(label, measure, from_logits=from_logits) for measure in _MEASURES[task]]
    if task != "categorical":
        return metrics
    is_list = isinstance(top_k, Sequence)
    for k in top_k if isinstance(top_k, Sequence) else [top_k]:
        if not isinstance(k, numbers.Integral) or k < 1:
            raise BridgeError(f"top_k must be a positive integer or a list of them, not {top_k!r}.")
        name = f"top_{k}_categorical_accuracy" if is_list else _TOP_K
        metrics.append(LabelMetric(label, _TOP_K, k=int(k), name=name))
    return metrics
