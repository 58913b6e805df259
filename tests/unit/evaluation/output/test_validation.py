"""Thresholds, against plain arithmetic."""

import math

import numpy as np
import pytest
import tensorflow_model_analysis as tfma

from tests.evaluation.support import config, metric, no_worse, rows_of, write_examples
from tests.evaluation.without_beam import evaluate, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.binding.thresholds import Threshold
from tfx_bridge.evaluation.output.validation import Validator

NEW, OLD = (tfma.metrics.MetricKey("score", name) for name in ("new", "old"))
LOWER_IS_BETTER, HIGHER_IS_BETTER = 1, 2


def passes(new, old, **change):
    amounts = {k: v if k == "direction" else {"value": v} for k, v in change.items()}
    rule = config_pb2.MetricThreshold(change_threshold=amounts)
    validator = Validator([Threshold(NEW.make_diff_key(), rule)], "old", ())
    values = {NEW: new, OLD: old, NEW.make_diff_key(): new - old}
    return validator.joined([validator.of_slice((), values)]).validation_ok


@pytest.mark.parametrize("amount", ["absolute", "relative"])
def test_an_amount_of_0_passes_exactly_what_is_no_worse(amount):
    for new, old in np.random.default_rng(0).choice([-24.5, -0.26, 0, 0.3, 2, math.nan], (60, 2)):
        assert passes(new, old, direction=HIGHER_IS_BETTER, **{amount: 0}) == (new >= old)
        assert passes(new, old, direction=LOWER_IS_BETTER, **{amount: 0}) == (new <= old)


def test_both_amounts_must_hold():
    assert passes(0.95, 1, direction=HIGHER_IS_BETTER, absolute=-0.1, relative=-0.1)
    assert not passes(0.95, 1, direction=HIGHER_IS_BETTER, absolute=-0.1, relative=-0.01)
    assert not passes(0.95, 1, direction=HIGHER_IS_BETTER, absolute=-0.01, relative=-0.1)


def test_stored_predictions_have_a_baseline_and_no_amount_is_0(tmp_path):
    gate = no_worse("AUC")
    gate.threshold.change_threshold.ClearField("absolute")
    metrics = config(gate, label_key="y", name="new", prediction_key="new")
    metrics.model_specs.add(name="old", is_baseline=True, label_key="y", prediction_key="old")
    examples = write_examples(tmp_path, rows_of(y=[0, 1], new=[0.6, 0.4], old=[0.1, 0.9]))
    assert evaluate(tmp_path, metrics, examples=examples).blessed is False


@pytest.mark.parametrize(("bound", "blessed"), [(0.5, True), (0.6, False)])
def test_a_threshold_on_a_metric_with_top_k(tmp_path, bound, blessed):
    metrics = config(metric("Recall", top_k=2, at_least=bound))
    scores = [[0.5, 0.3, 0.2]] * 2
    assert (
        evaluate_scores(tmp_path, metrics, LabelTransform("y"), scores, y=[1, 2]).blessed is blessed
    )


def test_a_slice_that_has_no_rows_meets_no_threshold(tmp_path):
    metrics = config("ExampleCount")
    gate = metrics.metrics_specs[0].metrics[0].per_slice_thresholds.add()
    gate.slicing_specs.add(feature_values={"country": "us"})
    gate.threshold.value_threshold.lower_bound.value = 0
    result = evaluate_scores(tmp_path, metrics, None, [0.5], country=["US"])
    assert result.blessed is False
    assert list(tfma.load_validation_result(result.uri).missing_slices) == list(gate.slicing_specs)


def test_a_slice_in_sql_is_refused(tmp_path):
    metrics = config("ExampleCount")
    metrics.slicing_specs.add(slice_keys_sql="SELECT STRUCT(size) FROM example.size")
    with pytest.raises(BridgeError, match=r"SQL.*buckets="):
        evaluate_scores(tmp_path, metrics, None, [0.5], size=[1])
