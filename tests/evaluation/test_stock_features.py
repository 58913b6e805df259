"""Everything that the stock Evaluator does, and agreement with it."""

import json

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
from pytest import approx

from tests.evaluation import user_code, without_beam
from tests.evaluation.support import (
    OVERALL,
    confident,
    config,
    echo_model,
    evaluate,
    evaluate_scores,
    metric,
    rows_of,
    save_model,
    write_examples,
)
from tfx_bridge import LabelTransform
from tfx_bridge.compat.evaluator import StockEvaluatorExecutor

Y = LabelTransform("y")


@pytest.mark.portable
def test_every_slice_equals_numpy_and_stock_tfma_on_dense_labels(tmp_path):
    random = np.random.default_rng(0)
    rows, length, depth = 60, 6, 9
    mask = np.arange(length) < random.integers(1, length + 1, size=(rows, 1))
    ids = random.integers(1, depth, size=(rows, length)) * mask
    scores = random.dirichlet(np.ones(depth), size=(rows, length)).astype(np.float32)
    region, plan = random.choice(["N", "S"], rows), random.integers(3, size=rows)
    tags = [random.choice(["a", "b"], random.integers(3)) for _ in range(rows)]
    columns = {"y": ids, "scores": scores, "region": region, "plan": plan, "tags": tags}
    metrics = (
        "CategoricalAccuracy",
        "CategoricalCrossentropy",
        metric("TopKCategoricalAccuracy", k=3),
    )

    def sliced(made):
        made.slicing_specs.add(feature_keys=["region"], feature_values={"plan": "1"})
        made.slicing_specs.add(feature_values={"region": "N"})
        return made

    slices = [["region"], ["plan", "region"], ["tags"]]
    model = echo_model(tmp_path / "model", scores=[length, depth])
    ours = evaluate(
        tmp_path,
        sliced(config(*metrics, slices=slices)),
        LabelTransform("y", ignore_id=0),
        examples=write_examples(tmp_path / "rows", rows_of(**columns), shards=3),
        model=model,
    ).slices()

    dense = rows_of(**columns, one_hot=np.eye(depth)[ids], mask=mask.astype(float))
    reference = config(*metrics, slices=slices, label_key="label", example_weight_key="mask")
    reference.model_specs[0].preprocessing_function_names.append("labels")
    stock = evaluate(
        tmp_path,
        sliced(reference),
        executor=StockEvaluatorExecutor,
        examples=write_examples(tmp_path / "dense", dense),
        model=_with_dense_labels(tmp_path / "stock", length, depth),
    ).slices()

    del ours[(("tags", "<missing>"),)]
    assert ours.keys() == stock.keys()
    assert len(ours) == 1 + 2 + 6 + 2
    true = np.take_along_axis(scores, ids[..., None], axis=-1)
    for key, values in ours.items():
        assert values == approx(stock[key], abs=1e-5)
        members = [all(v in np.ravel(columns[k][row]) for k, v in key) for row in range(rows)]
        counted = mask & np.array(members)[:, None]
        assert values == approx(
            {
                "categorical_accuracy": (scores.argmax(-1) == ids)[counted].mean(),
                "categorical_crossentropy": -np.log(true[counted]).mean(),
                "top_k_categorical_accuracy": ((scores > true).sum(-1) < 3)[counted].mean(),
            },
            abs=1e-5,
        )


def _with_dense_labels(folder, length, depth):
    def read(name, output):
        spec = {name: tf.io.FixedLenFeature([length, depth], tf.float32)}
        return lambda examples: {output: tf.io.parse_example(examples, spec)[name]}

    return save_model(
        folder, serving_default=read("scores", "scores"), labels=read("one_hot", "label")
    )


def test_with_no_new_argument_the_results_are_stocks(tmp_path):
    rows = rows_of(y=[0, 1, 1], scores=confident([0, 1, 0], 2), plan=["a", "a", "b"])
    inputs = {
        "examples": write_examples(tmp_path / "rows", rows),
        "model": echo_model(tmp_path / "model", scores=[2]),
    }
    accuracy = metric("SparseCategoricalAccuracy", at_least=0.5)
    metrics = config(accuracy, "ExampleCount", slices=[["plan"]], label_key="y")
    ours = evaluate(tmp_path, metrics, **inputs)
    stock = evaluate(tmp_path, metrics, executor=StockEvaluatorExecutor, **inputs)
    assert ours.slices() == {key: approx(each) for key, each in stock.slices().items()}
    assert ours.blessed is stock.blessed is False


