"""`LabelTransform.keras_loss`: the one-hot loss from integer labels, padding left out."""

from typing import Any

import keras
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import keras_scores
from tfx_bridge.labels.arguments import LabelArguments

_NAMES = {
    "categorical": "categorical_crossentropy",
    "binary": "binary_crossentropy",
    "regression": "mean_squared_error",
}


@keras.saving.register_keras_serializable(package="tfx_bridge")
class LabelLoss(keras.losses.Loss):
    """The mean of weight * loss over the positions that count.

    Keras's own losses divide by all positions, so that padding shrinks them.

    Args:
        label: What the label is.
        from_logits: Overrides the label's.
        task: For an identity label, "binary" (cross-entropy) or "regression" (squared error).
        name: The loss's name.
    """

    def __init__(
        self,
        label: LabelArguments | dict[str, Any],
        *,
        from_logits: bool | None = None,
        task: str | None = None,
        name: str | None = None,
    ) -> None:
        self._label = keras_scores.as_label(label)
        self._from_logits = self._label.from_logits if from_logits is None else from_logits
        self._task = keras_scores.task_of(self._label, task, self._from_logits)
        super().__init__(name=name or _NAMES[self._task], dtype="float32")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        from_logits = self._from_logits
        # As Keras's losses do: a softmax or sigmoid keeps its input, whose gradient is never cut.
        if self._task != "regression" and hasattr(y_pred, "_keras_logits"):
            if from_logits:
                raise BridgeError(
                    f"Label {self._label.key!r} has from_logits=True, but the model ends in a "
                    "softmax or a sigmoid. Remove one or the other."
                )
            y_pred, from_logits = y_pred._keras_logits, True
        batch = keras_scores.positions(self._label, y_true, y_pred, sample_weight)
        if self._task == "categorical":
            losses = keras_scores.categorical_crossentropy(batch, from_logits)
        elif self._task == "binary":
            losses = keras_scores.binary_crossentropy(batch, from_logits)
        else:
            losses = keras_scores.squared_error(batch)
        total = tf.reduce_sum(keras_scores.weighted(losses, batch.weights))
        count = tf.math.count_nonzero(batch.weights, dtype=tf.float32)
        # Replicas' gradients are summed, so Keras expects each to give its share of the mean.
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        return tf.math.divide_no_nan(total, count) / replicas

    def call(self, y_true: Any, y_pred: Any) -> tf.Tensor:
        return self(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return {
            "label": self._label.arguments(),
            "from_logits": self._from_logits,
            "task": self._task if self._label.encoding == "identity" else None,
            "name": self.name,
        }
