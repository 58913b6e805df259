"""Intervals, groups and queries through the whole executor, with no new argument."""

import numpy as np
import pytest
from pytest import approx

from tests.evaluation import without_beam
from tests.evaluation.like_stock.compare import assert_like_stock, assert_same_output
from tests.evaluation.support import config, echo_model, evaluate, metric, rows_of, write_examples
from tfx_bridge import load_metrics
from tfx_bridge.compat.evaluator import StockEvaluatorExecutor
from tfx_bridge.executors.evaluator import Executor
from tfx_bridge.report import Evaluation

ROWS = 600
BRIDGE = {"engine": "bridge"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Many rows are identical."""
    folder, random = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    new, old = random.integers(1, 10, size=(2, ROWS)) / 10
    plan, query = ["rare"] * 3 + ["a", "b", "b"] * (ROWS // 3 - 1), random.integers(30, size=ROWS)
    rows = rows_of(new=new, old=old, y=random.random(ROWS) < new, plan=plan, query=query)
    return {
        "examples": write_examples(folder / "rows", rows, shards=3),
        "model": echo_model(folder / "new", new=[1]),
        "baseline_model": echo_model(folder / "old", old=[1]),
    }


def resampled(*metrics):
    made = config(*metrics, slices=[["plan"]], label_key="y")
    made.options.compute_confidence_intervals.value = True
    made.options.min_slice_size.value = 5
    return made


def errors_of(result):
    entries = (
        (f"{message.slice_key} {entry.key}", entry.confidence_interval)
        for message in result.messages
        for entry in message.metric_keys_and_values
        if entry.HasField("confidence_interval")
    )
    return {name: interval.standard_error.double_value.value for name, interval in entries}


def test_the_values_are_stocks_and_so_are_the_sizes_of_the_intervals(tmp_path, inputs):
    matrix = metric("ConfusionMatrixAtThresholds", thresholds=[0.5])
    metrics = resampled("ExampleCount", "Recall", "BinaryCrossentropy", "CalibrationPlot", matrix)
    ours = evaluate(tmp_path, metrics, properties=BRIDGE, **inputs)
    stock = evaluate(tmp_path, metrics, executor=StockEvaluatorExecutor, **inputs)
    assert_same_output(ours.uri, stock.uri)
    found, expected = errors_of(ours), errors_of(stock)
    assert found.keys() == expected.keys()
    assert sum(found.values()) == approx(sum(expected.values()), rel=0.3)


def test_two_workers_give_the_same_intervals(tmp_path, inputs):
    metrics = resampled("AUC", "MeanSquaredError")
    metrics.metrics_specs.add(metrics=[metric("QueryStatistics")], query_key="query")
    alone = without_beam.evaluate(tmp_path, metrics, properties=BRIDGE, **inputs)
    shared = evaluate(tmp_path, metrics, properties=BRIDGE, **inputs)
    assert_same_output(shared.uri, alone.uri)
    assert errors_of(shared) == approx(errors_of(alone))


def test_a_query_whose_rows_are_in_several_files(tmp_path, inputs):
    random = np.random.default_rng(0)
    new, old, y = random.random((3, ROWS))
    rows = rows_of(new=new, old=old, y=y < new, plan=list("ab") * 300, query=np.arange(ROWS) // 20)
    inputs = inputs | {"examples": write_examples(tmp_path / "rows", rows, shards=3)}
    metrics = config(slices=[["plan"]], label_key="y")
    ranking = [metric("NDCG", gain_key="y", top_k_list=[3]), metric("MinLabelPosition")]
    metrics.metrics_specs.add(metrics=ranking, query_key="query")
    assert assert_like_stock(tmp_path, metrics, **inputs).details["rows"] == ROWS


def test_fairness_a_cross_slice_threshold_and_small_slices_together(tmp_path, inputs):
    metrics, name = resampled("AUC"), "fairness_indicators_metrics/false_positive_rate@0.5"
    plans = [{"feature_values": {"plan": plan}} for plan in "ab"]
    cross = metrics.cross_slicing_specs.add(baseline_spec=plans[0], slicing_specs=plans[1:])
    metrics.cross_slicing_specs.add(baseline_spec={})
    gate = metrics.metrics_specs[0].cross_slice_thresholds[name].thresholds.add()
    gate.cross_slicing_specs.append(cross)
    gate.threshold.value_threshold.upper_bound.value = 0.2
    properties = {**BRIDGE, "fairness_indicator_thresholds": "[0.5]"}
    result = evaluate(tmp_path, metrics, properties=properties, **inputs)
    assert result.blessed
    assert Evaluation.load(result.uri).reason.startswith("The threshold was met: fairness")
    frame = load_metrics(result.uri).query("not is_baseline and metric == @name")
    rates = frame.set_index("slice")
    a, b, gap = (rates.loc[each] for each in ("plan=a", "plan=b", "plan=a minus plan=b"))
    assert gap.value == approx(a.value - b.value)
    assert gap.lower < gap.value < gap.upper


def test_an_error_with_intervals_counts_each_row_once_unlike_stocks(tmp_path, inputs):
    plain = config("MeanSquaredError", label_key="y")
    metrics = resampled("MeanSquaredError")
    expected, stock, ours = (
        evaluate(tmp_path, each, executor=executor, **inputs).slices("candidate")[()]
        for each, executor in (
            (plain, StockEvaluatorExecutor),
            (metrics, StockEvaluatorExecutor),
            (metrics, Executor),
        )
    )
    assert ours == approx(expected)
    assert stock != approx(expected)
