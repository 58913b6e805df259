"""TFMA's and Keras's metrics, and users' own, get what they expect or are refused."""

import time

import numpy as np
import pytest
import tensorflow_model_analysis as tfma
from pytest import approx
from sklearn import metrics as sklearn_metrics
from tensorflow_model_analysis.metrics import metric_types

from tests.evaluation import keras_metrics, user_code
from tests.evaluation.support import confident, config, echo_model, metric, rows_of, write_examples
from tests.evaluation.without_beam import evaluate, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.groups import Groups
from tfx_bridge.evaluation.aggregate.library_metrics import LibraryMetrics
from tfx_bridge.evaluation.aggregate.metric_set import public
from tfx_bridge.evaluation.aggregate.views import View
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.metrics import Need, Outcomes

Y, VALUE = LabelTransform("y"), LabelTransform("y", encoding="identity")
ROW_BY_ROW = {"max_batch_bytes": 1}


def users(class_name, **declared):
    return config(metric(class_name, module=keras_metrics.__name__, name="value", **declared))


@pytest.mark.parametrize("depth", [2, 5])
@pytest.mark.parametrize(
    ("class_name", "takes_ids"),
    [("TagAcc", True), ("FirstColumnAcc", True), ("SparseLookingAcc", False)],
)
def test_a_users_metric_gets_the_labels_that_it_declares(tmp_path, class_name, takes_ids, depth):
    y, guess = np.random.default_rng(depth).integers(depth, size=(2, 5, 3))
    metrics = users(class_name, level="position", sparse_y_true=takes_ids)
    label = LabelTransform("y", ignore_id=-1)
    result = evaluate_scores(tmp_path, metrics, label, confident(guess, depth), y=y)
    assert result["value"] == approx((y == guess).mean())


def test_a_metric_must_declare_its_labels_unless_it_gets_stocks(tmp_path):
    def value(metrics, label):
        metrics.model_specs[0].label_key = "y"
        return evaluate_scores(tmp_path, metrics, label, confident([0, 0], 3), y=[2, 1])["value"]

    with pytest.raises(BridgeError, match=r"does not say which labels.*sparse_y_true"):
        value(users("LabelMean"), Y)
    assert value(users("IdMean"), Y) == value(users("LabelMean"), None) == 1.5
    assert value(users("LabelMean", sparse_y_true=False), None) == 1


@pytest.mark.parametrize("module", ["", "keras.metrics"])
@pytest.mark.parametrize(
    "arguments",
    [{"sparse_y_pred": False}, {}, {"sparse_y_pred": False, "sparse_y_true": False}],
)
def test_mean_iou_on_masks(tmp_path, module, arguments):
    y, guess = np.random.default_rng(0).integers(3, size=(2, 4, 2, 2))
    iou = metric("MeanIoU", module=module, name="iou", num_classes=3, **arguments)
    label = LabelTransform("y", shape=(2, 2))
    result = evaluate_scores(tmp_path, config(iou), label, confident(guess, 3), y=y)
    expected = sklearn_metrics.jaccard_score(y.ravel(), guess.ravel(), average="macro")
    assert result["iou"] == approx(expected)


@pytest.mark.parametrize("module", ["", "keras.metrics"])
def test_r2_score_equals_scikit_learns(tmp_path, module):
    y, guess, weight = np.float32(np.random.default_rng(0).random((3, 8)) + np.c_[[5000, 5000, 0]])
    metrics = config(metric("R2Score", module=module), example_weight_key="weight")
    result = evaluate_scores(
        tmp_path, metrics, VALUE, guess, y=y, weight=weight, properties=ROW_BY_ROW
    )
    expected = sklearn_metrics.r2_score(y.astype(float), guess.astype(float), sample_weight=weight)
    assert result["r2_score"] == approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("class_name", "module"), [("FBetaScore", ""), ("F1Score", "keras.metrics")]
)
def test_keras_f_scores_equal_scikit_learns(tmp_path, class_name, module):
    y, guess = np.random.default_rng(0).integers(3, size=(2, 12))
    metrics = config(metric(class_name, module=module, average="macro", name="f"))
    result = evaluate_scores(tmp_path, metrics, Y, confident(guess, 3), y=y, properties=ROW_BY_ROW)
    assert result["f"] == approx(sklearn_metrics.f1_score(y, guess, average="macro"), abs=1e-5)


