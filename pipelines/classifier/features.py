"""Transform's module: from any columns to one vector of numbers and one of category ids."""

from collections.abc import Mapping

import tensorflow as tf
import tensorflow_transform as tft

from tfx_bridge import LabelTransform
from tfx_bridge.pipelines.classifier.data import LABEL

LABELS = LabelTransform(key=LABEL, vocabulary="classes", from_logits=False)
CATEGORIES = "categories"

_MAX_CATEGORIES = 10_000
# Standard deviations. Beyond this a value is a typing error or a stand-in such as 99999.
_CLIP = 10.0


def preprocessing_fn(inputs: Mapping[str, tf.SparseTensor]) -> dict[str, tf.Tensor]:
    """The label stays a string. The columns of a kind share one analyzer, which keeps this fast."""
    label = _dense(inputs[LABEL], "")
    # With frequencies, a class such as "5 stars" cannot be mistaken for a count and a name.
    tft.vocabulary(label, vocab_filename=LABELS.vocabulary, store_frequency=True)
    outputs = {LABEL: label}

    columns = {name: inputs[name] for name in sorted(inputs) if name != LABEL}
    numbers = [_dense(c, float("nan")) for c in columns.values() if c.dtype == tf.float32]
    if numbers:
        # In float64, where the variance of large values does not overflow. NaN is not counted.
        values = tf.cast(tf.stack(numbers, axis=1), tf.float64)
        scaled = tft.scale_to_z_score(values, elementwise=True)
        # After scaling, because a column that training never filled has no mean.
        is_missing = tf.math.is_nan(scaled)
        clipped = tf.cast(tf.clip_by_value(scaled, -_CLIP, _CLIP), tf.float32)
        filled = tf.where(is_missing, 0.0, clipped)
        outputs["numbers"] = tf.concat([filled, tf.cast(is_missing, tf.float32)], axis=1)

    words = [f"{name}=" + _dense(c, "") for name, c in columns.items() if c.dtype == tf.string]
    if words:
        outputs[CATEGORIES] = tft.compute_and_apply_vocabulary(
            tf.stack(words, axis=1),
            top_k=_MAX_CATEGORIES,
            frequency_threshold=2,
            num_oov_buckets=1,
            vocab_filename=CATEGORIES,
        )
    return outputs


def _dense(column: tf.SparseTensor, default: str | float) -> tf.Tensor:
    one_value_a_row = tf.SparseTensor(column.indices, column.values, [column.dense_shape[0], 1])
    return tf.reshape(tf.sparse.to_dense(one_value_a_row, default), [-1])
