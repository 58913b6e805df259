"""Intervals, small slices, cross slices and Fairness Indicators."""

import json

import numpy as np
import pytest
import tensorflow as tf
from pytest import approx
from sklearn import metrics as sklearn_metrics

from tests.evaluation.support import (
    confident,
    config,
    dense_model,
    echo_model,
    metric,
    rows_of,
    write_examples,
)
from tests.evaluation.without_beam import evaluate, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

Y, VALUE = LabelTransform("y"), LabelTransform("y", encoding="identity")
FAIRNESS = "fairness_indicators_metrics"


def with_intervals(metrics, method="JACKKNIFE"):
    metrics.options.compute_confidence_intervals.value = True
    metrics.options.confidence_intervals.method = getattr(
        metrics.options.confidence_intervals, method
    )
    return metrics


def intervals(result, name, model="", diff=False):
    """Returns the lower bound, the value and the upper bound in each slice."""
    found = {}
    for message in result.messages:
        for entry in message.metric_keys_and_values:
            if (entry.key.name, entry.key.model_name, entry.key.is_diff) == (name, model, diff):
                bounds = entry.confidence_interval
                numbers = (bounds.lower_bound, entry.value, bounds.upper_bound)
                where = f"{message.slice_key}{message.cross_slice_key}"
                found[where] = [each.double_value.value for each in numbers]
    return np.array([found[where] for where in sorted(found)])


def coverage(found, truth):
    return np.mean((found[:, 0] <= truth) & (truth <= found[:, 2]))


def test_about_95_percent_of_intervals_cover_the_truth(tmp_path):
    """Each slice is an experiment. A score of p is right with chance p, so AUC is 5/6."""
    random, trials, rows = np.random.default_rng(0), 300, 150
    new = random.random(trials * rows)
    y, trial = random.random(len(new)) < new, np.arange(len(new)) % trials
    examples = write_examples(tmp_path / "rows", rows_of(y=y, new=new, old=new**2, trial=trial))
    metrics = config(metric("AUC", num_thresholds=200), "MeanSquaredError", slices=[["trial"]])
    del metrics.slicing_specs[0]
    models = {
        "model": echo_model(tmp_path / "new", new=[1]),
        "baseline_model": echo_model(tmp_path / "old", old=[1]),
    }
    result = evaluate(tmp_path, with_intervals(metrics), VALUE, examples=examples, **models)
    errors = intervals(result, "mean_squared_error", "candidate")
    changes = intervals(result, "mean_squared_error", "candidate", diff=True)
    areas = intervals(result, "auc", "candidate")
    assert len(errors) == trials
    shares = [coverage(errors, 1 / 6), coverage(changes, -1 / 30), coverage(areas, 5 / 6)]
    assert shares == approx([0.95] * 3, abs=0.035)
    # Squaring keeps the order, so a paired interval of the change in AUC is nearly a point.
    same_order = intervals(result, "auc", "candidate", diff=True)
    assert np.ptp(same_order, axis=1).mean() < 0.1 * np.ptp(areas, axis=1).mean()


def test_identical_rows_are_drawn_apart_and_order_files_and_batches_do_not_matter(tmp_path):
    right = np.arange(2000) % 4 > 0

    def interval(order, **options):
        metrics, scores = (
            with_intervals(config("CategoricalAccuracy")),
            confident(right[order] * 1, 2),
        )
        result = evaluate_scores(tmp_path, metrics, Y, scores, y=[1] * len(right), **options)
        return intervals(result, "categorical_accuracy")[0]

    lower, value, upper = first = interval(slice(None))
    assert value == 0.75
    assert upper - lower == approx(2 * 2.09 * np.sqrt(0.75 * 0.25 / 2000), rel=0.4)
    shuffled = np.random.default_rng(0).permutation(len(right))
    assert interval(shuffled, shards=7, properties={"max_batch_bytes": 100_000}) == approx(first)


@pytest.mark.parametrize("method", ["JACKKNIFE", "POISSON_BOOTSTRAP"])
def test_an_interval_holds_its_own_value_over_many_classes(tmp_path, method):
    random, depth = np.random.default_rng(0), 5000
    y = random.integers(depth, size=(60, 100))
    guess = np.where(random.random(y.shape) < 0.8, y, random.integers(depth, size=y.shape))
    model = dense_model(
        tmp_path / "model", lambda g: tf.one_hot(g, depth), guess=([None, 100], tf.int64)
    )
    examples = write_examples(tmp_path / "rows", rows_of(y=y, guess=guess))
    metrics, label = with_intervals(config("MacroF1"), method), LabelTransform("y", ignore_id=-1)
    result = evaluate(tmp_path, metrics, label, examples=examples, model=model)
    ((lower, value, upper),) = intervals(result, "macro_f1")
    assert value == approx(sklearn_metrics.f1_score(y.ravel(), guess.ravel(), average="macro"))
    # With one or two rows a class the value is too low, and the interval reaches up for that.
    assert value - 0.05 < lower < value < 0.8 < upper < 0.85


