"""Every row is accounted for, and no row decides what another means."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
from pytest import approx

from tests.evaluation.support import (
    OVERALL,
    confident,
    config,
    dense_model,
    echo_model,
    metric,
    rows_of,
    write_examples,
)
from tests.evaluation.without_beam import evaluate, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples import survey

Y = LabelTransform("y")
COUNTS = ("positions", "counted", "masked", "skipped", "unlabelled")


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """Puts most of these few rows past the sample."""
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 4)


def counts(result):
    return [result.details["labels"][0][name] for name in COUNTS]


def run(folder, metrics, label, rows, model):
    examples = write_examples(folder / "rows", rows)
    return evaluate(folder, metrics, label, examples=examples, model=model)


@pytest.mark.parametrize("seed", range(4))
def test_order_files_and_budget_change_nothing(tmp_path, seed):
    """Rows differ in length, presence and the form of their masks and weights."""
    random = np.random.default_rng(seed)
    rows, right, total, masked, skipped = [], 0, 0, 0, 0
    for length in random.choice([0, 1, 3, 3, 3, 5], 30):
        x, y = random.integers(4, size=max(1, length)), random.integers(5, size=length)
        mask, weight = (random.integers(3, size=random.choice([1, len(x)])) for _ in range(2))
        rows.append({"x": x, "y": y, "mask": mask.clip(0, 1), "weight": 1.0 + weight})
        if random.random() < 0.2:
            rows[-1]["plan"] = "pro"
        counted = (mask > 0) * (y < 4) * (1 + weight) if length else np.zeros(0)
        # The guess depends on the row's length, so padding would change it.
        right += (counted * ((x + len(x)) % 4 == y)[:length]).sum()
        total += counted.sum()
        masked += np.broadcast_to(mask == 0, len(x))[:length].sum()
        skipped += (np.broadcast_to(mask > 0, len(x))[:length] & (y == 4)).sum()

    model = dense_model(
        tmp_path / "model",
        lambda x: tf.one_hot((x + tf.shape(x)[1]) % 4, 4, 0.7, 0.1),
        x=([None, None], tf.int32),
    )
    names = ("CategoricalAccuracy", "ExampleCount", "Perplexity", "SequenceAccuracy")
    metrics = config(*names, slices=[["plan"]], example_weight_key="weight")
    label = LabelTransform("y", mask_key="mask", on_unknown="skip")
    by_length = sorted(rows, key=lambda row: (len(row["y"]), "plan" in row))
    results = [
        evaluate(
            tmp_path,
            metrics,
            label,
            examples=write_examples(tmp_path / str(budget), ordered, shards=shards),
            model=model,
            properties={"max_batch_bytes": budget},
        )
        for ordered, shards, budget in [(rows, 7, 2**20), (by_length, 1, 1), (rows[::-1], 2, 4000)]
    ]
    unlabelled = sum(not len(row["y"]) for row in rows)
    positions = sum(len(row["y"]) for row in rows) + unlabelled
    counted = positions - masked - skipped - unlabelled
    for result in results:
        assert result["categorical_accuracy"] == approx(right / total)
        assert result["example_count"] == sum(row["weight"].sum() for row in rows)
        assert counts(result) == [positions, counted, masked, skipped, unlabelled]
        assert result.slices().keys() == results[0].slices().keys()
        for key, values in result.slices().items():
            assert values == approx(results[0].slices()[key], nan_ok=True)


@pytest.mark.parametrize("first", [0, 12, 24])
@pytest.mark.parametrize("encoding", ["one_hot", "identity"])
def test_rows_with_no_label_are_counted_and_reported(tmp_path, first, encoding):
    labels = [[1] if encoding == "one_hot" else [0.0, 1.0]] * 30
    labels[first : first + 6] = [[]] * 6
    metrics, label = (
        config("CategoricalAccuracy", "ExampleCount"),
        LabelTransform("y", encoding=encoding),
    )
    result = evaluate_scores(tmp_path, metrics, label, confident([1] * 30, 2), y=labels)
    assert result.slices()[OVERALL] == {"categorical_accuracy": 1, "example_count": 30}
    assert (result.details["rows"], counts(result)) == (30, [30, 24, 0, 0, 6])
    assert "6 of 30 rows have no label 'y'" in result.details["notes"][0]


def test_a_longer_label_and_a_new_feature_past_the_sample(tmp_path):
    rows = rows_of(y=[[1] * 5] * 10 + [[1] * 5 + [0]], scores=[confident([1] * 6, 2)] * 11)
    rows[-1]["plan"] = "pro"
    metrics = config("CategoricalAccuracy", slices=[["plan"]])
    result = run(tmp_path, metrics, Y, rows, echo_model(tmp_path / "model", scores=[6, 2]))
    assert result["categorical_accuracy"] == approx(55 / 56)
    assert result.slices()[(("plan", "pro"),)] == approx({"categorical_accuracy": 5 / 6})


def test_one_label_a_row_is_not_taken_for_a_short_sequence(tmp_path):
    label, scores = LabelTransform("y", encoding="identity"), confident([1] * 10, 2)
    with pytest.raises(BridgeError, match="no row has more than one label"):
        evaluate_scores(tmp_path, config("AUC"), label, scores, y=[1] * 10)


@pytest.mark.parametrize(
    ("last", "spec", "message"),
    [
        ([], ([None, 2], tf.int64), "has 0 or 2 values.*Only a missing float"),
        ([1], ([None, 2], tf.int64), "has 1 or 2 values"),
        ([1, 2**40], ([None, 2], tf.int32), "change the feature's value 1099511627776"),
        ([1, 2**24 + 1], ([None, None], tf.float32), "change the feature's value 16777217"),
        ([1, 1], ([None, 2], tf.string), "takes string, but the feature has int64"),
    ],
)
def test_nothing_is_filled_or_cast_with_loss_to_fit_a_model(tmp_path, last, spec, message):
    model = dense_model(tmp_path / "model", lambda x: tf.fill([tf.shape(x)[0], 2], 0.5), x=spec)
    rows = rows_of(x=[[1, 2]] * 9 + [last], y=[0] * 10)
    with pytest.raises(BridgeError, match=message):
        run(tmp_path, config("CategoricalAccuracy"), Y, rows, model)


def test_a_missing_stored_prediction_is_not_taken_for_0(tmp_path):
    examples = write_examples(tmp_path / "rows", rows_of(y=[1.0] * 9, guess=[[1.0]] * 8 + [[]]))
    metrics = config("MeanSquaredError", prediction_key="guess")
    with pytest.raises(BridgeError, match="no prediction 'guess'"):
        evaluate(tmp_path, metrics, LabelTransform("y", encoding="identity"), examples=examples)


@pytest.mark.parametrize("last", [[], [1, 1]])
def test_a_mask_that_does_not_fit_its_row_is_refused(tmp_path, last):
    columns = {"y": [[1, 1], [1]] * 4 + [[1, 1, 1]], "mask": [[1]] * 8 + [last]}
    label, scores = LabelTransform("y", mask_key="mask"), [confident([1, 1, 1], 2)] * 9
    with pytest.raises(BridgeError, match="'mask' does not fit label 'y' in some row"):
        evaluate_scores(tmp_path, config("TokenCount"), label, scores, **columns)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("side", [1, -1])
def test_padding_is_found_whatever_the_order(tmp_path, order, side):
    lengths = np.repeat([1, 2, 4], 6)[::order]
    ids = ((np.arange(4) < lengths[:, None]) * [1, 2, 1, 2])[:, ::side]
    scores, metrics = confident(ids, 3), config("TokenCount")
    with pytest.raises(BridgeError, match="looks padded with id 0"):
        evaluate_scores(tmp_path, metrics, Y, scores, y=ids)
    ids[9] = [1, 0, 1, 2]
    result = evaluate_scores(tmp_path, metrics, Y, scores, y=ids)
    assert "no sign of padding" in result.details["notes"][0]


def test_a_weighted_example_count_sums_weights_as_in_stock(tmp_path):
    metrics = config(metric("ExampleCount", at_least=200), example_weight_key="weight")
    metrics.metrics_specs.add(
        metrics=[metric("ExampleCount")], example_weights={"unweighted": True}
    )
    columns = {"y": [[1, 1, 0]] * 120, "weight": [2.4] * 120}
    label, scores = LabelTransform("y", ignore_id=0), [confident([1, 1, 1], 2)] * 120
    result = evaluate_scores(tmp_path, metrics, label, scores, **columns)
    found = {
        tfma.metrics.MetricKey.from_proto(each.key).example_weighted: each.value.double_value.value
        for each in result.messages[0].metric_keys_and_values
    }
    assert (found, result.blessed) == (approx({True: 288, False: 120}), True)


@pytest.mark.parametrize("declares", ["input", "output"])
def test_a_signature_with_a_fixed_batch_size(tmp_path, declares):
    def serve(x):
        return tf.one_hot(tf.reshape(x, [4]), 3)

    model = dense_model(tmp_path / "m", serve, x=([4 if declares == "input" else None], tf.int64))
    rows = rows_of(x=np.arange(11) % 3, y=[0] * 11)
    result = run(tmp_path, config("CategoricalAccuracy", "ExampleCount"), Y, rows, model)
    assert result.slices()[OVERALL] == approx({"categorical_accuracy": 4 / 11, "example_count": 11})


@pytest.mark.parametrize("length", [128, None])
def test_a_call_is_bounded_by_the_models_hidden_layers(tmp_path, length):
    def serve(x):
        hidden = tf.cast(x, tf.float32)[:, :, None] * tf.ones(256)
        fits = tf.Assert(4 * tf.size(hidden) <= 4 * 2**20, ["the call is too large"])
        with tf.control_dependencies([fits]):
            return tf.nn.softmax(tf.reduce_mean(hidden, axis=1)[:, :4])

    model = dense_model(tmp_path / "model", serve, x=([None, length], tf.int64))
    examples = write_examples(tmp_path / "rows", rows_of(x=[[1] * 128] * 200, y=[0] * 200))
    limit = {"max_batch_bytes": 2**20}
    metrics = config("ExampleCount")
    result = evaluate(tmp_path, metrics, Y, examples=examples, model=model, properties=limit)
    assert result["example_count"] == 200


def test_several_weights_for_one_label_are_refused_past_the_sample(tmp_path):
    metrics, scores = config("MacroF1", example_weight_key="w"), confident([1] * 10, 2)
    with pytest.raises(BridgeError, match="several values for its example weight"):
        evaluate_scores(tmp_path, metrics, Y, scores, y=[1] * 10, w=[[1.0]] * 9 + [[1.0, 2.0]])