def test_splits_spans_weights_and_the_stored_config(tmp_path):
    def span(name, split, predicted, weight):
        rows = rows_of(y=[0], scores=confident([predicted], 2), weight=[weight])
        return write_examples(tmp_path / name, rows, split=split)

    examples = [span("one", "a", 0, 3.0), span("two", "a", 1, 1.0)]
    span("one", "b", 0, 4.0), span("two", "b", 0, 2.0), span("two", "eval", 1, 9.0)
    metrics = config(
        "CategoricalAccuracy",
        "ExampleCount",
        "WeightedExampleCount",
        metric("Recall", top_k=1),
        example_weight_key="weight",
    )
    metrics.metrics_specs.add(
        metrics=[metric("CategoricalAccuracy", name="plain")], example_weights={"unweighted": True}
    )
    metrics.metrics_specs[0].thresholds["plain"].value_threshold.lower_bound.value = 0.75
    result = evaluate(
        tmp_path,
        metrics,
        Y,
        examples=examples,
        model=echo_model(tmp_path / "model", scores=[2]),
        properties={"example_splits": json.dumps(["a", "b"])},
    )
    assert result.slices()[OVERALL] == approx(
        {
            "categorical_accuracy": 0.9,
            "recall topK:1": 0.9,
            "plain": 0.75,
            "example_count": 10,
            "weighted_example_count": 10,
        }
    )
    assert result.blessed
    assert tfma.load_eval_result(result.uri).config == metrics


def test_intervals_and_minimum_slice_sizes_count_rows_not_batches_or_tokens(tmp_path):
    rows = 400
    right = np.arange(rows) % 2
    metrics = config("CategoricalAccuracy", "ExampleCount", "PerClassReport", slices=[["plan"]])
    metrics.options.compute_confidence_intervals.value = True
    metrics.options.min_slice_size.value = 5
    plan = ["rare"] * 4 + ["common"] * (rows - 4)
    scores, labels = confident(np.tile(right[:, None], 8), 2), np.ones((rows, 8), int)
    result = evaluate_scores(tmp_path, metrics, Y, scores, y=labels, plan=plan)
    slices = dict(tfma.load_eval_result(result.uri).slicing_metrics)
    assert "__ERROR__" in slices[(("plan", "rare"),)][""][""]
    assert result.slices()[(("plan", "common"),)]["example_count"] == rows - 4
    accuracy = slices[OVERALL][""][""]["categorical_accuracy"]["boundedValue"]
    assert accuracy["value"] == 0.5
    # 0.105 is expected. A row's tokens are all right or all wrong; by token it would be 0.037.
    assert 0.04 < accuracy["upperBound"] - accuracy["lowerBound"] < 0.2


def test_differences_across_slices(tmp_path):
    metrics = config("CategoricalAccuracy", "PerClassReport")
    cross = metrics.cross_slicing_specs.add(baseline_spec={"feature_values": {"plan": "a"}})
    cross.slicing_specs.add(feature_values={"plan": "b"})
    scores = confident([0, 0, 1], 2)
    result = evaluate_scores(tmp_path, metrics, Y, scores, y=[0, 0, 0], plan=["a", "b", "b"])
    (difference,) = (
        each for each in tfma.load_metrics(result.uri) if each.HasField("cross_slice_key")
    )
    assert [each.value.double_value.value for each in difference.metric_keys_and_values] == [0.5]


def test_as_in_stock_the_default_signature_is_predict_if_there_is_one(tmp_path):
    def always(ids):
        return lambda rows: {"scores": tf.one_hot(tf.fill(tf.shape(rows), ids), 2)}

    examples = write_examples(tmp_path / "rows", rows_of(y=[1]))
    model = save_model(tmp_path / "model", serving_default=always(0), predict=always(1))
    metrics = config("SparseCategoricalAccuracy", label_key="y")
    ours = without_beam.evaluate(tmp_path, metrics, Y, examples=examples, model=model)
    stock = evaluate(
        tmp_path, metrics, executor=StockEvaluatorExecutor, examples=examples, model=model
    )
    assert ours["sparse_categorical_accuracy"] == stock["sparse_categorical_accuracy"] == 1


