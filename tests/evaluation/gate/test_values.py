"""Numbers that stock gets wrong, and that would bless a worse model."""

import math

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
import tf_keras
from pytest import approx
from scipy import special
from sklearn import metrics as sklearn_metrics

from tests.evaluation import support
from tests.evaluation.gate.cases import BINARY, CLASSES, both, reason, spec_of
from tests.evaluation.support import confident, config, metric, no_worse
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError
from tfx_bridge.report import Evaluation

ROWS = 400
RANDOM = np.random.default_rng(0)
Y, IDS = np.arange(ROWS) % 2, RANDOM.choice(4, ROWS, p=[0.7, 0.1, 0.1, 0.1])
GOOD, FAIR = (gap * Y + RANDOM.normal(size=ROWS) for gap in (3, 1))
SOFTMAX = special.softmax(2 * np.eye(4)[IDS] + RANDOM.normal(size=(ROWS, 4)), axis=1)
auc = sklearn_metrics.roc_auc_score


@pytest.mark.parametrize(
    "scale",
    [lambda z: 1e-5 * special.expit(z), lambda z: 1 - 1e-3 * special.expit(-z), lambda z: 60 + z],
)
def test_auc_at_any_scale(gate, scale):
    new, old = np.float32(special.expit(FAIR)), np.float32(scale(GOOD))
    result = gate.scores([no_worse("AUC")], Y, new, old)
    assert both(result, "auc") == approx([auc(Y, new), auc(Y, old)], abs=1e-9)
    assert result.blessed is False


def test_auc_from_a_keras_object_is_as_fine_and_thresholds_that_are_set_are_kept(gate):
    rare = 1e-5 * special.expit(GOOD)
    written_out = tfma.metrics.specs_from_metrics([tf_keras.metrics.AUC(name="auc")])[-1].metrics[0]
    by_keras = metric("AUC", module="keras.metrics", name="keras", at_least=0)
    result = gate.scores(
        [written_out, metric("AUC", name="set", num_thresholds=5), by_keras], Y, rare
    )
    assert (result["auc"], result["set"]) == approx((auc(Y, np.float32(rare)), 0.5))
    assert math.isnan(result["keras"])
    assert "leave module out" in reason(result)


def test_a_tie_for_first_place(gate):
    metrics = [metric("TopKCategoricalAccuracy", k=1), metric("Precision", top_k=1)]
    for y, label in ((IDS, CLASSES), (np.eye(4)[IDS], BINARY)):
        result = gate.scores(metrics, y, np.full((ROWS, 4), 0.25), label=label)
        assert list(result.slices()[()].values()) == approx([0.25, 0.25])


def test_a_ranker_that_scores_all_rows_alike(gate):
    metrics = spec_of(
        metric("NDCG", gain_key="y", top_k_list=[4]), metric("MinLabelPosition"), query_key="q"
    )
    for y in ([1, 0, 0, 0], [0, 0, 0, 1]):
        result = gate.scores(metrics, y, [0.5] * 4, q=[7] * 4)
        assert result["ndcg topK:4"] == approx(sklearn_metrics.ndcg_score([y], [[0.5] * 4]))
        assert result["min_label_position"] == approx(2.5)


def test_no_row_drops_out_of_a_regression_error(gate):
    y, new = 100.0 * Y, np.where(Y, 101, 500)
    result = gate.scores(["MeanAbsolutePercentageError"], y, new)
    expected = 100 * sklearn_metrics.mean_absolute_percentage_error(y, new)
    assert result["mean_absolute_percentage_error"] == approx(expected)
    with pytest.raises(BridgeError, match="undefined for the label 0 and the prediction -5"):
        gate.scores(["MeanSquaredLogarithmicError"], y, np.where(Y, 101, -5))


@pytest.mark.parametrize("is_one_hot", [False, True])
def test_a_true_class_with_the_probability_0(gate, is_one_hot):
    y, label = ([[1.0, 0]], BINARY) if is_one_hot else ([0], CLASSES)
    result = gate.scores([metric("CategoricalCrossEntropy", name="loss")], y, [[0, 1]], label=label)
    assert result["loss"] == approx(16.118, abs=1e-3)
    loss = gate.scores([metric("BinaryCrossEntropy", name="loss")], [1, 0], [0, 0])["loss"]
    assert loss == approx(16.118 / 2, abs=1e-3)


def test_nothing_is_rounded_to_32_bits(gate):
    y = 1_700_000_000 + RANDOM.integers(1000, size=50)
    model = support.dense_model(
        gate.new_folder(), lambda at: tf.cast(at, tf.float64) + 20, at=([None], tf.int64)
    )
    metrics = ["MeanAbsoluteError", "RootMeanSquaredError", "R2Score", "SquaredPearsonCorrelation"]
    metrics.append(metric("MeanAbsoluteError", module="keras.metrics", name="by_keras"))
    result = gate.run(metrics, examples=gate.examples(y=y, at=y), model=model)
    assert sorted(result.slices()[()].values()) == approx(
        [sklearn_metrics.r2_score(y, y + 20), 1, 20, 20, 20], abs=1e-6
    )


def test_auc_in_a_slice_of_only_positives(gate):
    metrics = config(metric("AUC", at_least=0), slices=[["kind"]])
    result = gate.scores(metrics, [1, 1, 0, 1], [0.9, 0.8, 0.1, 0.7], kind=list("aabb"))
    assert math.isnan(result.slices()[(("kind", "a"),)]["auc"])
    assert result.blessed is False
    assert "NaN on kind=a" in reason(result)
    assert "only one class" in reason(result)


