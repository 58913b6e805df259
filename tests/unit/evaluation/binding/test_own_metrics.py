"""A user's `tfx_bridge.metrics.Metric`, loaded by `module=`."""

import pytest
from pytest import approx

from tests.evaluation import user_metrics
from tests.evaluation.support import config, metric
from tests.evaluation.without_beam import evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError
from tfx_bridge.metrics.testing import check_metric

TARGET = LabelTransform("y", encoding="identity")


def mine(class_name, **arguments):
    return metric(class_name, module=user_metrics.__name__, **arguments)


def test_it_takes_arguments_names_weights_and_thresholds(tmp_path):
    metrics = config(
        mine("SparseErrorCount", within=1, at_least=0.7),
        mine("SparseErrorCount", within=5, name="loose"),
        mine("MacroF1"),
        example_weight_key="weight",
    )
    result = evaluate_scores(tmp_path, metrics, TARGET, [-9, 40], y=[-9.5, 43.0], weight=[3, 1])
    assert result.slices()[()] == {"error_count": 0.75, "loose": 1, "mine": 14}
    assert result.blessed
    assert result.details["declared"][""]["loose"] == {"direction": 1, "is_count": False}


def test_it_gets_logits_only_from_a_model_that_is_said_to_give_them(tmp_path):
    metrics, logits = config(mine("LargestLogit")), [[-0.25, 0.75], [1.0, 0.0]]
    label = LabelTransform("y", from_logits=True)
    assert evaluate_scores(tmp_path, metrics, label, logits, y=[0, 1])["largest_logit"] == approx(
        0.875
    )
    with pytest.raises(BridgeError, match=r"needs logits.*from_logits=True"):
        evaluate_scores(tmp_path, metrics, LabelTransform("y"), logits, y=[0, 1])


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([mine("SparseErrorCount")], "SparseErrorCount: .*'within'"),
        ([mine("SparseErrorCount", withn=1)], "'withn'.*'within'"),
        ([mine("SparseErrorCount", within=1), mine("SparseErrorCount", within=2)], "both named"),
        ([mine("Nameless")], "Nameless: The class must declare `name`"),
        ([mine("FirstIsRelevant")], "Give its MetricsSpec a query_key"),
        ([mine("Absent")], "'Absent' cannot be built"),
        ([metric("Mine", module="no_such_module")], "No module named 'no_such_module'"),
    ],
)
def test_a_mistake_is_refused(tmp_path, metrics, message):
    with pytest.raises(BridgeError, match=message):
        evaluate_scores(tmp_path, config(*metrics), TARGET, [1], y=[1.0])


def test_a_label_transform_is_not_needed(tmp_path):
    metrics = config(
        mine("LargestLogit"), metric("BinaryCrossentropy", from_logits=True), label_key="y"
    )
    assert evaluate_scores(tmp_path, metrics, None, [-1, 3], y=[0, 1])["largest_logit"] == 1


def test_a_metric_by_query_goes_through_the_shared_tester():
    assert check_metric(user_metrics.FirstIsRelevant(), "identity") is None


def test_the_built_in_ones_keep_stocks_names_and_may_be_asked_for_twice(tmp_path):
    metrics = config(
        "SparseTopKCategoricalAccuracy",
        "TopKCategoricalAccuracy",
        metric("TopKCategoricalAccuracy", k=5, dtype="float32"),
        "SparseCategoricalCrossentropy",
        "CategoricalCrossEntropy",
    )
    result = evaluate_scores(tmp_path, metrics, LabelTransform("y"), [[0.5, 0.5]], y=[1])
    names = {"top_k_categorical_accuracy", "categorical_crossentropy"}
    assert result.slices()[()].keys() == names | {f"sparse_{name}" for name in names}
