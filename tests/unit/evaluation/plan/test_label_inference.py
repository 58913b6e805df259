"""With no label transform, each kind of task gets the right numbers, or is refused."""

import numpy as np
import pytest
import tensorflow as tf
from pytest import approx
from scipy import special
from sklearn import metrics as sklearn_metrics

from tests.evaluation import user_code
from tests.evaluation.support import (
    confident,
    config,
    echo_model,
    linear_model,
    metric,
    no_worse,
    rows_of,
    save_model,
    write_examples,
)
from tests.evaluation.without_beam import evaluate, evaluate_ids, evaluate_scores
from tfx_bridge.errors import BridgeError

RANDOM = np.random.default_rng(0)
LOGITS, IDS = 2 * RANDOM.normal(size=(40, 5, 3)).astype("f4"), RANDOM.integers(3, size=(40, 5))
IS_REAL = np.arange(5) <= np.arange(40)[:, None] % 5
IS_RIGHT = LOGITS.argmax(axis=-1) == IDS
LOSS = -np.take_along_axis(special.log_softmax(LOGITS, -1), IDS[..., None], -1)[..., 0]
Y, LOGIT = IDS[:, 0] % 2, LOGITS[:, 0, 0]


def on_y(*metrics, **spec):
    return config(*metrics, label_key="y", **spec)


@pytest.mark.parametrize("scores", [LOGITS, special.softmax(LOGITS, -1)], ids=["logits", "softmax"])
@pytest.mark.parametrize(
    ("columns", "weight"),
    [
        ({"y": np.where(IS_REAL, IDS, -100)}, ""),
        ({"y": [row[real] for row, real in zip(IDS, IS_REAL, strict=True)]}, ""),
        ({"y": IDS * IS_REAL, "mask": 1.0 * IS_REAL}, "mask"),
        ({"y": np.eye(3)[IDS] * IS_REAL[..., None]}, ""),
    ],
    ids=["negative", "ragged", "weights", "rows of zeros"],
)
def test_a_sequence_without_its_padding(tmp_path, scores, columns, weight):
    metrics = on_y("CategoricalAccuracy", "Perplexity", example_weight_key=weight)
    result = evaluate_scores(tmp_path, metrics, None, scores, **columns)
    assert result["categorical_accuracy"] == approx(IS_RIGHT[IS_REAL].mean())
    assert result["perplexity"] == approx(np.exp(LOSS[IS_REAL].mean()), rel=1e-4)


def test_ignore_class_is_padding(tmp_path):
    loss = metric("SparseCategoricalCrossentropy", from_logits=True, ignore_class=0, name="loss")
    result = evaluate_scores(tmp_path, on_y(loss), None, LOGITS, y=IDS)
    assert result["loss"] == approx(LOSS[IDS != 0].mean(), rel=1e-5)


def test_only_a_metric_that_assumes_probabilities_gets_them(tmp_path):
    metrics = on_y(
        metric("BinaryCrossentropy", from_logits=True),
        metric("BinaryAccuracy", threshold=0.0, name="at_0"),
        metric("BinaryAccuracy", threshold=0.5, name="at_half"),
        "BinaryAccuracy",
        "MeanPrediction",
    )
    result = evaluate_scores(tmp_path, metrics, None, LOGIT, y=Y)
    assert result["binary_crossentropy"] == approx(
        sklearn_metrics.log_loss(Y, special.expit(LOGIT))
    )
    assert result["at_0"] == result["binary_accuracy"] == approx(np.mean((LOGIT > 0) == Y))
    assert result["at_half"] == approx(np.mean((LOGIT > 0.5) == Y))
    assert result["mean_prediction"] == approx(LOGIT.mean())
    (note,) = result.details["notes"]
    assert "are logits, so 'binary_accuracy' was given" in note


@pytest.mark.parametrize(("weight", "accuracy"), [(0.01, 0.75), (0.2, 0.5)])
def test_a_linear_layer_whose_scores_are_all_from_0_to_1(tmp_path, weight, accuracy):
    examples = write_examples(tmp_path / "rows", rows_of(x=[1.0, 2.0, 2.0, 4.0], y=[0, 1, 1, 1]))
    model = linear_model(tmp_path / "model", [[weight]])
    result = evaluate(tmp_path, on_y("BinaryAccuracy"), examples=examples, model=model)
    assert result["binary_accuracy"] == accuracy


def test_from_logits_on_scores_that_may_be_probabilities_is_refused(tmp_path):
    metrics = on_y(metric("BinaryCrossentropy", from_logits=True))
    with pytest.raises(BridgeError, match="may be probabilities rather than logits"):
        evaluate_scores(tmp_path, metrics, None, special.expit(LOGIT) / 2, y=Y)


def test_a_late_row_that_contradicts_the_first_ones_is_refused(tmp_path):
    scores, y = [0.2, 0.7] * 600 + [-3.0], [0, 1] * 600 + [0]
    with pytest.raises(BridgeError, match=r"not probabilities.*label_transform="):
        evaluate_scores(tmp_path, on_y("BinaryAccuracy"), None, scores, y=y)


