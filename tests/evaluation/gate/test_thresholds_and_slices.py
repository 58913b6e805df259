"""Gates that would let anything through, and rows that would be in no slice."""

import logging

import numpy as np
import pytest
from pytest import approx

from tests.evaluation import support
from tests.evaluation.gate.cases import both, reason
from tests.evaluation.support import config, metric, no_worse
from tfx_bridge.errors import BridgeError

Y = np.arange(30) % 2
RIGHT = 0.1 + 0.8 * Y


def changed(name, direction, **amount):
    made = metric(name)
    made.threshold.change_threshold.direction = direction
    for kind, value in amount.items():
        getattr(made.threshold.change_threshold, kind).value = value
    return made


def value_slice(asked, **values):
    metrics = config(asked)
    metrics.slicing_specs.add(feature_values=values)
    return metrics


def test_a_relative_fall_from_a_negative_value(gate):
    result = gate.scores([changed("R2Score", 2, relative=0)], 1.0 * Y, Y + 2.5, Y + 0.56)
    assert both(result, "r2_score") == approx([-24, -0.2544], abs=1e-4)
    assert result.blessed is False


def test_a_direction_and_no_amount(gate):
    assert gate.scores([changed("MeanAbsoluteError", 1)], Y, Y + 3, Y + 2).blessed is False


@pytest.mark.parametrize(
    ("name", "wrong"), [("MeanAbsoluteError", 2), ("AUC", 1), ("MacroF1", 1), ("FallOut", 2)]
)
def test_a_direction_that_is_the_wrong_one(gate, name, wrong):
    with pytest.raises(BridgeError, match="a worse model would pass"):
        gate.scores([changed(name, wrong, absolute=0)], Y, RIGHT, RIGHT)
    band = [changed(name, side, absolute=0) for side in (1, 2)]
    assert gate.scores(band, Y, RIGHT, RIGHT).blessed


def test_a_baseline_that_is_a_column(gate):
    metrics = config(no_worse("AUC"), name="candidate", prediction_key="new")
    metrics.model_specs.add(name="baseline", prediction_key="old", is_baseline=True)
    examples = gate.examples(y=Y, new=np.linspace(0, 1, 30), old=RIGHT)
    assert gate.run(metrics, examples=examples).blessed is False
    metrics.model_specs[1].example_weight_key = "new"
    with pytest.raises(BridgeError, match="the same example_weight_key"):
        gate.run(metrics, examples=examples)


def test_a_value_slice_that_no_row_is_in(gate):
    metrics = value_slice(metric("BinaryAccuracy", at_least=0), country="us")
    result = gate.scores(metrics, Y, RIGHT, country=["DE", "US", "RU"] * 10)
    assert result.blessed is False
    assert "country=us" in reason(result)
    assert "nearest values are: US" in reason(result)


@pytest.mark.parametrize(
    ("text", "column"),
    [("0.1", [0.1, 0.2]), ("007", ["007", "7"]), ("7", [7, 8]), ("2", [2.0, 2.5])],
)
def test_a_value_slice_on_any_type(gate, text, column):
    count = metric("ExampleCount")
    gated = count.per_slice_thresholds.add(slicing_specs=[{"feature_values": {"x": text}}])
    gated.threshold.value_threshold.upper_bound.value = 15
    result = gate.scores(config(count), Y, RIGHT, x=column * 15)
    assert sorted(each["example_count"] for each in result.slices().values()) == [15, 30]
    assert result.blessed
    assert f"on x={text}" in reason(result)


@pytest.mark.parametrize("absent", [[], np.nan])
def test_rows_that_lack_a_slice_s_feature(gate, absent):
    scores, x = np.where(np.arange(30) < 10, 1 - RIGHT, RIGHT), [absent] * 10 + [1.5] * 20
    accuracy = metric("BinaryAccuracy", at_least=0.6)
    result = gate.scores(config(accuracy, slices=[["x"]]), Y, scores, x=x)
    assert result.slices()[(("x", "<missing>"),)] == {"binary_accuracy": 0}
    assert result.blessed
    named = accuracy.per_slice_thresholds.add(
        slicing_specs=[{"feature_values": {"x": "<missing>"}}]
    )
    named.threshold.value_threshold.lower_bound.value = 0.6
    assert gate.scores(config(accuracy), Y, scores, x=x).blessed is False


def test_zero_has_one_slice_whatever_its_sign(gate):
    result = gate.run(
        config("ExampleCount", slices=[["x"]], prediction_key="p"),
        through=support.evaluate,
        examples=gate.examples(y=Y, p=RIGHT, x=[0.0, -0.0] * 15),
        properties={"max_batch_bytes": 1},
    )
    assert len(result.messages) == 2


@pytest.mark.parametrize("least", [0.5, 1.5])
def test_the_reason_is_logged_and_is_on_the_blessing(gate, caplog, least):
    metrics = config(metric("AUC", at_least=least), prediction_key="p")
    with caplog.at_level(logging.WARNING):
        result = gate.run(metrics, through=support.evaluate, examples=gate.examples(y=Y, p=RIGHT))
    assert result.blessing.get_string_custom_property("reason") == reason(result)
    assert reason(result) in caplog.text
