"""Each kind of label gives its known right answer."""

import math

import numpy as np
import pytest
import tensorflow as tf
from pytest import approx

from tests.evaluation import user_code
from tests.evaluation.support import (
    OVERALL,
    confident,
    config,
    echo_model,
    metric,
    rows_of,
    save_model,
    write_examples,
)
from tests.evaluation.without_beam import evaluate, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

PADDED = [[1, 2, 0, 0], [3, 0, 0, 0]]
PREDICTED = confident([[1, 1, 0, 0], [3, 0, 0, 0]], 4)


def test_with_a_mask_feature_a_real_id_0_counts(tmp_path):
    label = LabelTransform("y", mask_key="mask")
    mask = [[1, 1, 1, 0], [1, 0, 0, 0]]
    metrics = config("SparseCategoricalAccuracy")
    result = evaluate_scores(tmp_path, metrics, label, PREDICTED, y=PADDED, mask=mask)
    assert result["sparse_categorical_accuracy"] == approx(3 / 4)


@pytest.mark.parametrize("max_batch_bytes", [1, 2**20])
def test_ragged_labels_at_any_batch_size(tmp_path, max_batch_bytes):
    metrics = config("CategoricalAccuracy", "TokenCount", "SequenceAccuracy", "Perplexity")
    scores = [confident([1, 2, 3], 5, p=1 / 8), confident([4, 0, 0], 5, p=1 / 2)]
    properties = {"max_batch_bytes": max_batch_bytes}
    labels = [[1, 2, 3], [4]]
    result = evaluate_scores(
        tmp_path, metrics, LabelTransform("y"), scores, y=labels, properties=properties
    )
    assert result["perplexity"] == approx(5.657, abs=1e-3)
    assert (result["token_count"], result["sequence_accuracy"]) == (4, 0.5)
    assert result.details["labels"][0]["masked"] == 0


def test_ragged_labels_with_one_wrong_token_and_a_model_that_pads_to_its_batch(tmp_path):
    def serve(examples):
        guess = tf.io.parse_example(examples, {"guess": tf.io.RaggedFeature(tf.int64)})["guess"]
        return {"scores": tf.one_hot(guess.to_tensor(), 5)}

    rows = rows_of(y=[[1, 2, 3], [4]], guess=[[1, 0, 3], [4]])
    result = evaluate(
        tmp_path,
        config("CategoricalAccuracy", "TokenCount", "SequenceAccuracy", metric("Recall", top_k=1)),
        LabelTransform("y"),
        examples=write_examples(tmp_path / "rows", rows),
        model=save_model(tmp_path / "model", serving_default=serve),
    )
    assert result["categorical_accuracy"] == result["recall topK:1"] == 0.75
    assert (result["token_count"], result["sequence_accuracy"]) == (4, 0.5)


def test_a_language_model_of_full_size(tmp_path):
    def uniform(examples):
        return {"scores": tf.fill([tf.shape(examples)[0], 72, 30004], 1 / 30004)}

    ids = np.random.default_rng(0).integers(30000, size=(64, 72))
    ids[-1, -1] = 30003
    inputs = {
        "examples": write_examples(tmp_path / "rows", rows_of(y=ids)),
        "model": save_model(tmp_path / "model", serving_default=uniform),
    }
    result = evaluate(tmp_path, config("Perplexity"), LabelTransform("y"), **inputs)
    assert result["perplexity"] == approx(30004, rel=1e-5)
    with pytest.raises(
        BridgeError, match=r"'y' has depth 30000 and ids up to 30003.* 30004 classes"
    ):
        evaluate(tmp_path, config("Perplexity"), LabelTransform("y", depth=30000), **inputs)
    with pytest.raises(BridgeError, match=r"ScoreTotal needs dense labels.*PerClassReport"):
        slow = config(
            metric("ScoreTotal", module=user_code.__name__, level="position", sparse_y_true=False)
        )
        evaluate(
            tmp_path, slow, LabelTransform("y"), properties={"max_fallback_seconds": 30}, **inputs
        )
    with pytest.raises(BridgeError, match="30004 x 30004 matrix"):
        evaluate(tmp_path, config("MultiLabelConfusionMatrixPlot"), LabelTransform("y"), **inputs)
    with pytest.raises(BridgeError, match="30004 x 30004 matrix"):
        square = config(metric("MeanIoU", num_classes=30004))
        evaluate(tmp_path, square, LabelTransform("y"), **inputs)


def test_a_flat_label_with_a_shape(tmp_path):
    label, scores = LabelTransform("y", shape=(2, 2)), [confident([[0, 1], [1, 1]], 2)]
    result = evaluate_scores(
        tmp_path, config("CategoricalAccuracy"), label, scores, y=[[0, 1, 1, 0]]
    )
    assert result["categorical_accuracy"] == 0.75


@pytest.mark.parametrize("unknown", [3, -1])
def test_an_unknown_label_is_refused(tmp_path, unknown):
    with pytest.raises(BridgeError, match=f"'y' has the value {unknown}, but depth is 3"):
        label, scores = LabelTransform("y", depth=3), confident([0, 2], 3)
        evaluate_scores(tmp_path, config("CategoricalAccuracy"), label, scores, y=[0, unknown])


def test_unknown_labels_can_be_skipped_and_are_reported(tmp_path):
    label, scores = LabelTransform("y", on_unknown="skip"), confident([0, 2, 2, 0], 3)
    metrics = config("CategoricalAccuracy", "ExampleCount")
    result = evaluate_scores(tmp_path, metrics, label, scores, y=[0, 3, -1, 1])
    assert result.slices()[OVERALL] == {
        "categorical_accuracy": 0.5,
        "example_count": 4,
        "skipped_labels": 2,
    }
    assert [result.details["labels"][0][name] for name in ("skipped", "masked")] == [2, 0]


