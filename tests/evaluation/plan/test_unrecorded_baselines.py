"""A baseline with no record is compared only where its labels and features are shown to agree."""

import pytest
import tensorflow as tf
import tensorflow_transform as tft

from tests.evaluation.support import OVERALL, config, no_worse, rows_of, save_model, transform
from tests.evaluation.without_beam import evaluate
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

TEXT, NUMBER = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.float32)


def run_transform(folder, classes, tips):
    def preprocessing_fn(raw):
        with tf.init_scope():
            entries = tf.lookup.KeyValueTensorInitializer(classes, tf.range(2, dtype=tf.int64))
            table = tf.lookup.StaticHashTable(entries, -1)
        cents = tf.cast(100 * raw["tip"], tf.int64)
        return {
            "by_table": table.lookup(raw["kind"]),
            "by_list": tf.argmax(tf.cast(raw["kind"][:, None] == classes, tf.int32), axis=1),
            "by_bucket": tft.bucketize(raw["tip"], 2),
            "by_largest": tf.cast(cents >= tft.max(cents), tf.int64),
            "big_tipper": tf.cast(raw["tip"] > 0.2, tf.int64),
            "scaled": tft.scale_to_z_score(raw["tip"]),
        }

    rows = rows_of(kind=["a", "b"], tip=[0.1, 0.9])
    analyzed = rows_of(kind=["a", "b"], tip=tips)
    made = transform(folder, preprocessing_fn, {"kind": TEXT, "tip": NUMBER}, rows, analyzed)
    layer = made.output.transform_features_layer()

    def scores(scaled):
        return {"scores": tf.one_hot(tf.cast(scaled > 0, tf.int32), 2)}

    made.model = save_model(
        folder / "model",
        tracked=layer,
        serving_default=lambda rows: scores(layer(parse(rows, tip=NUMBER))["scaled"]),
        transformed=lambda rows: scores(parse(rows, scaled=NUMBER)["scaled"]),
    )
    return made


def parse(rows, **specs):
    return tf.io.parse_example(rows, specs)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return run_transform(tmp_path_factory.mktemp("new"), ["b", "a"], [0.1, 0.9])


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return run_transform(tmp_path_factory.mktemp("old"), ["a", "b"], [0.2, 0.6])


def compare(folder, new, baseline, key, examples="raw", signature=""):
    return evaluate(
        folder,
        config(no_worse(), signature_name=signature),
        LabelTransform(key),
        examples=getattr(new, examples),
        transform_graph=new.graph,
        model=new.model,
        baseline_model=baseline,
    )


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("by_table", "same table of classes"),
        ("by_list", "same list of classes"),
        ("by_bucket", "scaled or bucketized"),
        ("by_largest", "scaled or bucketized"),
    ],
)
def test_a_label_that_its_own_graph_made_differently_is_refused(tmp_path, new, old, key, reason):
    with pytest.raises(BridgeError, match=f"label '{key}' cannot be shown.*{reason}"):
        compare(tmp_path, new, old.model, key)


@pytest.mark.portable
@pytest.mark.parametrize("key", ["by_table", "by_list", "by_bucket"])
def test_a_baseline_that_carries_the_same_graph_is_compared(tmp_path, new, key):
    (tmp_path / "twin").symlink_to(new.model.uri)
    twin = type(new.model)()
    twin.uri = str(tmp_path / "twin")
    result = compare(tmp_path, new, twin, key, "examples", "transformed")
    assert result.slices("baseline")[OVERALL] == result.slices("candidate")[OVERALL]


@pytest.mark.portable
def test_a_label_with_no_analyzer_is_compared(tmp_path, new, old):
    result = compare(tmp_path, new, old.model, "big_tipper")
    assert result.slices("baseline")[OVERALL] == {"categorical_accuracy": 1}
    assert "no record of its transform graph" in result.details["notes"][0]


@pytest.mark.parametrize("examples", ["raw", "examples"])
def test_it_is_not_given_features_that_its_graph_made_differently(tmp_path, new, old, examples):
    with pytest.raises(BridgeError, match="feature 'scaled' cannot be shown"):
        compare(tmp_path, new, old.model, "big_tipper", examples, "transformed")


def test_a_candidate_with_another_table_is_refused(tmp_path, new, old):
    inputs = {"examples": new.raw, "transform_graph": new.graph, "model": old.model}
    with pytest.raises(BridgeError, match="another order of the classes of 'by_table'"):
        evaluate(tmp_path, config("MacroF1"), LabelTransform("by_table"), **inputs)
