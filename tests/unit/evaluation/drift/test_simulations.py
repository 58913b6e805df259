"""False alarms, power and distances, on made-up features with no graph."""

import json

import numpy as np
import pytest
import tensorflow as tf

from tfx_bridge.evaluation.drift import binning
from tfx_bridge.evaluation.drift.distribution import Distribution
from tfx_bridge.evaluation.drift.training import described
from tfx_bridge.evaluation.drift.views import Values, View
from tfx_bridge.evaluation.drift.watch import Feature, Watch


def lists(random, rows, values):
    lengths = random.geometric(0.1, rows) - 1
    return tf.RaggedTensor.from_row_lengths(values(lengths), lengths)


KINDS = {
    "normal": lambda r, n: r.normal(size=n),
    "heavy tails": lambda r, n: r.standard_cauchy(n),
    "mostly zero": lambda r, n: r.exponential(size=n) * (r.random(n) < 0.05),
    "with NaN": lambda r, n: np.where(r.random(n) < 0.02, np.nan, r.normal(size=n)),
    "counts": lambda r, n: r.poisson(3, n),
    "rare flag": lambda r, n: (r.random(n) < 0.003).astype(int),
    "constant": lambda r, n: np.ones(n),
    "timestamps": lambda r, n: r.integers(1_700_000_000, 1_700_003_600, n),
    "vector": lambda r, n: r.normal(size=(n, 5)),
    "few categories": lambda r, n: r.choice(["a", "b", "c"], n, p=[0.7, 0.29, 0.01]),
    "200 alike": lambda r, n: r.integers(0, 200, n).astype(str),
    "3,000 alike": lambda r, n: r.integers(0, 3000, n).astype(str),
    "long tail": lambda r, n: r.zipf(1.3, n).astype(str),
    "ids": lambda r, n: r.integers(0, 10**12, n).astype(str),
    "text": lambda r, n: lists(r, n, lambda sizes: r.zipf(1.2, sizes.sum()).astype(str)),
    "one word a row": lambda r, n: lists(r, n, lambda s: r.zipf(1.5, n).repeat(s).astype(str)),
    "random walks": lambda r, n: lists(r, n, lambda s: r.normal(size=n).repeat(s)),
}


def values_of(made):
    tensor = made if isinstance(made, tf.RaggedTensor) else tf.constant(made)
    return Values.of(tensor, tensor.shape[0])


def compare(training, today):
    features = [
        Feature(key, key, (), False, list(map(Distribution.from_json, each["distributions"])))
        for key, made in training.items()
        for each in json.loads(
            json.dumps(
                list(described(key, values_of(made), None, None, is_id=False)), allow_nan=False
            )
        )
    ]
    counts = [d.count(values_of(today[f.key])) for f in features for d in f.distributions]
    return {each["feature"]: each for each in Watch(features).findings(np.concatenate(counts))}


@pytest.mark.parametrize(("trained_on", "rows"), [(60, 2000), (2000, 30), (2000, 2000)])
def test_with_no_drift_few_runs_flag_any_feature(trained_on, rows):
    random, runs, alarms = np.random.default_rng(0), 60, 0
    for _ in range(runs):
        pair = ({k: make(random, n) for k, make in KINDS.items()} for n in (trained_on, rows))
        alarms += any(each["drifted"] for each in compare(*pair).values())
    assert alarms <= 0.05 * runs


def test_a_vocabulary_that_was_cut_on_the_training_rows_raises_no_alarm():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        training, today = random.integers(0, 300, (2, 6000))
        ids = np.full(300, -1)
        ids[np.argsort(-np.bincount(training))[:20]] = range(20)
        tokens = {at: b"word %d" % at for at in range(20)}
        trained = binning.of_categories(View(), values_of(ids[training]), tokens, may_be_cut=True)
        alarms += trained.p_value(trained.count(values_of(ids[today]))) < 0.01
    assert alarms <= 2


@pytest.mark.parametrize(
    ("kind", "change", "distance"),
    [
        ("normal", lambda x: x + 0.25, 0.0995),
        ("normal", lambda x: x * 2, 0.3227),
        ("normal", lambda x: np.where(np.arange(len(x)) % 10, x, np.nan), 0.1),
        ("mostly zero", lambda x: x * 0, 0.05),
        ("constant", lambda x: x * 1.01, 1),
        ("counts", lambda x: x * 100, 0.95),
        ("timestamps", lambda x: x + 1800, 0.5),
        ("vector", lambda x: x + np.array([0, 0, 1, 0, 0]), 0.383),
        ("few categories", lambda x: np.char.replace(x, "b", "B"), 0.29),
        ("200 alike", lambda x: np.char.add("0", x), 1),
        ("text", lambda x: x[:, :5], 0.9**6),
    ],
)
def test_a_change_is_found_at_its_true_distance(kind, change, distance):
    random = np.random.default_rng(1)
    training, today = (KINDS[kind](random, rows) for rows in (20_000, 5000))
    found = compare({"x": training}, {"x": change(today)})["x"]
    assert found["drifted"] and found["distance"] == pytest.approx(distance, abs=0.025)


def test_rounding_in_the_last_place_moves_nothing():
    numbers = np.log1p(np.random.default_rng(0).poisson(2, 5000)).astype(np.float32) - 1
    for towards in (-np.inf, np.inf):
        moved = np.nextafter(numbers, np.float32(towards))
        assert compare({"x": numbers}, {"x": moved})["x"]["distance"] < 0.002


@pytest.mark.parametrize(
    "made",
    [
        np.full(20, np.nan),
        np.array([np.inf, -np.inf, 3e38, -3e38, 0.0] * 20),
        np.array([2**63 - 1, -(2**63)] * 20),
        np.array([b"\xff\xfe", b"", "猫".encode()] * 20, object),
        np.array([["a", "b", ""], ["a", "", ""]] * 20),
        np.zeros((20, 0)),
        np.zeros((20, 300)),
        np.array([1.5]),
        tf.RaggedTensor.from_row_lengths(tf.constant([], tf.string), [0] * 20),
    ],
)
def test_odd_features_are_at_no_distance_from_themselves(made):
    found = compare({"x": made}, {"x": made})["x"]
    assert (found["distance"], found["drifted"]) == (0, False)