def test_queries_are_resampled_whole_and_one_row_gets_no_interval(tmp_path):
    random, queries = np.random.default_rng(0), 400
    gain, scores = random.integers(1, 4, size=(queries, 5)), random.random((queries, 5))
    metrics = with_intervals(config("MeanLabel", slices=[["plan"]]))
    ndcg = metric("NDCG", gain_key="y", top_k_list=[3])
    metrics.metrics_specs.add(metrics=[ndcg, metric("QueryStatistics")], query_key="query")
    columns = {"y": gain.ravel(), "query": np.arange(5 * queries) // 5, "plan": [1] + [0] * 1999}
    result = evaluate_scores(tmp_path, metrics, VALUE, scores.ravel(), shards=3, **columns)
    each = [sklearn_metrics.ndcg_score([g], [s], k=3) for g, s in zip(gain, scores, strict=True)]
    lower, value, upper = intervals(result, "ndcg")[0]
    assert value == approx(np.mean(each))
    assert upper - lower == approx(2 * 2.09 * np.std(each) / np.sqrt(queries), rel=0.4)
    assert (result["total_queries"], result["max_documents"]) == (queries, 5)
    assert b"too few" in result.slices()[(("plan", 1),)]["__ERROR__"]


def crossed(at_most):
    accuracy = metric("CategoricalAccuracy")
    cross = {
        "baseline_spec": {"feature_values": {"plan": "a"}},
        "slicing_specs": [{"feature_values": {"plan": "b"}}],
    }
    gate = accuracy.cross_slice_thresholds.add(cross_slicing_specs=[cross])
    gate.threshold.value_threshold.upper_bound.value = at_most
    return config(accuracy, slices=[["plan"]])


@pytest.mark.parametrize(("at_most", "blessed"), [(0.6, True), (0.4, False)])
def test_a_cross_slice_threshold(tmp_path, at_most, blessed):
    scores, plan = confident([0, 0, 0, 1], 2), list("aabb")
    result = evaluate_scores(tmp_path, crossed(at_most), Y, scores, y=[0] * 4, plan=plan)
    assert result.blessed is blessed


def test_a_cross_slice_threshold_on_a_slice_that_is_not_there_fails(tmp_path):
    result = evaluate_scores(tmp_path, crossed(1), Y, confident([0], 2), y=[0], plan=["a"])
    assert result.blessed is False


def test_small_slices_are_hidden_in_cross_slices_too(tmp_path):
    metrics = config("CategoricalAccuracy", slices=[["plan"]])
    metrics.cross_slicing_specs.add(baseline_spec={}, slicing_specs=[{"feature_keys": ["plan"]}])
    metrics.options.min_slice_size.value = 2
    scores = confident([0, 1, 0, 0], 2)
    result = evaluate_scores(tmp_path, metrics, Y, scores, y=[0] * 4, plan=list("aabc"))
    crosses = {
        key.comparison_slice_key.single_slice_keys[0].bytes_value: each
        for each in result.messages
        if (key := each.cross_slice_key).HasField("comparison_slice_key")
    }
    assert crosses[b"a"].metric_keys_and_values[0].value.double_value.value == 0.25
    assert not crosses[b"b"].metric_keys_and_values
    assert "__ERROR__" in crosses[b"b"].metrics


# Group a has 11 negatives, one of them predicted positive, and 4 positives, one of them missed.
GROUPS = {"y": [0] * 11 + [1] * 4 + [0, 1], "group": ["a"] * 15 + ["b"] * 2}
GROUP_SCORES = [0.8] + [0.2] * 10 + [0.9, 0.9, 0.9, 0.5] + [0.1, 0.9]
RATES = {
    "false_positive_rate": 1 / 11,
    "true_negative_rate": 10 / 11,
    "true_positive_rate": 3 / 4,
    "false_negative_rate": 1 / 4,
    "positive_rate": 4 / 15,
    "negative_rate": 11 / 15,
    "false_discovery_rate": 1 / 4,
    "false_omission_rate": 1 / 11,
}


@pytest.mark.parametrize(
    ("asked", "properties"),
    [
        ([metric("FairnessIndicators", thresholds=[0.5])], {}),
        ([], {"fairness_indicator_thresholds": json.dumps([0.5])}),
        (
            [metric("FairnessIndicators", thresholds=[0.5])],
            {"fairness_indicator_thresholds": "[0.5]"},
        ),
    ],
)
def test_fairness_indicators(tmp_path, asked, properties):
    metrics = config(*asked, slices=[["group"]])
    gate = metrics.metrics_specs[0].thresholds[f"{FAIRNESS}/false_positive_rate@0.5"]
    gate.value_threshold.upper_bound.value = 0.09
    result = evaluate_scores(
        tmp_path, metrics, VALUE, GROUP_SCORES, properties=properties, **GROUPS
    )
    expected = {f"{FAIRNESS}/{rate}@0.5": value for rate, value in RATES.items()}
    assert result.slices()[(("group", "a"),)] == approx(expected)
    assert result.blessed is False


def test_fairness_names_share_their_decimals_and_mistakes_are_refused(tmp_path):
    def run(asked):
        return evaluate_scores(tmp_path, config(asked), VALUE, GROUP_SCORES, **GROUPS).slices()[()]

    assert f"{FAIRNESS}/positive_rate@0.50" in run(
        metric("FairnessIndicators", thresholds=[0.25, 0.5])
    )
    assert len(run("FairnessIndicators")) == 9 * len(RATES)
    with pytest.raises(BridgeError, match="several numbers"):
        run(metric("FairnessIndicators", at_least=0))
    with pytest.raises(BridgeError, match="list of numbers"):
        run(metric("FairnessIndicators", thresholds=[]))


def test_a_query_of_multi_hot_rows_from_several_blocks(tmp_path):
    metrics = config("ExampleCount")
    metrics.metrics_specs.add(metrics=[metric("QueryStatistics")], query_key="query")
    label, columns = (
        LabelTransform("y", encoding="multi_hot"),
        {"y": [[0], [0, 1]], "query": [7, 7]},
    )
    small = {"max_batch_bytes": 1}
    result = evaluate_scores(
        tmp_path, metrics, label, [[0.5, 0.5]] * 2, properties=small, **columns
    )
    assert (result["total_queries"], result["total_documents"]) == (1, 2)