def test_precomputed_predictions_for_sequences(tmp_path):
    rows = rows_of(y=[[1, 2], [2, 0]], guess=confident([[1, 1], [2, 2]], 3))
    metrics = config(metric("CategoricalAccuracy", at_least=0.6), prediction_key="guess")
    examples = write_examples(tmp_path / "rows", rows)
    result = evaluate(tmp_path, metrics, LabelTransform("y", ignore_id=0), examples=examples)
    assert result["categorical_accuracy"] == approx(2 / 3)
    assert result.blessed


def test_a_worse_candidate_fails_a_change_threshold(tmp_path):
    accuracy = metric("CategoricalAccuracy")
    accuracy.threshold.change_threshold.direction = tfma.MetricDirection.HIGHER_IS_BETTER
    accuracy.threshold.change_threshold.absolute.value = -0.1
    rows = rows_of(y=[0, 1], new=confident([0, 0], 2), old=confident([0, 1], 2))
    result = evaluate(
        tmp_path,
        config(accuracy, metric("Recall", top_k=1)),
        Y,
        examples=write_examples(tmp_path / "rows", rows),
        model=echo_model(tmp_path / "new", new=[2]),
        baseline_model=echo_model(tmp_path / "old", old=[2]),
    )
    differences = result.slices("candidate", diff=True)[OVERALL]
    assert differences == {"categorical_accuracy": -0.5, "recall topK:1": -0.5}
    assert result.blessed is False


ONE_HOT_TOKENS = {"level": "position", "sparse_y_true": False}


def test_users_metrics_and_averages_see_one_token_at_a_time(tmp_path):
    metrics = config(
        metric("TrueClassScore", module=user_code.__name__, **ONE_HOT_TOKENS),
        metric("Keras3TrueClassScore", module=user_code.__name__, name="keras_3", **ONE_HOT_TOKENS),
        metric("FeatureTotal", module=user_code.__name__, **ONE_HOT_TOKENS),
    )
    metrics.metrics_specs.add(
        metrics=[metric("Recall")], aggregate={"macro_average": True, "class_weights": {1: 1, 2: 1}}
    )
    metrics.metrics_specs.add(metrics=[metric("AUC")], binarize={"class_ids": {"values": [1]}})
    label, scores = LabelTransform("y", ignore_id=0), confident([[1, 1], [2, 2]], 3)
    result = evaluate_scores(tmp_path, metrics, label, scores, y=[[1, 2], [2, 0]], size=[10, 1])
    assert result.slices()[OVERALL] == approx(
        {
            "true_class_score": 1.85 / 3,
            "keras_3": 1.85 / 3,
            "feature_total": 21,
            "recall": 0.75,
            "auc classId:1": 0.75,
        }
    )


def test_metrics_by_query(tmp_path):
    metrics = config("ExampleCount")
    metrics.metrics_specs.add(metrics=[metric("MinLabelPosition")], query_key="query")
    label, scores = LabelTransform("y", encoding="identity"), [0.9, 0.5, 0.2, 0.8, 0.1]
    result = evaluate_scores(
        tmp_path, metrics, label, scores, y=[0, 0, 1, 1, 0], query=list("aaabb")
    )
    assert result.slices()[OVERALL] == {"example_count": 5, "min_label_position": 2}


@pytest.mark.portable
def test_module_file_hooks(tmp_path):
    rows = rows_of(
        y=[[1, 0], [1, 2], [2, 2]],
        size=[1, 2, 3],
        unused=confident([[0, 0]] * 3, 3),
        scores=confident([[1, 1], [1, 1], [2, 2]], 3),
    )
    echo_model(tmp_path / "other", scores=[2, 3])
    result = evaluate(
        tmp_path,
        config("CategoricalAccuracy", slices=[["is_big"]]),
        LabelTransform("y", ignore_id=0),
        examples=write_examples(tmp_path / "rows", rows),
        model=echo_model(tmp_path / "model", unused=[2, 3]),
        properties={"module_path": user_code.__name__},
    )
    accuracy = {key: values["categorical_accuracy"] for key, values in result.slices().items()}
    assert accuracy == approx({OVERALL: 0.8, (("is_big", 0),): 2 / 3, (("is_big", 1),): 1})