@pytest.mark.parametrize(
    "class_name",
    [
        "LargestError",
        "LargestErrorInKeras2",
        "MeanOfBatchRoots",
        "SquaredBatchError",
        "TotalInAnAttribute",
    ],
)
def test_a_state_that_does_not_add_up_is_refused(tmp_path, class_name):
    with pytest.raises(
        BridgeError, match=f"{class_name} cannot be computed in batches.*merge_state"
    ):
        evaluate_scores(tmp_path, users(class_name), VALUE, range(1, 8), y=[0.0] * 7)


def test_a_weighted_keras_loss_does_not_depend_on_the_batches(tmp_path):
    y, guess, weight = np.float32(np.random.default_rng(0).random((3, 9)))
    metrics = config(
        metric("Huber", module="keras.losses", name="huber"), example_weight_key="weight"
    )
    result = evaluate_scores(
        tmp_path, metrics, VALUE, guess, y=y, weight=weight, properties=ROW_BY_ROW
    )
    assert result["huber"] == approx(np.average((y - guess) ** 2 / 2, weights=weight))


def test_tfmas_cross_entropy_of_one_hot_labels_is_clipped(tmp_path):
    scores, y = [[1, 0], [0.5, 0.5]], np.eye(2)[[1, 0]]
    result = evaluate_scores(tmp_path, config("CategoricalCrossEntropy"), VALUE, scores, y=y)
    assert result["categorical_crossentropy"] == approx(-np.log([1e-7, 0.5]).mean(), rel=1e-4)


def test_a_metric_may_merge_itself(tmp_path):
    metrics = users("MergedLargestError")
    result = evaluate_scores(tmp_path, metrics, VALUE, [1] * 7, y=[0.0] * 7, properties=ROW_BY_ROW)
    assert result["value"] == 1


def test_regression_with_tfmas_default_metrics_and_a_calibration_plot(tmp_path):
    metrics = config()
    del metrics.metrics_specs[:]
    metrics.metrics_specs.extend(tfma.metrics.default_regression_specs(min_value=0, max_value=1000))
    result = evaluate_scores(tmp_path, metrics, VALUE, [110, 480], y=[100.0, 500.0])
    assert (result["mse"], result["mean_label"], result["calibration"]) == approx(
        (250, 300, 59 / 60)
    )
    assert result.details["notes"] == []


@pytest.mark.parametrize("class_name", ["AUC", "BinaryCrossentropy", "BinaryAccuracy", "MacroF1"])
def test_binary_labels_coded_minus_1_and_1_are_refused(tmp_path, class_name):
    with pytest.raises(BridgeError, match="Code a binary label as 0 and 1"):
        evaluate_scores(tmp_path, config(class_name), VALUE, [0.9, 0.2], y=[1, -1])


def test_pooling_the_classes_of_a_precision_is_noted(tmp_path):
    y, scores = [0, 1, 2], [[0.6, 0.2, 0.2], [0.6, 0.2, 0.2], [0.3, 0.3, 0.4]]
    result = evaluate_scores(tmp_path, config("Precision"), Y, scores, y=y)
    assert result["precision"] == 0.5
    assert "micro average" in result.details["notes"][0]
    narrowed = config(metric("Precision", class_id=1))
    assert evaluate_scores(tmp_path, narrowed, Y, scores, y=y).details["notes"] == []


@pytest.mark.parametrize(
    "metrics",
    [
        users("Broken", sparse_y_true=True),
        config(metric("MeanIoU", num_classes=2)),
        config(metric("AUC", class_id=7)),
    ],
)
def test_a_metric_that_fails_gives_one_short_sentence(tmp_path, metrics):
    with pytest.raises(BridgeError, match="cannot be computed on these labels") as raised:
        evaluate_scores(tmp_path, metrics, Y, confident([0, 1, 2] * 20, 3), y=[0, 1, 2] * 20)
    assert len(str(raised.value)) < 450
    assert "array(" not in str(raised.value)
    assert raised.value.__suppress_context__