def test_two_outputs_are_reported_under_their_names(tmp_path):
    rows = rows_of(
        a=[0, 1, 2, 4],
        b=[7, 6, 5, 4],
        first=confident([0, 1, 2, 4], 5),
        second=confident([7, 6, 0, 0], 8),
    )
    metrics = config("CategoricalAccuracy", metric("Recall", top_k=1), "ExampleCount")
    metrics.metrics_specs.add(
        metrics=[metric("CategoricalAccuracy", name="blend")],
        output_names=["first", "second"],
        output_weights={"first": 1, "second": 3},
    )
    result = evaluate(
        tmp_path,
        metrics,
        [LabelTransform("a", output_name="first"), LabelTransform("b", output_name="second")],
        examples=write_examples(tmp_path / "rows", rows),
        model=echo_model(tmp_path / "model", first=[5], second=[8]),
    )
    for output, expected in (("first", 1.0), ("second", 0.5)):
        values = result.slices(output=output)[OVERALL]
        assert values["categorical_accuracy"] == values["recall topK:1"] == expected
    assert result.slices()[OVERALL] == {"example_count": 4, "blend": 0.625}


def test_multi_hot_labels(tmp_path):
    metrics = config("MacroF1", "PerClassReport")
    metrics.metrics_specs.add(
        metrics=[metric("Precision"), metric("Recall")], aggregate={"micro_average": True}
    )
    label = LabelTransform("y", encoding="multi_hot")
    scores = [[0.9, 0.1, 0.1], [0.1, 0.9, 0.9]]
    result = evaluate_scores(tmp_path, metrics, label, scores, y=[[0, 1], [2]])
    assert (result["precision"], result["recall"], result["macro_f1"]) == approx([2 / 3] * 3)
    assert [row["recall"] for row in result["per_class_report"].values()] == [1, 0, 1]


def test_binary_logits_become_probabilities_for_the_metrics_that_want_them(tmp_path):
    logits, truth = np.array([2.0, -1.0, 0.3, -0.2]), np.array([1, 0, 0, 1])
    loss = np.logaddexp(0, np.where(truth, -logits, logits)).mean()
    metrics = config(
        "BinaryAccuracy",
        "BinaryCrossentropy",
        metric("BinaryCrossentropy", name="on_logits", from_logits=True),
        "Perplexity",
        "MacroF1",
    )
    label = LabelTransform("y", encoding="identity", from_logits=True)
    result = evaluate_scores(tmp_path, metrics, label, logits[:, None], y=truth)
    assert result["binary_accuracy"] == result["macro_f1"] == 0.5
    assert (result["binary_crossentropy"], result["on_logits"]) == approx((loss, loss), abs=1e-5)
    assert result["perplexity"] == approx(math.exp(loss))
    with pytest.raises(BridgeError, match="from_logits=True"):
        unset = LabelTransform("y", encoding="identity")
        evaluate_scores(tmp_path, config("BinaryAccuracy"), unset, logits, y=truth)


def test_regression_on_padded_sequences(tmp_path):
    label = LabelTransform("y", encoding="identity", mask_key="mask")
    columns = {"y": [[1.0, 2.0], [3.0, 0.0]], "mask": [[1, 1], [1, 0]]}
    metrics = config("MeanAbsoluteError", "RootMeanSquaredError")
    result = evaluate_scores(tmp_path, metrics, label, [[1, 5], [-1, 9]], **columns)
    assert result["mean_absolute_error"] == approx(7 / 3)
    assert result["root_mean_squared_error"] == approx(math.sqrt(25 / 3))


@pytest.mark.parametrize("max_batch_bytes", [1, 2**20])
def test_no_part_counts_twice_when_tfmas_own_states_are_merged(tmp_path, max_batch_bytes):
    metrics, label = config("MeanSquaredError"), LabelTransform("y", encoding="identity")
    properties = {"max_batch_bytes": max_batch_bytes}
    result = evaluate_scores(
        tmp_path, metrics, label, [3, 0, 0], y=[0.0] * 3, properties=properties
    )
    assert result["mean_squared_error"] == approx(3)


def test_padding_as_all_zero_rows_of_a_label_that_is_already_one_hot(tmp_path):
    dense = np.eye(4)[PADDED] * (np.array(PADDED) != 0)[..., None]
    label = LabelTransform("y", encoding="identity", shape=(4, 4))
    result = evaluate_scores(tmp_path, config("CategoricalCrossentropy"), label, PREDICTED, y=dense)
    assert result["categorical_crossentropy"] == approx(-math.log(0.9**2 * 0.1 / 3) / 3)


def test_a_slice_in_which_nothing_counts_has_no_value_and_fails_a_threshold(tmp_path):
    metrics = config(
        metric("CategoricalAccuracy", at_least=0),
        metric("Precision", top_k=1),
        "MacroF1",
        "CalibrationPlot",
        slices=[["plan"]],
    )
    label, scores = LabelTransform("y", ignore_id=0), confident([1, 1], 2)
    result = evaluate_scores(tmp_path, metrics, label, scores, y=[1, 0], plan=["a", "b"])
    empty = result.slices()[(("plan", "b"),)]
    assert empty.keys() == {"categorical_accuracy", "macro_f1"}
    assert np.isnan(list(empty.values())).all()
    assert (result["precision topK:1"], result.blessed) == (1, False)
