"""`find_slices`, through `evaluate` and the executor."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
from google.protobuf import text_format
from sklearn import metrics

from tests.docs_code import python_blocks
from tests.evaluation import support
from tfx_bridge import LabelTransform, evaluate
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.options import Options
from tfx_bridge.evaluation.stock import check_allowed
from tfx_bridge.pipelines.cli import main
from tfx_bridge.report import Evaluation

ROWS = 6000
PLANTED = "fare ≥ 20 and payment = card"
SEARCH = {"find_slices": 1}
EXTRACTORS = "from tensorflow_model_analysis import default_extractors as custom_extractors"


def trips(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "fare": random.lognormal(2.5, 0.6, rows).astype(np.float32),
            "payment": random.choice(["card", "cash"], rows, p=[0.4, 0.6]),
            "zone": random.integers(0, 6, rows),
        }
    )
    return frame, ((frame.fare >= 20) & (frame.payment == "card")).to_numpy(), random


def scored(rows=ROWS):
    """Both models are weak on the planted slice, and the new one has regressed in zone 2."""
    frame, inside, random = trips(rows)
    logits = 4 * random.normal(size=rows)
    frame["y"] = 1 * (random.logistic(size=rows) < logits)
    for name, noise in {"old": 0.3, "new": np.where(frame.zone == 2, 3, 0.3)}.items():
        noisy = logits + random.normal(size=rows) * np.where(inside, 6, noise)
        frame[name] = (1 / (1 + np.exp(-noisy))).clip(1e-5, 1 - 1e-5).astype(np.float32)
    return frame, inside


def search(data, **arguments):
    arguments = {"prediction": "new", "baseline_prediction": "old", **arguments}
    return evaluate(data, "y", find_slices=True, **arguments)


def found_in(result):
    return Evaluation.load(result.uri).weak_slices()


@pytest.mark.portable
@pytest.mark.parametrize("weight", [None, "w"])
def test_both_kinds_have_scikit_learns_values(weight):
    frame, inside = scored()
    frame["w"] = np.random.default_rng(1).integers(0, 4, ROWS) if weight else 1
    found = search(frame, weight=weight).weak_slices().set_index(["kind", "slice"])
    assert set(found.index) == {("weak", PLANTED), ("weak", "zone = 2"), ("regressed", "zone = 2")}

    def values(rows, model):
        y, scores, w = (frame[name][rows] for name in ("y", model, "w"))
        loss = metrics.log_loss(y, scores.astype(float), sample_weight=w)
        return pytest.approx((loss, metrics.accuracy_score(y, scores > 0.5, sample_weight=w)), 1e-4)

    weak, worse = found.loc["weak", PLANTED], found.loc["regressed", "zone = 2"]
    assert (weak.rows, weak.features, weak.measure) == (
        inside.sum(),
        ("fare", "payment"),
        "cross-entropy",
    )
    assert (weak.value, weak.accuracy) == values(inside, "new")
    assert (weak.other, weak.other_accuracy) == values(~inside, "new")
    assert (worse.value, worse.accuracy) == values(frame.zone == 2, "new")
    assert (worse.other, worse.other_accuracy) == values(frame.zone == 2, "old")


def test_it_is_off_by_default_and_changes_no_metric():
    frame, _ = scored()
    arguments = {"prediction": "new", "baseline_prediction": "old", "thresholds_on": "interval"}
    plain = evaluate(frame, "y", **arguments)
    assert plain.weak_slices().empty and "kind" in plain.weak_slices()
    assert 'id="weak-slices"' not in plain.html()
    pd.testing.assert_frame_equal(plain.frame(), search(frame, **arguments).frame())


@pytest.mark.portable
def test_every_format_order_and_runner_gives_the_same(tmp_path):
    frame, _ = scored()
    expected, shuffled = search(frame).weak_slices(), frame.sort_values(["y", "fare"])
    for at in range(3):
        shuffled[at::3].to_parquet(tmp_path / f"part-{at}.parquet")
    records = support.write_examples(tmp_path / "records", shuffled.to_dict("records"), shards=3)
    workers = ["--runner=FnApiRunner", "--direct_num_workers=2", "--sdk_container_image=unused"]
    for data in (f"{tmp_path}/*.parquet", f"{records.uri}/Split-eval"):
        for arguments in ({"max_batch_bytes": 50_000}, {"beam_args": workers}):
            pd.testing.assert_frame_equal(search(data, **arguments).weak_slices(), expected)


def test_what_is_pasted_is_the_same_slice_and_can_fail_the_model():
    frame, _ = scored()
    frame["note"] = np.where(frame.zone == 4, 'a "b" \\ and é', "plain")
    frame.loc[frame.zone == 5, "fare"] = np.nan
    frame.loc[frame.zone > 3, "new"] = 0.5
    frame = frame.drop(columns=["zone", "old"])
    found = search(frame, baseline_prediction=None).weak_slices()
    assert {PLANTED, "fare is missing", 'note = "a "b" \\ and é"'} == set(found.slice)
    for each in found.itertuples():
        rule = "threshold { value_threshold { upper_bound { value: 0.6 } } }"
        config = f"""metrics_specs {{ metrics {{ class_name: "ExampleCount" }} metrics {{
            class_name: "BinaryCrossentropy"
            per_slice_thresholds {{ {each.config} {rule} }} }} }}"""
        gated = evaluate(frame, "y", prediction="new", eval_config=config)
        values = gated.frame().query("slice != 'Overall'").set_index("metric").value
        assert gated.blessed is False
        assert values["example_count"] == each.rows
        assert values["binary_crossentropy"] == pytest.approx(each.value, rel=1e-3)
        spec = text_format.Parse(each.config, tfma.EvalConfig()).slicing_specs[0]
        assert spec == tfma.SlicingSpec(feature_values=each.feature_values)
    sliced = evaluate(frame, "y", prediction="new", slices=list(found.feature_values)).frame()
    assert set(sliced.query("metric == 'example_count'").value) == {ROWS, *found.rows}


def test_labels_predictions_weights_ids_and_text_are_never_shown():
    frame, inside, random = trips()
    frame = frame[["zone"]].assign(y=np.where(inside, 100.0, 1), w=1 + inside, session=inside * 1)
    frame["new"] = frame.y * (1 + 0.2 * random.normal(size=ROWS))
    frame["old"] = frame.y * (1 + 0.1 * random.normal(size=ROWS))
    frame = frame.sort_values("y", ignore_index=True)
    frame["row"], frame["code"] = np.arange(ROWS), [f"secret-{at}" for at in range(ROWS)]
    frame["large"] = np.where(frame.index % 9, 1.7e15 + frame.index, np.nan)
    frame["userId"] = frame.index // 5
    frame["comment"] = np.where(frame.y > 1, "none", "secret " + frame.code)
    frame["tags"] = [["a", "b"] if each > 1 else ["c"] for each in frame.y]
    frame["at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.index, "s")
    evaluation = search(frame.drop(columns="session"), weight="w")
    assert evaluation.weak_slices().empty
    assert "secret" not in evaluation.html()
    assert evaluation.content["weak_slices"][0]["features"] == 1
    assert list(search(frame, weight="w").weak_slices().slice) == ["session = 1"] * 2
    assert "No feature could be searched" in search(frame[["y", "new", "old"]]).html()


def test_days_flags_and_odd_columns_of_a_table():
    frame, _, random = trips()
    frame["day"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(random.integers(0, 9, ROWS), "D")
    frame["is_new"], frame["empty"], frame["same"] = random.random(ROWS) < 0.3, np.nan, 7
    frame["huge"] = random.integers(2**63, 2**64, ROWS, np.uint64)
    frame["ends"] = random.choice([np.inf, -np.inf, 1e308, -0.0], ROWS)
    frame["bytes"] = random.choice([b"\xff", b"a\nb"], ROWS)
    inside = (frame.day == "2024-03-04") & frame.is_new
    frame["y"], frame["new"] = random.normal(size=ROWS) * np.where(inside, 4, 1), 0.5
    (found,) = search(frame, baseline_prediction=None).weak_slices().itertuples()
    assert (found.slice, found.measure) == ("day = 2024-03-04 and is_new = 1", "absolute error")
    again = evaluate(frame, "y", prediction="new", slices=[found.feature_values]).frame()
    assert set(again.query("metric == 'example_count'").value) == {ROWS, inside.sum()}


@pytest.mark.portable
def test_a_feature_that_records_hold_in_two_types_or_only_late(tmp_path):
    frame, _ = scored()
    rows = frame.sort_values("zone", key=lambda zone: zone == 2).to_dict("records")
    for at, row in enumerate(rows):
        row |= {
            "odd": "text" if at % 2 else 1.5,
            **({"late": "yes"} if row.pop("zone") == 2 else {}),
        }
    found = search(support.write_examples(tmp_path, rows).uri + "/Split-eval").weak_slices()
    assert set(found.slice) == {PLANTED, "late = yes"}


def test_min_slice_size_holds_for_what_is_found():
    frame, inside = scored()
    config = f"options {{ min_slice_size {{ value: {inside.sum() + 1} }} }}"
    assert set(search(frame, eval_config=config).weak_slices().slice) == {"zone = 2"}


def test_an_interval_key_is_not_searched_and_its_rows_count_as_one():
    frame, _, random = trips(300)
    frame["user"], frame["y"], frame["new"] = range(300), random.normal(size=300), 0.5
    repeated = frame.loc[frame.index.repeat(40)]
    assert len(search(repeated, baseline_prediction=None).weak_slices())
    assert search(repeated, baseline_prediction=None, interval_key="user").weak_slices().empty


def test_a_reading_that_late_rows_rule_out_gives_way_to_the_next():
    frame, inside, random = trips()
    frame["y"], frame["new"] = random.poisson(np.where(inside, 1.5, 0.2)) * 1.0, 0.2
    config = support.config("MeanAbsoluteError")
    found = search(
        frame.sort_values("y"), baseline_prediction=None, eval_config=config, max_batch_bytes=20_000
    )
    (found,) = found.weak_slices().itertuples()
    assert (found.slice, found.measure) == (PLANTED, "absolute error")
    assert found.value == pytest.approx((frame.y - 0.2).abs()[inside].mean())


def test_sequences_count_by_position(tmp_path):
    frame, inside, random = trips(2500)
    tags = [random.integers(0, 5, size) for size in random.integers(1, 9, len(frame))]
    rates = np.where(inside, 0.5, 0.1)
    given = [
        np.where(random.random(len(t)) < r, (t + 1) % 5, t)
        for t, r in zip(tags, rates, strict=True)
    ]
    label = LabelTransform("tags", depth=5, prediction="ids")
    config = support.config("CategoricalAccuracy")
    result = support.evaluate_ids(
        tmp_path, config, label, given, properties=SEARCH, tags=tags, **frame
    )
    (found,) = found_in(result).itertuples()
    true, said = (np.concatenate([e[at] for at in np.flatnonzero(inside)]) for e in (tags, given))
    assert (found.slice, found.measure, found.rows) == (PLANTED, "mistakes", inside.sum())
    assert found.accuracy == pytest.approx((true == said).mean()) == 1 - found.value


def test_ranked_lists_count_their_missed_items(tmp_path):
    frame, inside, random = trips(2500)
    is_missed = random.random(len(frame)) < np.where(inside, 0.7, 0.1)
    given = [[7, 8, 9] if each else [7, 3, 9] for each in is_missed]
    label = LabelTransform("item", depth=10, prediction="ranked_ids")
    config, items = support.config("MeanReciprocalRank"), [3] * len(frame)
    result = support.evaluate_ids(
        tmp_path, config, label, given, properties=SEARCH, item=items, **frame
    )
    (found,) = found_in(result).itertuples()
    assert (found.slice, found.measure) == (PLANTED, "missed items")
    assert found.value == pytest.approx(is_missed[inside].mean())


def test_each_output_is_searched(tmp_path):
    frame, inside, random = trips(3000)
    noise = {"a": np.where(inside, 4, 1), "b": np.where(frame.zone == 1, 4, 1)}
    labels = [LabelTransform(name, encoding="identity", output_name=f"p{name}") for name in noise]
    columns = {name: random.normal(size=3000) * each for name, each in noise.items()}
    rows = support.rows_of(**frame, **columns, pa=np.zeros(3000), pb=np.zeros(3000))
    result = support.evaluate(
        tmp_path,
        support.config("MeanAbsoluteError"),
        labels,
        properties=SEARCH,
        examples=support.write_examples(tmp_path / "rows", rows),
        model=support.echo_model(tmp_path / "model", pa=[1], pb=[1]),
    )
    assert found_in(result)[["output", "slice"]].values.tolist() == [
        ["pa", PLANTED],
        ["pb", "zone = 1"],
    ]


def tipping(inputs):
    payment = tft.compute_and_apply_vocabulary(inputs["payment"])
    label = tf.cast(inputs["tips"] > 0.2 * inputs["fare"], tf.int64)
    return {"fare": tft.scale_to_z_score(inputs["fare"]), "payment": payment, "big": label}


@pytest.fixture(scope="module")
def taxi(tmp_path_factory):
    frame, inside, random = trips(3000)
    frame["tips"] = frame.fare * 0.3 * (random.random(3000) < np.where(inside, 0.6, 0.05))
    specs = {name: tf.io.FixedLenFeature([1], tf.float32) for name in ("fare", "tips")}
    specs["payment"] = tf.io.FixedLenFeature([1], tf.string)
    rows = frame.drop(columns="zone").to_dict("records")
    return support.transform(tmp_path_factory.mktemp("taxi"), tipping, specs, rows), inside


def test_raw_features_are_searched_and_the_raw_label_is_not(taxi, tmp_path):
    transformed, inside = taxi
    model = support.dense_model(
        tmp_path / "model", lambda x: 0.1 + 0 * x, fare=([None, 1], tf.float32)
    )

    def run(examples):
        config, label = (
            support.config("BinaryCrossentropy"),
            LabelTransform("big", encoding="identity"),
        )
        inputs = {"examples": examples, "transform_graph": transformed.graph, "model": model}
        return found_in(support.evaluate(tmp_path, config, label, properties=SEARCH, **inputs))

    assert run(transformed.raw)[["slice", "rows"]].values.tolist() == [[PLANTED, inside.sum()]]
    assert set(run(transformed.examples).features) == {("fare", "payment")}


def test_with_a_models_own_preprocessing_the_pasted_slice_is_on_raw_features(taxi, tmp_path):
    transformed, inside = taxi
    layer, specs = (
        transformed.output.transform_features_layer(),
        transformed.output.raw_feature_spec(),
    )

    def serve(examples):
        return {
            "scores": 0.1
            + 0 * tf.io.parse_example(examples, {n: specs[n] for n in ("fare", "payment")})["fare"]
        }

    def transform_features(examples):
        return layer(tf.io.parse_example(examples, specs))

    model = support.save_model(
        tmp_path / "model",
        tracked=layer,
        serving_default=serve,
        transform_features=transform_features,
    )
    config = support.config(
        "ExampleCount",
        "BinaryCrossentropy",
        label_key="big",
        preprocessing_function_names=["transform_features"],
    )

    def run():
        return support.evaluate(
            tmp_path, config, properties=SEARCH, examples=transformed.raw, model=model
        )

    (found,) = found_in(run()).itertuples()
    assert found.slice == PLANTED
    config.slicing_specs.add(feature_values=found.feature_values)
    assert (
        run().slices()[("fare", "[20,inf)"), ("payment", "card")]["example_count"] == inside.sum()
    )


def test_the_stock_engine_refuses_it():
    for option in ({"find_slices": True}, {"buckets": {"fare": 4}}):
        with pytest.raises(BridgeError, match=f"cannot use {next(iter(option))}="):
            check_allowed(Options(engine="stock", **option), [])


def test_the_search_and_buckets_with_tfmas_extractors(tmp_path):
    frame, inside = scored(3000)
    (tmp_path / "searched_extractors.py").write_text(EXTRACTORS)
    properties = {"module_file": str(tmp_path / "searched_extractors.py"), **SEARCH}
    result = support.evaluate(
        tmp_path,
        support.config("ExampleCount", "BinaryCrossentropy", slices=[("fare", "payment")]),
        LabelTransform("y", encoding="identity"),
        properties=properties | {"buckets": json.dumps({"fare": [20]})},
        examples=support.write_examples(
            tmp_path / "rows", frame[["fare", "payment", "y", "old"]].to_dict("records")
        ),
        model=support.echo_model(tmp_path / "model", old=[1]),
    )
    counts = {key: each["example_count"] for key, each in result.slices().items()}
    assert len(counts) == 5
    assert counts[("fare", "[20,inf)"), ("payment", "card")] == inside.sum()
    assert found_in(result).slice[0] == PLANTED


def test_the_command_line_searches_unless_told_not_to(tmp_path, capfd):
    scored()[0].to_csv(tmp_path / "rows.csv", index=False)
    command = ["evaluate", "--examples", str(tmp_path / "rows.csv"), "--label", "y"]
    command += [
        "--prediction",
        "new",
        "--baseline-prediction",
        "old",
        "--output",
        str(tmp_path / "o"),
    ]
    assert main(command) == 0
    printed = capfd.readouterr().out
    assert PLANTED in printed and "regressed slice" in printed
    buckets = ["--buckets", "fare=[20]", "--buckets", "zone=2", "--buckets", "old=0.2,0.8"]
    assert main([*command, "--no-find-slices", "--json", *buckets]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert printed["weak_slices"] == []
    assert {"fare=[20,inf)", "zone=(-inf,3)", "old=[0.2,0.8)"} < printed["slices"].keys()
    assert main([*command, "--buckets", "fare=1"]) == 2


def test_the_reference_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scored()[0].rename(columns={"y": "tipped"}).to_csv("trips.csv", index=False)
    page = {}
    for block in python_blocks("docs/reference/slices.md"):
        exec(block, page)
    assert page["found"].slice[0] == PLANTED
    assert page["gated"].blessed is False and "fare=[20,inf)" in page["gated"].reason
    assert len(page["by_range"].content["slices"]) == 1 + 3 * 2 + 3


def test_a_model_with_no_loss_says_so(tmp_path):
    frame = trips(140_000)[0].assign(new=0.5)
    config = support.config("ExampleCount", "MeanPrediction", prediction_key="new")
    evaluation = evaluate(frame, None, prediction="new", eval_config=config, find_slices=True)
    assert evaluation.weak_slices().empty
    assert "There is no loss to search" in evaluation.html()
