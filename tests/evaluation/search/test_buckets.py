"""`buckets`, and ranges as the values of a slice."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft

from tests.evaluation import support
from tfx_bridge import LabelTransform, evaluate
from tfx_bridge.errors import BridgeError

ROWS = 1200


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    age = random.integers(18, 90, ROWS)
    return pd.DataFrame(
        {
            "age": age,
            "fare": random.lognormal(3, 1, ROWS),
            "plan": random.choice(["a", "b"], ROWS),
            "y": random.normal(size=ROWS) * np.where(age >= 60, 3, 1),
            "p": 0.25,
        }
    )


def values(frame, metric="example_count", **arguments):
    found = evaluate(frame, "y", prediction="p", **arguments).frame()
    return found[found.metric == metric].set_index("slice").value.drop("Overall")


@pytest.mark.portable
def test_edges_start_ranges_and_missing_is_apart(frame):
    frame.loc[:99, "age"] = np.nan
    found = values(frame, "mean_absolute_error", buckets={"age": [9, 40, 60]})
    assert list(found.index) == ["age=[9,40)", "age=[40,60)", "age=[60,inf)", "age=<missing>"]
    ranges = pd.cut(frame.age.fillna(500), [9, 40, 60, 100, 999], right=False)
    expected = (frame.y - 0.25).abs().groupby(ranges, observed=True).mean()
    assert list(found) == pytest.approx(list(expected))


def test_quantiles_are_exact_in_any_order(frame):
    found = values(frame, buckets={"fare": 10})
    assert list(found) == [ROWS / 10] * 10
    assert found.equals(
        values(frame.sort_values("fare"), buckets={"fare": 10}, max_batch_bytes=9000)
    )
    edges = [float(name.partition("[")[2].partition(",")[0]) for name in found.index[1:]]
    assert [(frame.fare < each).mean() for each in edges] == pytest.approx(np.arange(1, 10) / 10)


def test_quantiles_of_very_many_numbers_are_close():
    fare = np.random.default_rng(0).lognormal(size=300_000)
    found = values(pd.DataFrame({"fare": fare, "y": fare, "p": 0.5}), buckets={"fare": 4})
    assert list(found) == pytest.approx([75_000] * 4, rel=1e-3)


def test_equal_numbers_stay_together(frame):
    frame["toll"], frame["same"], frame["none"] = (frame.fare - 25).clip(0), 3, np.nan
    found = values(frame, buckets={"toll": 4, "same": 4, "none": 4})
    assert found.filter(like="toll").iloc[0] == (frame.toll == 0).sum()
    assert len(found.filter(like="toll")) == 3
    assert found["same=(-inf,inf)"] == found["none=<missing>"] == ROWS


def test_a_float32_is_on_the_edge_that_it_is_written_as(frame):
    frame["rate"] = np.resize(np.float32([0.6, 0.7, 0.8]), ROWS)
    assert values(frame, buckets={"rate": [0.7]})["rate=[0.7,inf)"] == 800
    assert list(values(frame, buckets={"rate": 3}).index)[1] == "rate=[0.7,0.8)"


def test_a_cross_has_the_ranges_and_no_slices_alone(frame):
    found = values(
        frame, buckets={"age": [60], "fare": 2}, slices=[("age", "plan"), ("age", "fare")]
    )
    assert len(found) == 8
    assert found["age=[60,inf), plan=a"] == ((frame.age >= 60) & (frame.plan == "a")).sum()


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("(30, 50]", "30 < age <= 50"),
        (" [30.0,5e1) ", "30 <= age < 50"),
        ("[-inf,30]", "age <= 30"),
        ("[33,33]", "age == 33"),
    ],
)
def test_a_range_is_a_value_with_no_buckets(frame, text, query):
    assert list(values(frame, slices=[{"age": text}])) == [frame.eval(query).sum()]


def test_text_that_looks_like_a_range_is_text(frame):
    frame["band"] = pd.cut(frame.age, [0, 50, 100])
    assert values(frame, slices=[{"band": "(0, 50]"}]).tolist() == [(frame.age <= 50).sum()]


@pytest.mark.parametrize(
    ("scope", "blessed"),
    [
        ("feature_keys: 'age'", False),
        ("feature_values { key: 'age' value: '[40, 60)' }", True),
        ("feature_values { key: 'age' value: '[60,inf)' }", False),
        ("feature_values { key: 'age' value: '[100,inf)' }", False),
        ("feature_keys: 'plan' feature_values { key: 'age' value: '(-inf,40)' }", True),
    ],
)
def test_ranges_take_thresholds(frame, scope, blessed):
    rule = "threshold { value_threshold { upper_bound { value: 1.5 } } }"
    config = f"""metrics_specs {{ metrics {{ class_name: "MeanAbsoluteError"
        per_slice_thresholds {{ slicing_specs {{ {scope} }} {rule} }} }} }}"""
    found = evaluate(frame, "y", prediction="p", eval_config=config, buckets={"age": [40, 60]})
    assert found.blessed is blessed
    assert blessed or "age=[" in found.reason


@pytest.mark.parametrize(
    ("buckets", "message"),
    [
        ({"agee": 4}, "'agee'.*age"),
        ({"plan": 4}, "'plan', which holds text"),
        ({"day": 4}, "'day', which holds text or times"),
        *(({"age": each}, "quantiles from 2 to 250") for each in (1, True, 10**6, 2.5, "4", [])),
        *(({"age": each}, "ascending edges") for each in ([60, 40], [1, 1], [np.nan], ["1"])),
        (["age"], "must be a dict"),
    ],
)
def test_bad_buckets_are_refused(frame, buckets, message):
    with pytest.raises(BridgeError, match=message):
        values(frame.assign(day=pd.Timestamp("2024-01-01")), buckets=buckets)


def with_a_ratio(inputs):
    return {
        "age": tft.scale_to_z_score(inputs["age"]),
        "half": inputs["fare"] / 2,
        "y": inputs["y"],
    }


def test_on_beam_raw_and_transformed_features_get_their_quantiles(frame, tmp_path):
    specs = {name: tf.io.FixedLenFeature([1], tf.float32) for name in ("age", "fare", "y")}
    rows = frame[list(specs)].astype(float).to_dict("records")
    transformed = support.transform(tmp_path, with_a_ratio, specs, rows)
    slices = support.evaluate(
        tmp_path,
        support.config("ExampleCount"),
        LabelTransform("y", encoding="identity"),
        properties={"buckets": json.dumps({"age": [60], "half": 3})},
        examples=support.write_examples(tmp_path / "shards", rows, shards=3),
        transform_graph=transformed.graph,
        model=support.dense_model(tmp_path / "model", lambda x: x, age=([None, 1], tf.float32)),
    ).slices()
    assert slices[(("age", "[60,inf)"),)]["example_count"] == (frame.age >= 60).sum()
    assert [v["example_count"] for k, v in slices.items() if k and k[0][0] == "half"] == [400] * 3