def test_the_outcome_does_not_depend_on_a_clock(tmp_path, monkeypatch):
    ticks = iter(range(0, 10**12, 1000))
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
    result = evaluate_scores(tmp_path, config("Precision"), Y, confident([0, 1], 1000), y=[0, 0])
    assert result["precision"] == 0.5


def test_an_average_over_outputs_in_a_slice_where_one_has_nothing_that_counts(tmp_path):
    rows = rows_of(a=[1.0, 3.0], b=[5.0, -1.0], p=[0.0, 0.0], q=[0.0, 0.0], plan=["x", "y"])
    labels = [
        LabelTransform("a", encoding="identity", output_name="p"),
        LabelTransform("b", encoding="identity", output_name="q", ignore_id=-1),
    ]
    metrics = config("MeanAbsoluteError", slices=[["plan"]])
    metrics.metrics_specs[0].output_weights.update({"p": 1, "q": 1})
    examples, model = (
        write_examples(tmp_path / "rows", rows),
        echo_model(tmp_path / "m", p=[1], q=[1]),
    )
    averages = evaluate(tmp_path, metrics, labels, examples=examples, model=model).slices()
    assert averages[(("plan", "x"),)] == {"mean_absolute_error": 3}
    assert averages[(("plan", "y"),)] == {}


def test_states_fit_a_worker_that_meets_the_class_weights_in_another_order():
    """A proto's map has another order in each process, and even in each copy."""

    def accumulator(weights):
        by_class = [tfma.metrics.SubKey(class_id=each) for each in weights]
        micro = metric_types.AggregationType(micro_average=True)
        computations = tfma.metrics.Recall().computations(sub_keys=by_class)
        computations += tfma.metrics.Recall().computations(
            aggregation_type=micro, class_weights=weights
        )
        computations += tfma.metrics.Recall(name="again").computations(
            aggregation_type=micro, class_weights=dict(reversed(weights.items()))
        )
        return LibraryMetrics(View(Need.SCORES), [("Recall", each) for each in computations])

    ones, scores = np.ones(2, int), {Need.SCORES: np.float32([[0.9, 0.1], [0.8, 0.2]])}
    outcomes = Outcomes(
        ones, 0 * ones, 0 * ones, 1.0 * ones, 1.0 * ones, np.arange(2), scores, 0 * ones, 1.0 * ones
    )
    batch = ScoredBatch({"": {"": outcomes}})
    (state,) = accumulator({0: 1.0, 1: 3.0}).add(batch, Groups.of([np.arange(2)]))
    (values,) = accumulator({1: 3.0, 0: 1.0}).results(state, [])
    found = {
        key.sub_key.class_id if key.sub_key else key.name: v for key, v in public(values).items()
    }
    assert found == {0: 1, 1: 0, "recall": 0.25, "again": 0.25}


def test_a_metric_is_the_same_beside_an_average_of_itself(tmp_path):
    """In stock, the two share their confusion matrices."""
    random = np.random.default_rng(0)
    y, scores = random.integers(4, size=40), random.dirichlet(np.ones(4), 40)
    metrics = config(metric("BalancedAccuracy", top_k=2, name="plain"))
    alone = evaluate_scores(tmp_path, metrics, Y, scores, y=y)["plain topK:2"]
    pooled = {"micro_average": True, "top_k_list": {"values": [2]}}
    metrics.metrics_specs.insert(
        0, type(metrics.metrics_specs[0])(metrics=[metric("Recall")], aggregate=pooled)
    )
    assert evaluate_scores(tmp_path, metrics, Y, scores, y=y)["plain topK:2"] == alone
    is_in_top = scores >= np.sort(scores)[:, -2:-1]
    assert alone == approx(
        sklearn_metrics.balanced_accuracy_score(np.eye(4)[y].ravel(), is_in_top.ravel())
    )


def test_a_users_preprocessor_is_started_and_run(tmp_path):
    metrics = config(metric("DoubledSizes", module=user_code.__name__))
    result = evaluate_scores(tmp_path, metrics, VALUE, [0.1, 0.2], y=[0, 1], size=[3, 4])
    assert result["doubled_sizes"] == 14
