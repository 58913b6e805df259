"""Drift of each kind of feature, from the Trainer's record to the Evaluator's results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfx_bridge
from tests.evaluation import support
from tests.evaluation.drift.trips import SPECS, every_kind_fn, gate, train, trips
from tfx_bridge.bundle import load_model_record
from tfx_bridge.errors import BridgeError
from tfx_bridge.report import Evaluation

pytestmark = pytest.mark.xdist_group("drift")
TRAINING = trips(3000, 0)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(tmp_path_factory.mktemp("kinds"), TRAINING, every_kind_fn).model


def on_rows(model, rows, folder, **options):
    examples = support.write_examples(folder / "rows", rows)
    return tfx_bridge.evaluate(examples.uri, None, model=model, output=folder / "out", **options)


def drifted(evaluation, model=""):
    frame = evaluation.drift()
    return frame[frame.drifted & (frame.model == model)].set_index("feature").distance.to_dict()


def finding(evaluation, feature):
    features = evaluation.content["drift"][0]["features"]
    return next(each for each in features if each["feature"] == feature)


def test_rows_like_the_training_data_have_not_drifted(model, tmp_path):
    frame = on_rows(model, trips(2000, 5), tmp_path).drift()
    assert list(frame) == ["model", "feature", "distance", "drifted"]
    assert sorted(frame.feature) == [
        *("fare", "id", "label", "numbers[fare]", "numbers[miles]"),
        *("padded", "payment", "tokens", "toll", "zone"),
    ]
    assert not frame.drifted.any() and frame.distance.max() < 0.06


def test_the_training_rows_themselves_are_at_no_distance_in_any_batches(model, tmp_path):
    assert on_rows(model, TRAINING, tmp_path, max_batch_bytes=200_000).drift().distance.max() == 0


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"cents": True}, {"fare": 0.99, "numbers[fare]": 0.99}),
        ({"shift": 1}, {"numbers[miles]": 0.383}),
        ({"card": "credit"}, {"payment": 0.6}),
        ({"card_share": 0.3}, {"payment": 0.3, "label": 0.27}),
        ({"tolls": 0.5}, {"toll": 0.3}),
        ({"words": 6}, {"tokens": 0.53, "padded": 0.53}),
    ],
)
def test_a_change_shows_in_its_own_features_alone(model, tmp_path, change, expected):
    found = drifted(on_rows(model, trips(2000, 6, **change), tmp_path))
    assert found == pytest.approx(expected, abs=0.04)


def test_categories_go_by_name_and_their_distance_is_exact(model, tmp_path):
    rows = [row | {"zone": "west"} if row["zone"] == "east" else row for row in trips(900, 7)]
    rows = [row | {"note": [w.replace("slow", "loud") for w in row["note"]]} for row in rows]
    evaluation = on_rows(model, rows, tmp_path)
    old, new = (pd.DataFrame(each).zone.value_counts(normalize=True) for each in (TRAINING, rows))
    distance = old.sub(new, fill_value=0).abs().sum() / 2
    assert drifted(evaluation)["zone"] == pytest.approx(distance)
    bins = {name: today for name, _, today in finding(evaluation, "zone")["bins"]}
    expected = {"east": 0, "north": new.north, "south": new.south, "<rare or new>": new.west}
    assert bins == pytest.approx(expected, abs=1e-6)
    for feature in ("tokens", "padded"):
        gone = [name for name, _, today in finding(evaluation, feature)["bins"] if not today]
        assert gone == ["slow"] and feature in drifted(evaluation)


def test_the_record_holds_no_value_that_few_rows_have(model):
    assert b"secret" not in Path(model.uri, "tfx_bridge/statistics.json").read_bytes()


def test_a_table_gives_what_records_give(before, tmp_path):
    rows = trips(500, 8, cents=True)
    frame = pd.DataFrame(rows).drop(columns=["toll", "note"])
    found = tfx_bridge.evaluate(frame, "tip", model=before.model, output=tmp_path / "table")
    pd.testing.assert_frame_equal(found.drift(), on_rows(before.model, rows, tmp_path).drift())


def test_a_fresh_z_score_hides_what_the_baselines_shows(before, after, tmp_path):
    result = gate(tmp_path, trips(800, 2, cents=True, card="credit"), after, before.model)
    evaluation = Evaluation.load(result.uri)
    assert drifted(evaluation, "candidate") == {}
    assert drifted(evaluation, "baseline") == pytest.approx(
        {"fare": 0.99, "payment": 0.6}, abs=0.04
    )


def test_transformed_rows_compare_by_name_where_ids_have_moved(tmp_path):
    def fn(inputs):
        features = every_kind_fn(inputs)
        return {"label": features["label"], "zone": features["payment"], "z": features["fare"]} | {
            "fare": tf.reshape(inputs["fare"], [-1]),
            "payment": tf.reshape(tf.cast(inputs["payment"] == "card", tf.int64), [-1]),
        }

    rows = trips(900, 1, card_share=0.9)
    old, new = (
        train(tmp_path / "old", trips(900, 0, card_share=0.3), fn),
        train(tmp_path / "new", rows, fn),
    )
    names = [load_model_record(each.model).label_transforms[0].class_names for each in (old, new)]
    assert names[0][0] == names[1][-1] == "none"
    inputs = {"bundle": new.bundle, "model": new.model, "baseline_model": old.model}
    stored = Evaluation.load(support.evaluate(tmp_path, support.config("MacroF1"), **inputs).uri)
    raw = Evaluation.load(gate(tmp_path, rows, new, old.model).uri)
    assert drifted(stored, "baseline") == drifted(raw, "baseline")
    assert set(drifted(stored, "baseline")) == {"label", "zone", "payment"}
    assert "Another transform graph made ['z']" in stored.content["drift"][1]["note"]
    with pytest.raises(BridgeError, match=r"max_drift cannot be checked.*'z'.*raw examples"):
        support.evaluate(tmp_path, support.config("MacroF1"), properties={"max_drift": 1}, **inputs)


@pytest.mark.parametrize("has_signature", [False, True])
def test_it_is_on_with_one_import_and_a_raw_label(before, tmp_path, has_signature):
    layer = before.transformed.output.transform_features_layer()
    signatures = {"serving_default": lambda e: {"p": tf.io.parse_example(e, SPECS)["miles"]}}
    if has_signature:
        signatures["transform_features"] = lambda e: layer(tf.io.parse_example(e, SPECS))
    model = support.save_model(tmp_path / "model", tracked=layer, **signatures)
    shutil.copytree(Path(before.model.uri, "tfx_bridge"), tmp_path / "model/tfx_bridge")
    examples = support.write_examples(tmp_path / "rows", trips(400, 3, cents=True))
    config = support.config("MeanAbsoluteError", label_key="miles")
    result = support.evaluate(tmp_path, config, examples=examples, model=model)
    assert list(drifted(Evaluation.load(result.uri))) == ["fare"]


def test_an_older_record_works_and_the_report_says_what_it_lacks(before, after, tmp_path):
    old = shutil.copytree(before.model.uri, tmp_path / "old")
    (path := old / "tfx_bridge/statistics.json").unlink()
    baseline = support.artifact(support.TYPES.Model, old)
    evaluation = Evaluation.load(gate(tmp_path, trips(200, 2), after, baseline).uri)
    assert set(evaluation.drift().model) == {"candidate"}
    assert "The baseline has no statistics of its training data." in evaluation.html()
    with pytest.raises(
        BridgeError, match=r"max_drift is set, but the baseline at .* no statistics"
    ):
        gate(tmp_path, trips(200, 2), after, baseline, max_drift=0.5)
    path.write_text(json.dumps({"version": 2, "features": []}))
    with pytest.raises(BridgeError, match="Upgrade tfx-bridge"):
        gate(tmp_path, trips(200, 2), after, baseline)


def test_the_first_version_of_the_statistics_opens(before, tmp_path):
    model = shutil.copytree(before.model.uri, tmp_path / "model")
    fixture = Path(__file__).parents[2] / "fixtures/statistics_v1/statistics.json"
    shutil.copy(fixture, model / "tfx_bridge")
    found = drifted(on_rows(model, trips(500, 1, cents=True), tmp_path))
    assert found["fare"] == pytest.approx(0.99, abs=0.005) and "payment" not in found


def test_a_sample_is_drawn_from_all_the_rows(before):
    bundle = tfx_bridge.Bundle.load(before.bundle)
    (_, whole), (rows, some) = (bundle.sample(["train"], most, 10**9) for most in (10**6, 300))
    places = np.flatnonzero(np.isin(whole["fare"], some["fare"]))
    assert rows == 300 and np.histogram(places, 3, (0, 1500))[0].min() > 70
    assert bundle.sample(["train"], 300, 2000)[0] < 20


def test_columns_that_come_and_go(model, tmp_path):
    """The baseline's graph makes features of the miles, which its model does not read."""
    specs = {name: spec for name, spec in SPECS.items() if name != "miles"}
    rows = [{name: row[name] for name in specs} | {"seats": 4} for row in trips(300, 4)]
    new = train(
        tmp_path / "new", rows, specs=specs | {"seats": tf.io.FixedLenFeature([1], tf.int64)}
    )
    evaluation = Evaluation.load(gate(tmp_path, rows, new, model).uri)
    assert drifted(evaluation, "baseline") == pytest.approx(
        {"numbers[fare]": 1, "numbers[miles]": 1}
    )
