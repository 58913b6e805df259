"""Stock's less usual inputs, with only the import changed."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
import tf_keras
from google.protobuf import text_format
from pytest import approx
from sklearn.metrics import ndcg_score
from tensorflow_model_analysis.metrics import metric_types
from tensorflow_transform.tf_metadata import schema_utils

from tests.evaluation import row_metrics, user_code
from tests.evaluation.like_stock import drawing
from tests.evaluation.like_stock.compare import assert_like_stock
from tests.evaluation.support import (
    TYPES,
    artifact,
    config,
    dense_model,
    echo_model,
    evaluate,
    metric,
    no_worse,
    rows_of,
    save_model,
    write_examples,
)
from tfx_bridge.compat.analysis import config_pb2

SCORES, LABELS = [0.9, 0.2, 0.6, 0.4], [1, 0, 0, 1]
BRIDGE = {"engine": "bridge"}


def inputs_of(folder, scores=SCORES, **columns):
    scores = np.asarray(scores, np.float32)
    rows = rows_of(**{"scores": scores, "y": LABELS, "size": [1, 2, 3, 4], **columns})
    return {
        "examples": write_examples(folder / "rows", rows),
        "model": echo_model(folder / "model", scores=scores.shape[1:]),
    }


@pytest.mark.parametrize(
    "asked",
    [
        metric("FeatureTotal", module=user_code.__name__),
        metric("TrueClassScore", module=user_code.__name__),
        "ExactMatch",
    ],
)
def test_a_metric_that_is_not_ours_gets_what_stock_gives_it(tmp_path, asked):
    result = assert_like_stock(tmp_path, config(asked, label_key="y"), **inputs_of(tmp_path))
    assert result.details["notes"] == []


def test_a_users_metric_gets_whole_rows_with_their_padding(tmp_path):
    gains, scores = [[2.0, 0, 1, -1], [0.0, 1, -1, -1]] * 2, np.arange(16).reshape(4, 4) % 5
    metrics = config(metric("Listwise", module=row_metrics.__name__), label_key="y")
    assert (
        0
        < assert_like_stock(tmp_path, metrics, **inputs_of(tmp_path, scores, y=gains))["listwise"]
        < 1
    )


def test_a_config_with_no_label(tmp_path):
    inputs = inputs_of(tmp_path)
    assert (
        assert_like_stock(tmp_path, config("ExampleCount", slices=[["size"]]), **inputs)[
            "example_count"
        ]
        == 4
    )
    # Stock gives 0.
    assert evaluate(tmp_path, config("MeanPrediction"), **inputs)["mean_prediction"] == approx(
        0.525
    )


def test_a_hook_that_loads_another_model(tmp_path, monkeypatch):
    (tmp_path / "loading_hook.py").write_text(
        f"from {user_code.__name__} import custom_eval_shared_model"
    )
    monkeypatch.syspath_prepend(tmp_path)
    dense_model(tmp_path / "other", lambda x: 1 - x, scores=([None], tf.float32))
    properties, metrics = {"module_path": "loading_hook"}, config("AUC", label_key="y")
    assert (
        assert_like_stock(tmp_path, metrics, properties=properties, **inputs_of(tmp_path))["auc"]
        == 0.25
    )


def test_the_drawn_configs_leave_out_only_metrics_that_read_other_things():
    others = metric_types.registered_metrics().keys() - drawing.TFMAS.keys()
    assert len(drawing.TFMAS) > 70 > 30 > len(others)


def test_a_schema_defaults_spans_and_a_model_that_takes_features(tmp_path):
    specs = {
        "x": tf.io.FixedLenFeature([2], tf.float32),
        "y": tf.io.FixedLenFeature([], tf.int64),
        "plan": tf.io.VarLenFeature(tf.string),
    }
    (tmp_path / "schema").mkdir()
    schema = text_format.MessageToString(schema_utils.schema_from_feature_spec(specs))
    (tmp_path / "schema/schema.pbtxt").write_text(schema)
    x = [[0.9, 0.1], [0.2, 0.1], [0.3, 0.3], [0.1, 0.8]]
    rows = rows_of(x=x, y=LABELS, plan=[["a"], [], ["a", "b"], ["b"]])
    examples = write_examples(tmp_path / "rows", rows, shards=2)
    result = assert_like_stock(
        tmp_path,
        config("AUC", "ExampleCount", slices=[["plan"]], label_key="y"),
        examples=[examples, write_examples(tmp_path / "next", rows)],
        model=dense_model(tmp_path / "model", lambda x: x[:, 0], x=([None, 2], tf.float32)),
        schema=artifact(TYPES.Schema, tmp_path / "schema"),
    )
    assert result["example_count"] == 8


def test_several_outputs_with_transformed_labels_and_slices_and_a_baseline(tmp_path):
    def model(name, shift):
        def parse(examples):
            specs = dict.fromkeys(("scores", "cost"), tf.io.FixedLenFeature([1], tf.float32))
            return tf.io.parse_example(examples, specs)

        return save_model(
            tmp_path / name,
            serving_default=lambda e: {
                "click": parse(e)["scores"],
                "cost": parse(e)["cost"] + shift,
            },
            transformed_features=lambda e: {
                "cost": 2 * parse(e)["cost"],
                "size": 1 + tf.cast(parse(e)["cost"] > 2, tf.int64),
            },
        )

    metrics = config(
        slices=[["size"]],
        label_keys={"click": "y", "cost": "cost"},
        example_weight_keys={"click": "size", "cost": "cost"},
    )
    error = no_worse("MeanAbsoluteError", lower_is_better=True)
    metrics.metrics_specs[0].output_names.extend(["click", "cost"])
    metrics.metrics_specs[0].metrics.extend([error, metric("RootMeanSquaredError")])
    metrics.metrics_specs[0].output_weights.update({"click": 1, "cost": 3})
    metrics.metrics_specs.add(
        metrics=[metric("AUC"), metric("ExampleCount")], output_names=["click"]
    )
    examples = inputs_of(tmp_path, cost=[1.0, 2.0, 3.0, 4.0])["examples"]
    models = {"model": model("new", 1.0), "baseline_model": model("old", 0.0)}
    assert assert_like_stock(tmp_path, metrics, examples=examples, **models).blessed is not None


def test_predictions_that_are_features_and_cross_slices(tmp_path):
    metrics = config("AUC", "MeanSquaredError", label_key="y", prediction_key="scores")
    metrics.cross_slicing_specs.add(baseline_spec={}, slicing_specs=[{"feature_keys": ["plan"]}])
    metrics.cross_slicing_specs.add(baseline_spec={"feature_values": {"plan": "a"}})
    examples = inputs_of(tmp_path, plan=list("aabb"))["examples"]
    result = assert_like_stock(tmp_path, metrics, examples=examples)
    assert sum(each.HasField("cross_slice_key") for each in result.messages) == 4


@pytest.mark.portable
def test_the_metrics_compiled_into_a_keras_2_model(tmp_path, monkeypatch):
    monkeypatch.setattr(tf, "keras", tf_keras)  # As under TF_USE_LEGACY_KERAS=1.
    tf_keras.utils.set_random_seed(0)
    x = tf_keras.Input([1], name="scores")
    model = tf_keras.Model(x, tf_keras.layers.Dense(1, "sigmoid")(x))
    model.compile("sgd", "binary_crossentropy", ["accuracy", tf_keras.metrics.AUC(name="area")])
    model.fit(np.c_[SCORES], np.c_[LABELS], verbose=0)
    model.save(tmp_path / "keras/Format-Serving")
    metrics = config("Recall", slices=[["plan"]], label_key="y", example_weight_key="size")
    metrics.metrics_specs[0].thresholds["accuracy"].value_threshold.lower_bound.value = 0.1
    inputs = inputs_of(tmp_path, plan=list("aabb"))
    inputs["model"] = artifact(TYPES.Model, tmp_path / "keras")
    result = assert_like_stock(tmp_path, metrics, **inputs)
    assert result.slices()[()].keys() == {"recall", "loss", "accuracy", "area"}


def test_a_keras_2_model_with_two_outputs_and_a_preprocessing_layer(tmp_path, monkeypatch):
    monkeypatch.setattr(tf, "keras", tf_keras)
    tf_keras.utils.set_random_seed(0)
    x, size = tf_keras.Input([1], name="scores"), tf_keras.Input([1], name="size", dtype="int64")
    dense = tf_keras.layers.Dense
    model = tf_keras.Model(
        x, {"click": dense(1, "sigmoid", name="click")(x), "cost": dense(1, name="cost")(x)}
    )
    model.compile(
        "sgd",
        {"click": "binary_crossentropy", "cost": "mse"},
        {"click": ["accuracy"], "cost": ["mae"]},
    )
    model.fit(np.c_[SCORES], dict.fromkeys(["click", "cost"], np.c_[LABELS]), verbose=0)
    model.prepare = tf_keras.Model({"size": size}, {"price": tf.cast(size, tf.float32) / 4})
    model.prepare.trainable = False
    model.save(tmp_path / "keras/Format-Serving")
    labels = {"click": "y", "cost": "price"}
    metrics = config("AUC", label_keys=labels, preprocessing_function_names=["prepare"])
    metrics.metrics_specs[0].output_names.append("click")
    inputs = inputs_of(tmp_path) | {"model": artifact(TYPES.Model, tmp_path / "keras")}
    assert "loss" in assert_like_stock(tmp_path, metrics, **inputs).slices()[()]


def test_a_ranking_whose_gains_are_a_feature_needs_no_label(tmp_path):
    metrics = config(metric("NDCG", gain_key="size", top_k_list=[2]), "QueryStatistics")
    metrics.metrics_specs[0].query_key = "query"
    result = evaluate(tmp_path, metrics, **inputs_of(tmp_path, query=list("aabb")))
    ideal = ndcg_score([[1, 2], [3, 4]], np.reshape(SCORES, (2, 2)))
    assert (result["ndcg topK:2"], result["total_queries"]) == (approx(ideal), 2)


def test_weighted_and_unweighted_values_are_written_together(tmp_path):
    metrics = config(
        "AUC", "MeanLabel", "CalibrationPlot", label_key="y", example_weight_key="size"
    )
    metrics.metrics_specs[0].example_weights.weighted = True
    metrics.metrics_specs[0].example_weights.unweighted = True
    inputs = inputs_of(tmp_path)
    result = evaluate(
        tmp_path, metrics, properties=BRIDGE, baseline_model=inputs["model"], **inputs
    )
    (message,) = result.messages
    assert len(message.metric_keys_and_values) == 2 * 2 * 3


@pytest.mark.parametrize(
    ("specs", "scores"),
    [
        (tfma.metrics.default_binary_classification_specs(), SCORES),
        (tfma.metrics.default_regression_specs(min_value=0, max_value=2), SCORES),
        (
            tfma.metrics.default_multi_class_classification_specs(
                binarize=config_pb2.BinarizationOptions(
                    top_k_list={"values": [1, 2]}, class_ids={"values": [1]}
                )
            ),
            [[0.3, 0.6, 0.1], [0.1, 0.2, 0.7], [0.6, 0.3, 0.1], [0.5, 0.1, 0.4]],
        ),
    ],
)
def test_tfmas_default_metrics(tmp_path, specs, scores):
    metrics = config(label_key="y", example_weight_key="size")
    metrics.metrics_specs.extend(specs)
    # Stock loses one of two metrics that have this name.
    for loss in [m for s in metrics.metrics_specs if s.HasField("aggregate") for m in s.metrics]:
        loss.config = loss.config.replace('"name": "loss"', '"name": "pooled_loss"')
    assert assert_like_stock(tmp_path, metrics, **inputs_of(tmp_path, scores)).details["rows"] == 4
