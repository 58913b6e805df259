"""What an output means is settled for each model, so that no model beats a copy of itself."""

import numpy as np
import pytest
import tensorflow as tf
from pytest import approx
from scipy import special
from sklearn import metrics as sklearn_metrics

from tests.evaluation.support import (
    OVERALL,
    config,
    linear_model,
    metric,
    rows_of,
    save_model,
    write_examples,
)
from tests.evaluation.without_beam import evaluate, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

LOGITS = LabelTransform("y", from_logits=True)
BINARY_LOGITS = LabelTransform("y", encoding="identity", from_logits=True)
FORMS = {
    "logits": None,
    "softmax": tf.nn.softmax,
    "log_softmax": tf.nn.log_softmax,
    "softmax_by_hand": lambda x: tf.exp(x - tf.reduce_logsumexp(x, axis=1, keepdims=True)),
}


def compare(folder, metrics, label, weights, candidate, baseline, **columns):
    result = evaluate(
        folder,
        config(*metrics),
        label,
        examples=write_examples(folder / "rows", rows_of(**columns)),
        model=linear_model(folder / "new", weights, candidate),
        baseline_model=linear_model(folder / "old", weights, baseline),
    )
    return *(result.slices(name)[OVERALL] for name in ("candidate", "baseline")), result.details


@pytest.mark.parametrize("seed", range(8))
def test_a_model_never_beats_a_copy_of_itself_in_another_form(tmp_path, seed):
    random = np.random.default_rng(seed)
    forms = random.permutation(list(FORMS))[:2]
    # At the larger scale, probabilities are clipped and underflow.
    x, weights = random.normal(size=(40, 3)), random.normal(size=(3, 4)) * [1, 40][seed % 2]
    y = random.integers(4, size=40)
    metrics = ["CategoricalAccuracy", "CategoricalCrossentropy", "MeanReciprocalRank"]
    metrics += [metric("TopKCategoricalAccuracy", k=2), "ExpectedCalibrationError"]
    new, old, _ = compare(tmp_path, metrics, LOGITS, weights, *map(FORMS.get, forms), x=x, y=y)
    assert new == approx(old, abs=1e-5)
    if seed % 2 == 0:
        loss = sklearn_metrics.log_loss(y, special.softmax(x @ weights, axis=1))
        assert old["categorical_crossentropy"] == approx(loss, abs=1e-5)


@pytest.mark.parametrize("endings", [(None, tf.sigmoid), (tf.sigmoid, None)])
def test_the_same_holds_for_a_binary_model(tmp_path, endings):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(30, 1)), random.integers(2, size=30)
    on_logits = metric("BinaryCrossentropy", from_logits=True)
    new, old, details = compare(
        tmp_path, ["BinaryAccuracy", on_logits], BINARY_LOGITS, [[2]], *endings, x=x, y=y
    )
    loss = sklearn_metrics.log_loss(y, special.expit(2 * x))
    assert old == approx(new, abs=1e-5)
    assert old["binary_crossentropy"] == approx(loss, abs=1e-5)
    assert sorted(each["scores"] for each in details["labels"]) == ["logits", "probabilities"]
    assert "from_logits was not applied" in details["notes"][0]


@pytest.mark.parametrize(
    ("metric_name", "arguments", "endings", "message"),
    [
        (
            "BinaryAccuracy",
            {"from_logits": True},
            (None, lambda x: 1 / (1 + tf.exp(-x))),
            "may be prob",
        ),
        (
            "BinaryAccuracy",
            {"from_logits": False},
            (tf.sigmoid, None),
            "baseline's.*cannot be compared",
        ),
        ("MeanSquaredError", {}, (tf.sigmoid, None), "baseline's.*cannot be compared"),
        (
            "BinaryAccuracy",
            {},
            (tf.sigmoid, None),
            "In the baseline.*not probabilities.*from_logits=True",
        ),
    ],
)
def test_a_comparison_that_cannot_be_shown_fair_is_refused(
    tmp_path, metric_name, arguments, endings, message
):
    label = LabelTransform("y", encoding="identity", **arguments)
    with pytest.raises(BridgeError, match=message):
        compare(tmp_path, [metric_name], label, [[2]], *endings, x=[-1.0, 1.0], y=[0, 1])


def test_accuracy_needs_no_word_on_logits_and_gets_no_calibration_from_them(tmp_path):
    logits = [[2.0, -1.0, 0.0], [0.0, -np.inf, 3.0], [1.0, 0.0, -1.0]]
    metrics = config("SparseCategoricalAccuracy", "MacroF1", metric("Recall", top_k=2))
    result = evaluate_scores(tmp_path, config("CategoricalAccuracy"), LOGITS, logits, y=[0, 2, 1])
    assert result.details["labels"][0]["calibration"]
    logits[1][1] = -9
    result = evaluate_scores(tmp_path, metrics, LabelTransform("y"), logits, y=[0, 2, 1])
    assert (result["sparse_categorical_accuracy"], result["recall topK:2"]) == approx((2 / 3, 1))
    assert result.details["labels"][0]["calibration"] is None


def test_a_negative_score_is_found_in_any_row(tmp_path):
    scores = [[0.5, 0.5]] * 50 + [[1.5, -0.5]]
    with pytest.raises(BridgeError, match=r"one is -0\.5"):
        evaluate_scores(tmp_path, config("Perplexity"), LabelTransform("y"), scores, y=[0] * 51)


def test_an_output_chosen_by_its_name_is_noted_and_read_for_what_it_is(tmp_path):
    def serve(examples):
        logits = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([2], tf.float32)})["x"]
        return {"logits": logits, "probabilities": tf.nn.softmax(logits)}

    result = evaluate(
        tmp_path,
        config("Perplexity"),
        LOGITS,
        examples=write_examples(tmp_path / "rows", rows_of(x=[[0.0, np.log(3)]], y=[0])),
        model=save_model(tmp_path / "model", serving_default=serve),
    )
    assert result["perplexity"] == approx(4)
    assert "'probabilities' was scored" in result.details["notes"][0]


def test_a_baseline_of_zeros_gives_logits(tmp_path):
    columns = {"x": [[1.0], [-1.0]], "y": [0, 1]}
    _, old, _ = compare(tmp_path, ["Perplexity"], LOGITS, [[1, 2]], None, tf.zeros_like, **columns)
    assert old["perplexity"] == approx(2)
