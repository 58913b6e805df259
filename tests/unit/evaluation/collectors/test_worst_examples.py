"""Which rows are the worst, and how they are shown, for each kind of label."""

import numpy as np
import pytest
from pytest import approx
from scipy import special
from tfx import v1 as tfx

from tests.evaluation.support import confident, config, echo_model, rows_of, write_examples
from tests.evaluation.without_beam import evaluate, evaluate_ids, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.components import Evaluator
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.collectors import json_values
from tfx_bridge.examples.example_format import FeatureValues
from tfx_bridge.report.worst_frame import worst_frame

VALUE = LabelTransform("y", encoding="identity")
ANIMALS = LabelTransform("y", class_names=["cat", "dog", "eel"])
FIVE = {"properties": {"worst_examples": 5}}


def worst(result):
    return worst_frame(result.worst_examples)


@pytest.mark.parametrize("seed", range(4))
def test_the_highest_losses_and_the_largest_rises_in_any_blocks_and_files(tmp_path, seed):
    random, rows, shards = np.random.default_rng(seed), 300, 1 + seed
    y = random.integers(3, size=(rows, 4)) - (random.random((rows, 4)) < 0.2) * 9
    y = np.where(y < 0, -1, y)
    new, old = random.normal(size=(2, rows, 4, 3)).astype("f4")
    columns = rows_of(y=y, new=new, old=old, id=range(rows))
    result = evaluate(
        tmp_path,
        config("CategoricalCrossentropy"),
        LabelTransform("y", class_names=["cat", "dog", "eel"], ignore_id=-1, from_logits=True),
        examples=write_examples(tmp_path / "rows", columns, shards=shards),
        model=echo_model(tmp_path / "new", new=[4, 3]),
        baseline_model=echo_model(tmp_path / "old", old=[4, 3]),
        properties={"worst_examples": 7, "max_batch_bytes": 20_000 * (1 + seed) ** 3},
    )

    def losses(logits):
        each = -np.take_along_axis(special.log_softmax(logits, -1), y[..., None], -1)[..., 0]
        return np.ma.array(each, mask=y < 0).mean(axis=1).filled(-1)

    frame, loss, before = worst(result), losses(new), losses(old)
    ids = np.array([features["id"] for features in frame.features])
    assert ids[:7].tolist() == np.argsort(-loss)[:7].tolist()
    assert set(ids[frame.got_worse]) == set(np.argsort(before - loss)[:7])
    assert frame.loss.is_monotonic_decreasing and len(set(ids)) == len(ids)
    assert frame.loss.tolist() == approx(loss[ids], rel=1e-5)
    assert frame.change.tolist() == approx((loss - before)[ids], abs=1e-5)
    assert [file[-9:] for file in frame.file] == [f"part-{i % shards}.gz" for i in ids]
    assert frame.place.tolist() == (ids // shards).tolist()
    for row, index in zip(frame.itertuples(), ids, strict=True):
        names, counts = np.array(["cat", "dog", "eel"]), y[index] >= 0
        assert row.label == names[y[index][counts]].tolist()
        assert row.prediction == names[new[index].argmax(1)[counts]].tolist()
        assert row.baseline_prediction == names[old[index].argmax(1)[counts]].tolist()
        assert row.wrong == [a != b for a, b in zip(row.label, row.prediction, strict=True)]


def test_of_equal_rows_the_first_are_kept_and_weightless_ones_never(tmp_path):
    metrics = config("CategoricalCrossentropy", example_weight_key="w")
    weights = [0.0, *np.linspace(0.1, 3, 19)]
    scores = confident([1] * 20, 3)
    result = evaluate_scores(tmp_path, metrics, ANIMALS, scores, y=["cat"] * 20, w=weights, **FIVE)
    assert worst(result).place.tolist() == [1, 2, 3, 4, 5]
    assert worst(result).loc[0, ["label", "prediction", "wrong"]].tolist() == ["cat", "dog", True]


def test_scores_that_a_late_row_shows_to_be_no_probabilities_are_ranked_by_mistakes(tmp_path):
    scores = np.vstack([confident([0] * 400 + [1], 3), [[-3, 2, 7]]])
    properties = {"worst_examples": 5, "max_batch_bytes": 10_000}
    metrics = config("CategoricalAccuracy")
    result = evaluate_scores(tmp_path, metrics, ANIMALS, scores, y=[0] * 402, properties=properties)
    frame = worst(result)
    assert (frame.measure[0], frame.place.tolist()) == ("mistakes", [400, 401])


@pytest.mark.parametrize(
    ("metric", "y", "scores", "measure", "places", "loss"),
    [
        ("AUC", [0, 1, 1, 0], [0.25, 0.125, 0.9, 0.5], "cross-entropy", [1, 3, 0, 2], np.log(8)),
        ("MeanSquaredError", [5.0, -1.0, 2.0, 0.0], [4, 6, 2, -3], "absolute error", [1, 3, 0], 7),
    ],
)
def test_binary_labels_and_values(tmp_path, metric, y, scores, measure, places, loss):
    result = evaluate_scores(tmp_path, config(metric), VALUE, np.c_[scores], y=y, **FIVE)
    frame = worst(result)
    assert (frame.measure[0], frame.place.tolist()) == (measure, places)
    assert (frame.loss[0], frame.label[0], frame.prediction[0]) == approx((loss, y[1], scores[1]))


def test_a_multi_hot_label_shows_the_classes_on_both_sides(tmp_path):
    label = LabelTransform("y", encoding="multi_hot", class_names=["cat", "dog", "eel"])
    scores, y = [[0.9, 0.1, 0.1], [0.1, 0.8, 0.7]], [[0], [0, 2]]
    frame = worst(evaluate_scores(tmp_path, config("MacroF1"), label, scores, y=y, **FIVE))
    assert (frame.label[0], frame.prediction[0]) == (["cat", "eel"], ["dog", "eel"])
    assert frame.loss[0] == approx(-np.log([0.1, 0.2, 0.7]).mean())


@pytest.mark.parametrize("as_given", [lambda ids: ids, lambda ids: ["abc"[i] for i in ids]])
def test_ids_go_by_their_mistakes(tmp_path, as_given):
    label = LabelTransform("y", class_names=["a", "b", "c"], prediction="ids")
    y, given = [[0, 1], [0, 1, 2], [2, 2, 2]], [[0, 1], [1, 1, 2], [0, 2]]
    given, metrics = list(map(as_given, given)), config("CategoricalAccuracy")
    frame = worst(evaluate_ids(tmp_path, metrics, label, given, y=y, **FIVE))
    assert (frame.place.tolist(), frame.loss.tolist()) == ([2, 1], [2, 1])
    assert (frame.label[0], frame.wrong[0]) == (["c", "c", "c"], [True, False, True])
    assert frame.prediction[0][:2] == ["a", "c"] and not frame.prediction[0][2]


@pytest.mark.parametrize("item", [int, str])
def test_rankings_go_by_missed_items_and_then_by_the_first_hit(tmp_path, item):
    label = LabelTransform("y", prediction="ranked_ids")
    y = [[item(i) for i in row] for row in ([0], [11], [1], [50, 60, 2])]
    given = [list(map(item, range(12)))] * 4
    frame = worst(evaluate_ids(tmp_path, config("MeanReciprocalRank"), label, given, y=y, **FIVE))
    assert (frame.place.tolist(), frame.loss.tolist()) == ([3, 1, 2], [2, 0, 0])
    assert (frame.label[0], frame.prediction[0]) == (y[3], given[0][:10])


def test_a_long_sequence_is_shown_from_shortly_before_its_first_mistake(tmp_path):
    given, label = np.zeros((1, 5000), int), LabelTransform("y", prediction="ids")
    given[0, 3000] = 1
    metrics = config("CategoricalAccuracy")
    (row,) = worst(evaluate_ids(tmp_path, metrics, label, given, y=given * 0, **FIVE)).itertuples()
    assert (len(row.label), row.first_position + row.wrong.index(True)) == (256, 3000)


def test_large_and_binary_features_are_cut_short():
    row = {
        "image": FeatureValues("string", [b"\x89PNG" * 10**5]),
        "text": FeatureValues("string", ["é".encode() * 10**5]),
        "vector": FeatureValues("float32", [np.float32(0.1), np.nan] * 500),
        "unset": FeatureValues(None, ()),
    }
    assert json_values.features(row) == {
        "image": "0x89504e4789504e47… (400,000 bytes)",
        "text": "é" * 500 + "… (100,000 characters)",
        "vector": [0.1, "NaN"] * 10 + ["… (1,000 values)"],
        "unset": [],
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"worst_examples": -1}, "from 0 to 10,000"),
        ({"worst_examples": True}, "number of rows"),
        ({"worst_examples": 2.5}, "number of rows"),
        ({"thresholds_on": "intervals"}, "'interval', 'value'"),
        ({"engine": "stock", "worst_examples": 5}, "cannot use worst_examples"),
        ({"engine": "stock", "thresholds_on": "interval"}, "cannot use thresholds_on"),
    ],
)
def test_bad_arguments_are_refused_when_the_pipeline_is_built(arguments, words):
    examples = tfx.dsl.Channel(type=tfx.types.standard_artifacts.Examples)
    with pytest.raises(BridgeError, match=words):
        Evaluator(examples=examples, **arguments)
