"""`thresholds_on="interval"`, with and without a label transform."""

import numpy as np
import pytest
import tensorflow_model_analysis as tfma
from tfx.components.pusher import executor as pusher

from tests.evaluation import support, without_beam
from tests.evaluation.support import confident, config, echo_model, metric, no_worse
from tfx_bridge import LabelTransform
from tfx_bridge.report import Evaluation

ON_INTERVAL = {"thresholds_on": "interval"}
ACCURACY = "SparseCategoricalAccuracy"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The candidate is right on 803 of 1,000 rows and the baseline on 800. They differ on 13."""
    folder, rows = tmp_path_factory.mktemp("inputs"), np.arange(1000)
    new, old = (confident(wrong * 1, 2) for wrong in ((rows < 5) | (rows >= 808), rows >= 800))
    columns = {
        "y": rows * 0,
        "new": new,
        "old": old,
        "id": rows,
        "g": np.minimum(rows % 500 + rows // 500, 1),
    }
    return {
        "examples": support.write_examples(folder / "rows", support.rows_of(**columns)),
        "model": echo_model(folder / "new", new=[2]),
        "baseline_model": echo_model(folder / "old", old=[2]),
    }


@pytest.mark.parametrize("label", [LabelTransform("y"), None], ids=["label", "drop_in"])
@pytest.mark.parametrize("on_interval", [False, True])
def test_a_change_within_noise(tmp_path, inputs, label, on_interval):
    metrics = config(no_worse(ACCURACY), label_key="y")
    metrics.options.compute_confidence_intervals.value = not on_interval
    properties = ON_INTERVAL if on_interval else None
    result = support.evaluate(tmp_path, metrics, label, properties=properties, **inputs)
    evaluation, validation = Evaluation.load(result.uri), tfma.load_validation_result(result.uri)
    is_pushed = pusher.Executor().CheckBlessing({"model_blessing": [result.blessing]})
    verdicts = {result.blessed, evaluation.blessed, validation.validation_ok, is_pushed}
    assert verdicts == {not on_interval}

    change = evaluation.frame(per_class=False).dropna(subset="change").iloc[0]
    assert change.change_lower < 0 < change.change == pytest.approx(0.003, abs=1e-6)
    interval = f"95% interval {change.change_lower:.4g} to +{change.change_upper:.4g}"
    assert f"+0.003 overall, which is within noise ({interval}), and needs" in evaluation.reason
    assert evaluation.reason.endswith("over its whole interval.") == on_interval
    for failed in validation.metric_validations_per_slice:
        (failure,) = failed.failures
        assert failure.metric_value.double_value.value == change.change
        assert str(change.change_lower) in failure.message


def gated(name, **bounds):
    made = metric(name)
    for field, value in bounds.items():
        is_value = field.endswith("bound")
        rule = made.threshold.value_threshold if is_value else made.threshold.change_threshold
        getattr(rule, field).value = value
        if not is_value:
            rule.direction = 1 if "entropy" in name else 2
    return made


@pytest.mark.parametrize(
    ("gate", "on_value", "on_interval"),
    [
        (gated(ACCURACY, lower_bound=0.79), True, False),
        (gated(ACCURACY, upper_bound=0.81), True, False),
        (gated(ACCURACY, lower_bound=0.75, upper_bound=0.85), True, True),
        (gated(ACCURACY, lower_bound=0.81), False, False),
        (gated(ACCURACY, absolute=-0.02), True, True),
        (gated(ACCURACY, relative=-0.001), True, False),
        (gated(ACCURACY, relative=-0.02, lower_bound=0.75), True, True),
        (gated("CategoricalCrossentropy", absolute=0), True, False),
        (gated("ExampleCount", lower_bound=1000, upper_bound=1000), True, True),
        (gated("TokenCount", lower_bound=1000, absolute=0), True, True),
    ],
)
def test_each_kind_of_threshold(tmp_path, inputs, gate, on_value, on_interval):
    run = (tmp_path, config(gate), LabelTransform("y"))
    assert without_beam.evaluate(*run, **inputs).blessed == on_value
    assert without_beam.evaluate(*run, properties=ON_INTERVAL, **inputs).blessed == on_interval


def test_a_slice_too_small_for_an_interval_does_not_pass(tmp_path, inputs):
    metrics = config(gated(ACCURACY, lower_bound=0), slices=[["g"]])
    result = support.evaluate(
        tmp_path, metrics, LabelTransform("y"), properties=ON_INTERVAL, **inputs
    )
    assert result.blessed is False
    assert "is 0 on g=0, with no interval, and must be" in Evaluation.load(result.uri).reason
