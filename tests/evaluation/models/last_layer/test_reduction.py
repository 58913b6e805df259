"""Streamed scores against the reduction of whole ones, on drawn layers with ties and -inf."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import special
from tensorflow_transform.tf_metadata import schema_utils

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.models.last_layer import deferred, tiles
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred, Layer
from tfx_bridge.evaluation.scoring.predictions.logits import Logits, LogitsBesideProbabilities
from tfx_bridge.evaluation.scoring.predictions.probabilities import Probabilities
from tfx_bridge.evaluation.scoring.predictions.streamed import Streamed
from tfx_bridge.labels import LabelTransform, resolve
from tfx_bridge.metrics import Need

SCHEMA = schema_utils.schema_from_feature_spec({"y": tf.io.FixedLenFeature([], tf.int64)})
NEEDS = Need.ONE_CLASS & ~Need.UNIFORM_LOSS
KINDS = {
    "logits": (Logits, None),
    "log_softmax": (Logits, "LogSoftmax"),
    "softmax": (Probabilities, "Softmax"),
    "beside_probabilities": (LogitsBesideProbabilities, None),
}
PLACES = ("tiles", "numpy_tiles", "device", "device_uncut")


def draw(seed, depth_multiple=1):
    """Numbers with few digits, so that every sum is exact."""
    random = np.random.default_rng(seed)
    count, units, depth = random.integers([1, 1, 2], [300, 6, 400])
    depth += -depth % depth_multiple
    states = random.integers(-2, 3, (count, units)) * random.choice([0, 0.25, 1, 16], (count, 1))
    kernel, bias = random.integers(-2, 3, (units, depth)), random.integers(-2, 3, depth) * 1.0
    bias += random.choice([0, 0, -200, 200])
    # Ties are settled on whole scores, so in most draws only some classes have one.
    bias += random.permutation(depth) / 512 * (random.random(depth) < random.choice([0, 0.9, 1]))
    bias[: random.integers(depth) * (seed % 3 == 0)] = -np.inf
    bias[:-1][random.random(depth - 1) < 0.2 * (seed % 2)] = -np.inf
    positions = np.flatnonzero(random.random(count) < random.choice([0.02, 0.5, 1]))
    return states, kernel, bias, positions, random.integers(depth, size=len(positions))


def both(kind, place, monkeypatch, states, kernel, bias, positions, labels, needs=NEEDS, axis=1):
    whole_class, activation = KINDS[kind]
    states, kernel, bias = (tf.constant(each, tf.float32) for each in (states, kernel, bias))
    scores = states @ kernel + bias
    scores = getattr(tf.raw_ops, activation)(logits=scores) if activation else scores
    layer = Layer(kernel if axis else tf.transpose(kernel), axis, bias, activation)
    output = Deferred(scores) if place == "device_uncut" else Deferred(states, layer)
    monkeypatch.setattr(deferred, "has_gpu", lambda: "device" in place)
    if place == "numpy_tiles":
        monkeypatch.setattr("tfx_bridge.kernel.INSTRUCTIONS", None)
    ending = Ending.PROBABILITIES if kind == "softmax" else Ending.LINEAR
    whole = whole_class(
        resolve(LabelTransform("y", depth=len(bias)), SCHEMA, None), needs, False, ending
    )
    streamed = Streamed.of(whole).reduce(output, positions, labels)
    return streamed, whole.reduce(scores.numpy(), positions, labels)


def assert_same(streamed, whole):
    assert streamed[1] == whole[1]
    assert streamed[0].keys() == whole[0].keys()
    for need, column in whole[0].items():
        assert streamed[0][need].dtype == column.dtype
        np.testing.assert_allclose(streamed[0][need], column, 2e-6, 2e-6, err_msg=str(need))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", KINDS)
def test_streaming_changes_no_column(monkeypatch, kind, place):
    for name, size in {"_SPAN": 96, "_TILE_POSITIONS": 32, "_TILE_CLASSES": 64}.items():
        monkeypatch.setattr(tiles, name, size)
    monkeypatch.setattr(deferred, "_SCORES_AT_ONCE", 20_000)
    made, scores = [], Deferred.scores
    monkeypatch.setattr(Deferred, "scores", lambda *a: made.append(len(a[1])) or scores(*a))
    # Without oneDNN, TensorFlow's softmax rounds what is left after a call's last whole vector
    # in another way. Which equal logits tie would then depend on a row's place in the call.
    cases = [draw(seed, depth_multiple=16 if kind == "softmax" else 1) for seed in range(30)]
    for seed, case in enumerate(cases):
        needs = (NEEDS, Need.OUTSCORED_BY, Need.LOSS, NEEDS, Need.ONE_CLASS)[seed % 5]
        assert_same(*both(kind, place, monkeypatch, *case, needs, axis=seed % 4 // 2))
    assert sum(made) < 0.8 * sum(len(case[3]) for case in cases)


def test_copies_of_a_class_tie_and_no_label_outranks_itself():
    random = np.random.default_rng(0)
    states, own = random.normal(size=(700, 96)), random.normal(size=(96, 3000))
    source = np.append(np.arange(3000), random.integers(50, size=1800))
    logits = (states @ own)[:, source]
    labels = np.where(np.arange(700) % 2, logits.argmax(axis=1), random.integers(4800, size=700))
    layer = Layer(tf.constant(own[:, source], tf.float32), 1, tf.zeros(4800), None)
    whole = Logits(resolve(LabelTransform("y", depth=4800), SCHEMA, None), NEEDS)
    output, index = Deferred(tf.constant(states, tf.float32), layer), np.arange(700)
    columns, _ = Streamed.of(whole).reduce(output, index, labels)
    places = np.argsort(np.argsort(-logits, axis=1, kind="stable"), axis=1)
    np.testing.assert_array_equal(columns[Need.PREDICTED], logits.argmax(axis=1))
    np.testing.assert_array_equal(columns[Need.RANK], 1 + places[index, labels])
    loss = -special.log_softmax(logits, axis=1)[index, labels]
    np.testing.assert_allclose(columns[Need.LOSS], loss, 1e-5, 1e-5)


@pytest.mark.parametrize("kind", ["softmax", "log_softmax"])
def test_logits_that_a_softmax_cannot_tell_apart_tie(monkeypatch, kind):
    kernel = np.random.default_rng(0).normal(size=(1, 500)) * 1e-10
    case = np.ones((40, 1)), kernel, np.zeros(500), np.arange(40), kernel.argsort()[0, -40:]
    streamed, whole = both(kind, "tiles", monkeypatch, *case)
    assert_same(streamed, whole)
    assert not streamed[0][Need.OUTSCORED_BY].any()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ["logits", "softmax"])
def test_bad_scores_are_refused_only_where_they_count(monkeypatch, kind, place, bad):
    case = [[1], [2], [bad]], [[-1, 2, 3]], np.zeros(3)
    assert_same(*both(kind, place, monkeypatch, *case, np.arange(2), np.arange(2)))
    with pytest.raises(BridgeError, match="NaN or infinite") as error:
        both(kind, place, monkeypatch, *case, np.arange(3), np.arange(3))
    assert any(entry.name == "_in_full" for entry in error.traceback)


def test_on_a_gpu_no_rank_is_decided_by_tf32(monkeypatch):
    is_on, matmul = tf.config.experimental.tensor_float_32_execution_enabled, tf.matmul

    def as_on_a_gpu(*factors, **options):
        if is_on():
            factors = (tf.cast(tf.cast(each, tf.float16), tf.float32) for each in factors)
        return matmul(*factors, **options)

    monkeypatch.setattr(tf, "matmul", as_on_a_gpu)
    random = np.random.default_rng(0)
    kernel = 1 + random.permutation(500)[None] / 2**14
    case = np.ones((40, 1)), kernel, np.zeros(500), np.arange(40), random.integers(500, size=40)
    assert_same(*both("logits", "device", monkeypatch, *case))
    assert is_on()
