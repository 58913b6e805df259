"""The gate on drift."""

import json

import pandas as pd
import pytest
import tensorflow_model_analysis as tfma
from tfx import v1 as tfx

import tfx_bridge
from tests.deploy.test_pushed_baseline import run_pusher
from tests.evaluation import support
from tests.evaluation.drift.trips import gate, trips
from tfx_bridge.components import Evaluator
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.options import Options
from tfx_bridge.pipelines.cli import main
from tfx_bridge.report import Evaluation

pytestmark = pytest.mark.xdist_group("drift")
ACCIDENT = trips(600, 2, cents=True, card="credit")


@pytest.mark.parametrize(
    ("max_drift", "failed"),
    [
        (None, []),
        (0.2, ["fare", "payment"]),
        (0.8, ["fare"]),
        (1, []),
        ({"payment": 0.2}, ["payment"]),
        ({"tip": 0, "fare": 1}, []),
    ],
)
def test_the_blessing_the_validation_and_the_pusher_agree(
    before, after, tmp_path, max_drift, failed
):
    result = gate(tmp_path, ACCIDENT, after, before.model, max_drift=max_drift)
    validation, evaluation = tfma.load_validation_result(result.uri), Evaluation.load(result.uri)
    keys = [f.metric_key for each in validation.metric_validations_per_slice for f in each.failures]
    assert [(k.model_name, k.name) for k in keys] == [
        ("baseline", f"max_drift:{n}") for n in failed
    ]
    inputs = {"model": [after.model], "model_blessing": [result.blessing]}
    is_pushed = run_pusher(inputs, tmp_path / "serving", tmp_path).get_int_custom_property("pushed")
    assert {result.blessed, validation.validation_ok, evaluation.blessed, is_pushed} == {not failed}
    if failed:
        assert evaluation.reason.startswith(f"drift of {failed[0]} from the baseline's training")


def test_it_is_a_gate_by_itself_and_noise_does_not_fail_it(before, tmp_path):
    quiet = gate(tmp_path, trips(40, 3), before, metrics=["MacroF1"], max_drift=0)
    assert quiet.blessed and Evaluation.load(quiet.uri).blessed
    assert Evaluation.load(quiet.uri).drift().distance.max() > 0.1
    assert gate(tmp_path, ACCIDENT, before, metrics=["MacroF1"], max_drift=0.2).blessed is False


def test_what_cannot_be_checked_is_refused(before, tmp_path):
    with pytest.raises(BridgeError, match=r"'fair'.*fare"):
        gate(tmp_path, ACCIDENT, before, max_drift={"fair": 0.2})
    frame = pd.DataFrame({"y": [0, 1], "p": [0.2, 0.7]})
    with pytest.raises(BridgeError, match="a column of predictions, has no statistics"):
        tfx_bridge.evaluate(frame, "y", prediction="p", max_drift=0.2)
    examples = tfx.dsl.Channel(type=support.TYPES.Examples)
    with pytest.raises(BridgeError, match="stock executor cannot use max_drift"):
        Evaluator(examples=examples, engine="stock", max_drift=0)


@pytest.mark.parametrize("given", [20, -0.1, float("nan"), True, "0.2", {}, {"a": None}, {1: 0.2}])
def test_a_limit_is_a_distance(given):
    with pytest.raises(BridgeError, match="max_drift must be a distance from 0 to 1"):
        Options(max_drift=given)


@pytest.mark.parametrize("given", [None, 0, 0.25, {"fare": 0.5}])
def test_a_limit_reaches_the_executor(given):
    examples = tfx.dsl.Channel(type=support.TYPES.Examples)
    properties = Evaluator(examples=examples, max_drift=given).exec_properties
    assert Options.from_properties(properties).max_drift == given


def test_on_the_command_line(before, tmp_path, capfd):
    examples = support.write_examples(tmp_path / "rows", ACCIDENT).uri
    command = ["evaluate", "--model", before.model.uri, "--examples", examples, "--json"]
    assert main([*command, "--output", str(tmp_path / "out"), "--max-drift", "fare=0.5"]) == 3
    printed = json.loads(capfd.readouterr().out)
    assert [each["feature"] for each in printed["drifted"]] == ["fare", "payment"]
    assert main([*command, "--max-drift", "0.1", "--max-drift", "fare=0.5"]) == 2