def test_distributions_that_a_late_row_shows_to_be_logits_are_refused(tmp_path):
    scores, metrics = [[0.3, 0.7]] * 1200 + [[-1, 2]], on_y("Perplexity")
    with pytest.raises(BridgeError, match="not probabilities"):
        evaluate_scores(tmp_path, metrics, None, scores, y=[1] * 1201)
    with pytest.raises(BridgeError, match="in the first rows, but not in all"):
        evaluate_scores(tmp_path, on_y("AUC"), None, scores, y=[1] * 1201)


def test_models_whose_outputs_have_different_shapes_are_not_compared(tmp_path):
    rows = rows_of(y=[0, 1], new=[0.2, 0.9], old=confident([0, 1], 2))
    models = {
        "model": echo_model(tmp_path / "new", new=[]),
        "baseline_model": echo_model(tmp_path / "old", old=[2]),
    }
    with pytest.raises(BridgeError, match="different shapes"):
        evaluate(tmp_path, on_y("AUC"), examples=write_examples(tmp_path / "rows", rows), **models)


def test_logits_beside_probabilities_are_compared_only_as_probabilities(tmp_path):
    def run(*metrics):
        made = config(*metrics, label_key="y", name="new", prediction_key="logit")
        made.model_specs.add(name="old", is_baseline=True, label_key="y", prediction_key="share")
        return evaluate(tmp_path, made, examples=examples)

    examples = write_examples(tmp_path, rows_of(y=Y, logit=LOGIT, share=special.expit(LOGIT)))
    assert run(no_worse("BinaryAccuracy")).slices("new", diff=True)[()] == {"binary_accuracy": 0}
    with pytest.raises(BridgeError, match="'mean_prediction' cannot be compared"):
        run("AUC", no_worse("MeanPrediction"))


def test_ids_texts_and_rankings(tmp_path):
    given = LOGITS.argmax(axis=-1)
    result = evaluate_ids(tmp_path, on_y("Accuracy"), None, given, y=np.where(IS_REAL, IDS, -1))
    assert result["accuracy"] == approx(IS_RIGHT[IS_REAL].mean())
    result = evaluate_ids(tmp_path, on_y("ExactMatch"), None, ["a b", "c"], y=["a b", "d"])
    assert result["exact_match"] == 0.5
    result = evaluate_ids(tmp_path, on_y("MeanReciprocalRank"), None, [[7, 3], [4, 9]], y=[3, 4])
    assert result["mean_reciprocal_rank"] == 0.75
    assert (
        evaluate_ids(tmp_path, on_y("MeanAbsoluteError"), None, [5, 9], y=[4, 6])[
            "mean_absolute_error"
        ]
        == 2
    )


def test_string_labels_take_their_order_from_the_models_classes(tmp_path):
    def serve(examples):
        scores = tf.io.parse_example(examples, {"p": tf.io.FixedLenFeature([2], tf.float32)})["p"]
        return {"scores": scores, "classes": tf.tile([["yes", "no"]], [tf.shape(scores)[0], 1])}

    rows = rows_of(p=confident([0, 1, 1], 2), y=["yes", "no", "yes"])
    inputs = {
        "examples": write_examples(tmp_path / "rows", rows),
        "model": save_model(tmp_path / "model", serving_default=serve),
    }
    result = evaluate(tmp_path, on_y("SparseCategoricalAccuracy"), **inputs)
    assert result["sparse_categorical_accuracy"] == approx(2 / 3)


def test_a_label_that_only_a_users_metric_can_line_up(tmp_path):
    metrics = on_y(metric("TrueClassScore", module=user_code.__name__))
    result = evaluate_scores(tmp_path, metrics, None, [[1, 2], [3, 4]], y=[0.5, 10.0])
    assert result["true_class_score"] == approx((1.5 + 70) / 2)


def test_a_signature_that_makes_another_label_must_be_named(tmp_path):
    def parsed(name):
        spec = {name: tf.io.FixedLenFeature([1], tf.float32)}
        return lambda examples: tf.io.parse_example(examples, spec)[name]

    model = save_model(
        tmp_path / "model",
        serving_default=lambda rows: {"scores": parsed("p")(rows)},
        labels=lambda rows: {"y": parsed("y")(rows) / 10},
    )
    inputs = {"model": model, "examples": write_examples(tmp_path, rows_of(p=[0.5], y=[5.0]))}
    with pytest.raises(
        BridgeError, match=r"'labels' makes the label.*preprocessing_function_names"
    ):
        evaluate(tmp_path, on_y("MeanAbsoluteError"), **inputs)
    named = on_y("MeanAbsoluteError", preprocessing_function_names=["labels"])
    assert evaluate(tmp_path, named, **inputs)["mean_absolute_error"] == 0


@pytest.mark.parametrize(
    ("metrics", "y", "message"),
    [
        (config("AUC"), [0, 1], "AUC needs a label"),
        (config("AUC", label_key="Y"), [0, 1], "label_key is 'Y'.*'y'"),
        (on_y("AUC"), ["a", "b"], "holds strings.*label_transform="),
        (on_y("AUC"), [[0, 1], [1, 0]], r"shape \(2,\).*\(3,\).*label_transform="),
        (on_y("AUC"), [[0, 1], [1]], "label_transform="),
        (on_y("AUC"), [0, 3], "the value 3.*label_transform="),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, metrics, y, message):
    with pytest.raises(BridgeError, match=message):
        evaluate_scores(tmp_path, metrics, None, confident([0, 1], 3), y=y)
