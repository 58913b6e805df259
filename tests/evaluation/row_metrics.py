"""Metrics as users write them for the stock Evaluator, which gives them whole rows."""

import apache_beam as beam
import keras
import numpy as np
import tensorflow as tf
import tensorflow_model_analysis as tfma
import tf_keras
from seqeval.metrics.sequence_labeling import get_entities

from tfx_bridge.metrics import Level

TAGS = ["O", "B-PER", "I-PER"]


class _AddUp(beam.CombineFn):
    def __init__(self, key, terms):
        self._key, self._terms = key, terms

    def create_accumulator(self):
        return np.zeros(2)

    def add_input(self, total, inputs):
        key = self._key
        options = {"flatten": False, "example_weighted": key.example_weighted}
        (row,) = tfma.metrics.to_label_prediction_example_weight(
            inputs, None, key.model_name, **options
        )
        return total + self._terms(*row)

    def merge_accumulators(self, totals):
        return sum(totals)

    def extract_output(self, total):
        return {self._key: total[0] / total[1] if total[1] else 0.0}


class _Ratio(tfma.metrics.Metric):
    def __init__(self, name="value"):
        super().__init__(tfma.metrics.merge_per_key_computations(self._computations), name=name)

    def _computations(self, name, model_name, example_weighted):
        key = tfma.metrics.MetricKey(name, model_name, example_weighted=example_weighted)
        return [tfma.metrics.MetricComputation([key], None, _AddUp(key, type(self).terms))]


def _guesses(prediction):
    return prediction if prediction.dtype.kind != "f" else np.atleast_2d(prediction).argmax(axis=-1)


class Spans(_Ratio):
    """Entity F1, with negative labels for padding."""

    @staticmethod
    def terms(label, prediction, weight):
        rows = (label[label >= 0], _guesses(prediction)[label >= 0])
        true, found = (set(get_entities([TAGS[int(each)] for each in row])) for row in rows)
        return 2 * len(true & found), len(true) + len(found)


class WholeImage(keras.metrics.Mean):
    def update_state(self, y_true, y_pred, sample_weight=None):
        is_right = (tf.cast(y_true, tf.int64) == tf.argmax(y_pred, -1)) | (y_true < 0)
        super().update_state(tf.cast(tf.reduce_all(is_right, axis=[1, 2]), tf.float32))


class AllRight(_Ratio):
    """It knows of no padding."""

    @staticmethod
    def terms(label, prediction, weight):
        return (label == _guesses(prediction)).all(), 1


class MeanOfRows(_Ratio):
    @staticmethod
    def terms(label, prediction, weight):
        return (label == _guesses(prediction))[label >= 0].mean(), 1


class MeanOfTokens(_Ratio):
    @staticmethod
    def terms(label, prediction, weight):
        return (label == _guesses(prediction)).sum(), label.size


class OneAtATime(_Ratio):
    """On a whole row it runs, and gives nonsense."""

    @staticmethod
    def terms(label, prediction, weight):
        return label.argmax() == prediction.argmax(), 1


class Changes(_Ratio):
    """How often the predicted tag changes in a row. Nothing shows what a right value is."""

    @staticmethod
    def terms(label, prediction, weight):
        return np.count_nonzero(np.diff(_guesses(prediction)[label >= 0])), 1


class DeclaredChanges(Changes):
    level, sparse_y_true = Level.ROW, True


class SingleChanges(Changes):
    level, sparse_y_true = Level.POSITION, True


def _ndcg(y_true, y_pred):
    is_real = y_true >= 0
    gains = tf.where(is_real, y_true, 0)
    order = tf.argsort(tf.where(is_real, y_pred, -1e9), direction="DESCENDING")
    discounts = tf.math.log(2.0) / tf.math.log(2 + tf.range(tf.shape(gains)[1], dtype=tf.float32))
    found, best = tf.gather(gains, order, batch_dims=1), tf.sort(gains, direction="DESCENDING")
    return tf.math.divide_no_nan(*(tf.reduce_sum(each * discounts, 1) for each in (found, best)))


class Listwise(tf_keras.metrics.Mean):
    def update_state(self, y_true, y_pred, sample_weight=None):
        return super().update_state(_ndcg(y_true, y_pred), sample_weight)


class Listwise3(keras.metrics.Mean):
    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(_ndcg(y_true, y_pred), sample_weight)


class MaskedAllRight(keras.metrics.Mean):
    """Its padding is marked by the weights."""

    def update_state(self, y_true, y_pred, sample_weight=None):
        is_right = tf.cast(y_true, tf.int64) == tf.argmax(y_pred, -1)
        is_right |= tf.reshape(sample_weight, tf.shape(y_true)) == 0
        super().update_state(tf.cast(tf.reduce_all(is_right, axis=-1), tf.float32))


class SameError(keras.metrics.MeanAbsoluteError):
    pass