@pytest.mark.parametrize("name", ["AUC", "AUCPrecisionRecall", "BinaryAccuracy", "Calibration"])
def test_a_yes_or_no_metric_on_four_classes(gate, name):
    for y, label in ((IDS, CLASSES), (np.eye(4)[IDS], BINARY)):
        with pytest.raises(BridgeError, match=r"4 classes.*binarize"):
            gate.scores([name], y, SOFTMAX, label=label)


def test_auc_of_two_columns_and_of_several_labels(gate):
    p = np.float32(special.expit(FAIR))
    for y, label in ((Y, CLASSES), (np.eye(2)[Y], BINARY)):
        result = gate.scores(["AUC", "Recall"], y, np.stack([1 - p, p], 1), label=label)
        assert (result["auc"], result["recall"]) == approx((auc(Y, p), np.mean(p[Y == 1] > 0.5)))
    y, scores = RANDOM.integers(2, size=(ROWS, 3)), np.float32(RANDOM.random((ROWS, 3)))
    assert gate.scores(["AUC"], y, scores)["auc"] == approx(auc(y, scores, average="micro"))


def test_one_hot_labels_whose_later_rows_have_two_classes(gate):
    y = [*np.eye(2)[np.arange(1200) % 2], [1.0, 1.0]]
    with pytest.raises(BridgeError, match="two classes in a later one"):
        gate.scores(["AUC"], y, np.full((1201, 2), 0.5))


def test_the_logits_of_one_hot_labels_take_a_softmax(gate):
    logits = np.float32(np.log(SOFTMAX) + RANDOM.normal(size=(ROWS, 1)) * 5)
    metrics = spec_of(metric("AUC"), binarize={"class_ids": {"values": [2]}})
    label = LabelTransform("y", encoding="identity", from_logits=True)
    result = gate.scores(metrics, np.eye(4)[IDS], logits, label=label)
    assert result["auc classId:2"] == approx(auc(IDS == 2, SOFTMAX[:, 2]), abs=1e-4)


def test_a_macro_and_a_weighted_macro_average(gate):
    metrics, weights = config(), dict.fromkeys(range(4), 1)
    for kind in ("macro_average", "weighted_macro_average"):
        aggregate = {kind: True, "class_weights": weights}
        metrics.metrics_specs.add(metrics=[metric("AUC")], aggregate=aggregate)
    found = Evaluation.load(gate.scores(metrics, IDS, SOFTMAX, label=CLASSES).uri).overall()
    assert found == approx(
        {
            "auc[macro_average]": auc(IDS, SOFTMAX, multi_class="ovr"),
            "auc[weighted_macro_average]": auc(IDS, SOFTMAX, multi_class="ovr", average="weighted"),
        }
    )


def test_a_metric_with_a_module_is_that_module_s(gate):
    y, scores = RANDOM.integers(2, size=(ROWS, 3)), np.float32(RANDOM.random((ROWS, 3)))
    arguments = {"AUC": {"multi_label": True}, "F1Score": {"average": "macro"}}
    metrics = [metric(n, module="tf_keras.metrics", name=n, **a) for n, a in arguments.items()]
    result = gate.scores(metrics, y, scores)
    for name, given in arguments.items():
        expected = getattr(tf_keras.metrics, name)(**given)(np.float32(y), scores)
        assert result[name] == approx(float(expected), abs=1e-6)


def test_binary_scores_that_are_no_logits(gate):
    p = special.expit(2 * GOOD)
    for scores in (100 * p, np.log(p)):
        with pytest.raises(BridgeError, match="not probabilities"):
            gate.scores(["BinaryCrossentropy"], Y, scores)


def test_from_logits_on_scores_that_are_all_from_0_to_1(gate):
    def loss(scores):
        asked = metric("BinaryCrossentropy", from_logits=True)
        return gate.scores([asked], Y, scores, label=label)["binary_crossentropy"]

    label, p = LabelTransform("y", encoding="identity", from_logits=True), special.expit(GOOD)
    assert loss(p) == approx(sklearn_metrics.log_loss(Y, p), abs=1e-5)
    with pytest.raises(BridgeError, match="may be probabilities"):
        loss(p / 10)
    with pytest.raises(BridgeError, match="probabilities"):
        gate.scores(
            [metric("BinaryCrossentropy", from_logits=True)],
            [*Y, *Y, *Y, 0],
            [*p, *p, *p, -3],
            label=label,
        )


def test_the_top_classes_and_a_threshold_among_negative_scores(gate):
    logits = np.log(SOFTMAX)
    result = gate.scores(
        [metric("Recall", top_k=2), metric("Precision", top_k=4)], IDS, logits, label=CLASSES
    )
    expected = sklearn_metrics.top_k_accuracy_score(IDS, logits, k=2)
    assert (result["recall topK:2"], result["precision topK:4"]) == approx((expected, 0.25))
    label = LabelTransform("y", encoding="identity", from_logits=True)
    result = gate.scores([metric("BinaryAccuracy", threshold=-1.0)], Y, GOOD, label=label)
    assert result["binary_accuracy"] == approx(np.mean((GOOD > -1) == Y))


def test_a_metric_by_class_is_in_the_overall_numbers(gate):
    metrics = spec_of(metric("Recall"), binarize={"class_ids": {"values": [1]}})
    result = gate.scores(metrics, [0, 1, 1], confident([0, 1, 2], 3), label=CLASSES)
    assert Evaluation.load(result.uri).overall() == {"recall of 1": 0.5}
