"""The whole executor: its files, its verdict, and its errors as they come out of Beam."""

import numpy as np
import pytest
import tensorflow as tf
from pytest import approx

from tests.evaluation.support import (
    TYPES,
    artifact,
    confident,
    config,
    echo_model,
    evaluate,
    evaluate_scores,
    linear_model,
    metric,
    no_worse,
    rows_of,
    write_examples,
)
from tfx_bridge import LabelTransform, TransformBundle
from tfx_bridge.errors import BridgeError

Y = LabelTransform("y", ignore_id=0)
ACCURACY = metric("CategoricalAccuracy", at_least=0)
PADDED = [[1, 2, 0, 0], [3, 0, 0, 0]]
PREDICTED = confident([[1, 1, 0, 0], [3, 0, 0, 0]], 4)
ROWS = rows_of(y=PADDED, scores=PREDICTED)


@pytest.fixture
def inputs(tmp_path):
    return {
        "examples": write_examples(tmp_path / "good", ROWS),
        "model": echo_model(tmp_path / "model", scores=[4, 4]),
    }


@pytest.mark.portable
def test_padding_is_left_out_of_fast_and_dense_metrics(tmp_path):
    metrics = config(
        "CategoricalAccuracy",
        "ExampleCount",
        "TokenCount",
        "MultiClassConfusionMatrixPlot",
        "MultiClassConfusionMatrixAtThresholds",
        metric("Precision", class_id=1),
        metric("Recall", top_k=1),
    )
    result = evaluate_scores(
        tmp_path, metrics, LabelTransform("y", ignore_id=0), PREDICTED, y=PADDED
    )
    assert result["categorical_accuracy"] == approx(2 / 3)
    assert (result["example_count"], result["token_count"]) == (2, 3)
    assert result["precision classId:1"] == approx(1 / 2)
    assert result["recall topK:1"] == approx(2 / 3)
    (matrix,) = result["multi_class_confusion_matrix_at_thresholds"].matrices
    cells = {(each.actual_class_id, each.predicted_class_id) for each in matrix.entries}
    assert cells == {(1, 1), (2, 1), (3, 3)}
    assert [result.details["labels"][0][name] for name in ("counted", "masked")] == [3, 5]
    assert result.blessed is None


def test_missing_empty_and_damaged_inputs(tmp_path, inputs):
    def refused(message, properties=None, **changed):
        with pytest.raises(BridgeError, match=message):
            evaluate(tmp_path, config(ACCURACY), Y, properties=properties, **{**inputs, **changed})

    refused(r"'test'.*'eval'", {"example_splits": '["test"]'})
    refused("'eval' has no examples", examples=write_examples(tmp_path / "empty", []))
    refused("are gone", examples=artifact(TYPES.Examples, tmp_path / "gone"))
    refused("no SavedModel", model=artifact(TYPES.Model, tmp_path / "gone"))
    refused("no bundle", bundle=artifact(TransformBundle, tmp_path / "gone"))
    protos = artifact(TYPES.Examples, inputs["examples"].uri)
    protos.set_string_custom_property("payload_format", "FORMAT_PROTO")
    refused("holds FORMAT_PROTO", examples=protos)
    damaged = write_examples(tmp_path / "damaged", ROWS)
    (tmp_path / "damaged/Split-eval/part-0.gz").write_bytes(b"these are not records")
    refused("damaged", examples=damaged)


def test_a_cut_file_is_an_error_and_not_fewer_rows(tmp_path, inputs):
    rows = rows_of(y=np.random.default_rng(0).integers(1, 4, size=(200, 4)))
    examples = write_examples(tmp_path / "rows", rows)
    shard = tmp_path / "rows/Split-eval/part-0.gz"
    shard.write_bytes(shard.read_bytes()[:-200])
    with pytest.raises(BridgeError, match="damaged"):
        evaluate(tmp_path, config(ACCURACY), Y, **{**inputs, "examples": examples})


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([[0.5, 0.5], [np.nan, 0.5]], [1, 1], "NaN or infinite"),
        (confident([1, 1], 2), [0, 0], "No position of label 'y' counts: 2 are masked"),
    ],
)
def test_unfit_scores_are_never_blessed(tmp_path, scores, labels, message):
    with pytest.raises(BridgeError, match=message) as raised:
        evaluate_scores(tmp_path, config(ACCURACY), Y, scores, y=labels)
    assert "while running" not in str(raised.value)


def test_a_slice_in_which_nothing_counts_crashes_no_plot_and_fails_a_threshold(tmp_path):
    metrics = config(ACCURACY, metric("Precision", top_k=1), "CalibrationPlot", slices=[["plan"]])
    result = evaluate_scores(tmp_path, metrics, Y, confident([1, 1], 2), y=[1, 0], plan=["a", "b"])
    assert np.isnan(result.slices()[(("plan", "b"),)]["categorical_accuracy"])
    assert result.blessed is False


def test_a_failing_metric_by_query_gives_one_short_sentence(tmp_path):
    metrics = config("ExampleCount")
    ndcg = metric("NDCG", gain_key="gian", top_k_list=[1])
    metrics.metrics_specs.add(metrics=[ndcg], query_key="query")
    label = LabelTransform("y", encoding="identity")
    with pytest.raises(BridgeError, match="query_key cannot be computed") as raised:
        evaluate_scores(tmp_path, metrics, label, [0.9, 0.5], y=[0, 1], query=["a", "a"])
    assert "gian" in str(raised.value)
    assert "array(" not in str(raised.value)


@pytest.mark.portable
@pytest.mark.parametrize(
    "softmax", [tf.nn.softmax, lambda x: tf.exp(x) / tf.reduce_sum(tf.exp(x), 1, keepdims=True)]
)
def test_worse_logits_are_not_blessed_over_a_softmax(tmp_path, softmax):
    rows = rows_of(x=np.eye(3), y=[0, 1, 2])
    result = evaluate(
        tmp_path,
        config(no_worse("CategoricalCrossentropy", lower_is_better=True)),
        LabelTransform("y", from_logits=True),
        examples=write_examples(tmp_path / "rows", rows),
        model=linear_model(tmp_path / "new", 2 * np.eye(3) - 1),
        baseline_model=linear_model(tmp_path / "old", 3 * np.eye(3), softmax),
    )
    loss = result.slices("baseline")[()]["categorical_crossentropy"]
    assert (loss, result.blessed) == (approx(np.log1p(2 * np.exp(-3)), abs=1e-6), False)
