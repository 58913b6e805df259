"""What a blessing and a pushed model keep, and what a later run says of the baseline's past."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tfx_bridge
from tests.deploy.test_pushed_baseline import find, run_pusher
from tests.evaluation import support
from tests.evaluation.drift.trips import gate, plain_fn, train, trips
from tfx_bridge import LabelTransform, load_metrics
from tfx_bridge.bundle import history, pushed
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli import main
from tfx_bridge.report import Evaluation

pytestmark = pytest.mark.xdist_group("drift")
ACCIDENT = trips(600, 2, cents=True, card="credit")
FIXTURE = Path(__file__).parents[2] / "fixtures/history_v1/history.json"


@pytest.fixture(scope="module")
def first(before, tmp_path_factory):
    return gate(tmp_path_factory.mktemp("first"), trips(600, 1), before)


def push(model, result, tmp_path):
    run_pusher(
        {"model": [model], "model_blessing": [result.blessing]}, tmp_path / "serving", tmp_path
    )
    shutil.rmtree(tmp_path / "pushed")
    return tmp_path / "serving" / pushed.latest_version(str(tmp_path / "serving"))


def decline_in(result):
    return Evaluation.load(result.uri).content["verdict"].get("decline")


@pytest.mark.parametrize("way", ["blessing", "pushed"])
def test_a_gain_that_is_the_baselines_fall_is_called_so(before, after, first, tmp_path, way):
    baseline, inputs = before.model, {"baseline_blessing": first.blessing}
    if way == "pushed":
        baseline, inputs = find(push(baseline, first, tmp_path).parent, tmp_path / "found"), {}
    result = gate(tmp_path, ACCIDENT, after, baseline, **inputs)
    then, now = first["macro_f1"], result.slices("baseline")[()]["macro_f1"]
    reason = result.blessing.get_string_custom_property("reason")
    assert result.blessed and now < then - 0.4
    assert "The baseline now does clearly worse than when it was blessed" in reason
    assert f"macro_f1 was {then:.4g} and is {now:.4g}" in reason
    assert "training: fare (0.99), payment (0." in reason
    assert not decline_in(gate(tmp_path, trips(600, 9), after, baseline, **inputs))


def test_chance_is_not_called_a_decline(before, first, tmp_path):
    version = push(before.model, first, tmp_path)
    for seed in range(10, 22):
        rows = pd.DataFrame(trips(60, seed)).drop(columns=["toll", "note"])
        evaluation = tfx_bridge.evaluate(rows, "tip", model=before.model, baseline_model=version)
        assert evaluation.content["history"] and "decline" not in evaluation.content["verdict"]


def scaled_target(inputs):
    return plain_fn(inputs) | {"label": tf.reshape(tft.scale_to_z_score(inputs["miles"]), [-1])}


def predicts_the_mean(fn_args):
    signature = [tf.TensorSpec([None], tf.float32, "fare")]
    serve = tf.function(lambda fare: {"y": fare * 0}, input_signature=signature, autograph=False)
    tf.saved_model.save(tf.Module(), fn_args.serving_model_dir, serve)


def test_a_target_in_other_units_is_no_decline_and_hides_none(tmp_path):
    def trained(name, spread):
        rows = [row | {"miles": 5 + (row["miles"] - 5) * spread} for row in trips(300, 0)]
        label, run = LabelTransform("label", encoding="identity"), f"{__name__}.predicts_the_mean"
        return train(tmp_path / name, rows, scaled_target, label=label, run=run)

    old, narrow, wide = trained("old", 1), trained("narrow", 0.3), trained("wide", 10)
    mae = support.metric("MeanAbsoluteError", at_least=0)
    mae.threshold.value_threshold.upper_bound.value = 100
    blessing = gate(tmp_path, trips(500, 1), old, metrics=[mae]).blessing
    inputs = {"metrics": [mae], "baseline_blessing": blessing}
    assert not decline_in(gate(tmp_path, trips(500, 2), narrow, old.model, **inputs))
    said = decline_in(gate(tmp_path, trips(500, 2, shift=3), wide, old.model, **inputs))
    assert "its mean absolute error was 0.7" in said and "label (0.8" in said


def test_another_models_blessing_is_refused_and_a_stock_one_has_no_past(
    before, after, first, tmp_path
):
    with pytest.raises(BridgeError, match="is not the blessing of baseline_model"):
        gate(tmp_path, ACCIDENT, before, after.model, baseline_blessing=first.blessing)
    (tmp_path / "BLESSED").touch()
    stock = support.artifact(support.TYPES.ModelBlessing, tmp_path)
    assert not decline_in(gate(tmp_path, ACCIDENT, after, before.model, baseline_blessing=stock))


def test_a_pushed_model_carries_fifty_earlier_runs_and_nothing_of_the_rows(
    before, after, first, tmp_path
):
    version = push(before.model, first, tmp_path)
    (own,) = history.of_pushed_model(version)
    earlier = [json.loads(FIXTURE.read_text())["runs"][0] | {"run": str(n)} for n in range(50)]
    history.write_into(str(version), [own, *earlier])
    result = support.evaluate(
        tmp_path,
        support.config(support.metric("MacroF1", at_least=0), slices=[["id"]]),
        properties={"worst_examples": 5},
        examples=support.write_examples(tmp_path / "rows", ACCIDENT[:50]),
        model=after.model,
        baseline_model=find(version.parent, tmp_path / "found"),
    )
    assert "secret" in Evaluation.load(result.uri).reason
    newest = push(after.model, result, tmp_path)
    runs = history.of_pushed_model(newest)
    assert [run["run"] for run in runs[2:]] == list(map(str, range(49)))
    assert runs[1] == own | {"version": version.name}
    assert not [
        path for path in newest.rglob("*.*") if path.is_file() and b"secret" in path.read_bytes()
    ]


def test_history_outlasts_a_run_with_no_baseline_and_a_promotion(before, after, first, tmp_path):
    push(before.model, first, tmp_path)
    staged = push(after.model, gate(tmp_path, ACCIDENT, after), tmp_path)
    run_pusher({"model": [find(staged.parent, tmp_path / "found")]}, tmp_path / "live", tmp_path)
    assert len(history.of_pushed_model(staged)) == 2
    assert len(history.of_latest_version(str(tmp_path / "live"))) == 2


def test_a_newer_history_is_refused(before, first, tmp_path):
    version = push(before.model, first, tmp_path)
    (version / "assets.extra/tfx_bridge/history.json").write_text('{"version": 2, "runs": []}')
    with pytest.raises(BridgeError, match="Upgrade tfx-bridge"):
        history.of_pushed_model(version)


def test_the_first_version_of_a_history_opens(tmp_path, capfd):
    (tmp_path / "saved_model.pb").write_text("graph")
    assert main(["history", str(tmp_path)]) == 2 and "no history" in capfd.readouterr().err
    shutil.copytree(FIXTURE.parent, tmp_path / "assets.extra/tfx_bridge")
    assert main(["history", str(tmp_path), "--json"]) == 0
    assert (
        json.loads(capfd.readouterr().out)["runs"] == json.loads(FIXTURE.read_text())["runs"][::-1]
    )


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("days"), np.random.default_rng(0)
    for day, noise in {"wednesday": 0.3, "thursday": 0.6, "friday": 2}.items():
        y = random.integers(0, 2, 300)
        frame = pd.DataFrame(
            {"y": y, "p": 1 / (1 + np.exp(0.5 - y - random.normal(0, noise, 300)))}
        )
        config = support.config(support.metric("AUC", at_least=0.8))
        tfx_bridge.evaluate(frame, "y", prediction="p", eval_config=config, output=folder / day)
    (folder / "failed").mkdir()
    return folder


def test_load_metrics_takes_several_runs(days):
    frame = load_metrics(days)
    assert list(frame.run) == ["wednesday", "thursday", "friday"]
    assert frame.time.is_monotonic_increasing and frame.span.isna().all()
    assert list(frame) == [*load_metrics(days / "friday"), "run", "time", "span"]
    listed = load_metrics([days / "friday", str(days / "thursday")])
    pd.testing.assert_frame_equal(listed, frame[1:].reset_index(drop=True))
    old = FIXTURE.parents[1] / "evaluation_v1"
    assert load_metrics([old, days]).groupby("run").time.count()["evaluation_v1"] == 0
    with pytest.raises(BridgeError, match=r"no evaluation at .*failed"):
        load_metrics([days, days / "failed"])


def test_the_history_command_prints_and_draws(days, tmp_path, capfd):
    assert main(["history", str(days), "--output", str(tmp_path / "page.html")]) == 0
    lines = capfd.readouterr().out.splitlines()
    values = load_metrics(days).value
    assert lines[0].split() == ["time", "run", "rows", "blessed", "auc"]
    assert [line.split()[-2:] for line in lines[1:4]] == [
        [verdict, f"{value:.4f}"]
        for verdict, value in zip(["yes", "yes", "no"], values, strict=True)
    ]
    assert lines[5].split()[1][::2] == "█▁"
    assert (tmp_path / "page.html").read_text().count('<circle class="bad"') == 1
    assert main(["history", str(days / "failed")]) == 2
