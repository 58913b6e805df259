"""A gate by name on a metric that is compiled into a Keras 2 model."""

import math

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from pytest import approx

from tests.evaluation import support, without_beam
from tests.evaluation.gate.cases import Gate, reason
from tfx_bridge.errors import BridgeError

IDS = np.array([0, 0, 0, 1] * 5)


@pytest.fixture
def gate(tmp_path, monkeypatch):
    monkeypatch.setattr(tf, "keras", tf_keras)
    return Gate(tmp_path, is_given=False)


def constant(gate, scores, loss, metrics=("accuracy",)):
    x = tf_keras.Input([1], name="x")
    bias = tf_keras.initializers.Constant(np.log(scores))
    model = tf_keras.Model(x, tf_keras.layers.Dense(len(scores), "softmax", True, "zeros", bias)(x))
    model.compile("sgd", loss, list(metrics))
    is_sparse = "sparse" in str(loss)
    model.evaluate(np.c_[IDS], IDS if is_sparse else np.eye(len(scores))[IDS], verbose=0)
    model.save((folder := gate.new_folder()) / "Format-Serving")
    return support.artifact(support.TYPES.Model, folder)


def run(gate, y, name, **models):
    metrics = support.config("ExampleCount", label_key="y")
    threshold = metrics.metrics_specs[0].thresholds[name]
    threshold.value_threshold.lower_bound.value = 0.6
    threshold.change_threshold.direction = 1 if name == "loss" else 2
    examples = gate.examples(x=1.0 * IDS, y=y)
    return without_beam.evaluate(gate.folder, metrics, None, examples=examples, **models)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_tie_in_top_k(gate, is_sparse):
    prefix, y = ("sparse_", IDS) if is_sparse else ("", np.eye(10)[IDS])
    name = f"{prefix}top_k_categorical_accuracy"
    by_class = tf_keras.metrics.get(name.title().replace("_", ""))
    model = constant(
        gate, [0.1] * 10, f"{prefix}categorical_crossentropy", [name, type(by_class)(1, "top")]
    )
    result = run(gate, y, name, model=model)
    assert (result[name], result["top"], result.blessed) == (approx(0.5), approx(0.1), False)


@pytest.mark.parametrize("prior", [[0.75, 0.25], [0.7, 0.2, 0.1]])
def test_the_class_prior_has_no_high_auc(gate, prior):
    metrics = [tf_keras.metrics.AUC(name="auc"), "binary_accuracy"]
    model = constant(gate, prior, "categorical_crossentropy", metrics)
    result = run(gate, np.eye(len(prior))[IDS], "auc", model=model)
    expected = [0.5, 0.75] if len(prior) == 2 else [math.nan] * 2
    assert [result["auc"], result["binary_accuracy"]] == approx(expected, nan_ok=True)
    assert result.blessed is False
    assert ("binarize" in reason(result)) == (len(prior) > 2)


def test_two_models_that_mean_different_things_by_loss(gate):
    def compare(loss):
        model = constant(gate, [0.5, 0.5], loss)
        return run(gate, np.eye(2)[IDS], "loss", model=model, baseline_model=baseline)

    baseline = constant(gate, [0.5, 0.5], "categorical_crossentropy")
    assert compare(tf_keras.losses.CategoricalCrossentropy()).blessed
    with pytest.raises(BridgeError, match=r"categoricalcrossentropy\(\) as 'loss'.*meansquared"):
        compare("mse")


def test_a_model_that_is_compiled_with_no_loss(gate):
    model = constant(gate, [0.75, 0.25], None, ["categorical_accuracy"])
    result = run(gate, np.eye(2)[IDS], "categorical_accuracy", model=model)
    assert (result["categorical_accuracy"], result.blessed) == (approx(0.75), True)
