"""Drawn configs on awkward inputs, against scikit-learn and NumPy. DRAWS=200 tries more."""

import math
import os

import numpy as np
import pytest
from pytest import approx
from scipy import special
from sklearn import metrics as sk

from tests.evaluation import reference
from tests.evaluation.gate.cases import BINARY, CLASSES, Gate
from tests.evaluation.like_stock.drawing import pick
from tests.evaluation.support import config, metric
from tfx_bridge.evaluation.aggregate.combiners import score_curve

DRAWS, ROWS, DEPTH = int(os.environ.get("DRAWS", 16)), 90, 4


def of_two_classes(function):
    return lambda y, p, w: function(y, p, sample_weight=w) if len(set(y[w > 0])) == 2 else math.nan


def at_half(function):
    return lambda y, p, w: function(y, p > 0.5, sample_weight=w, zero_division=np.nan)


def recall_at_a_rate(y, p, sample_weight):
    rates, recalls, _ = sk.roc_curve(y, p, sample_weight=sample_weight, drop_intermediate=False)
    return recalls[rates <= 0.3001].max()


def binary(random):
    y, tied = 1 * (random.random(ROWS) < pick(random, [0.1, 0.5])), pick(random, [0, 8])
    z = np.round(y + random.normal(size=ROWS), tied)
    p = pick(
        random, [special.expit(z), 1e-7 * special.expit(z), np.clip(z, 0, 1), special.expit(20 * z)]
    )

    def loss(y, p, w):
        return np.average(-np.log(np.where(y, p, 1 - p).clip(1e-7, 1 - 1e-7)), weights=w)

    return (
        y,
        p,
        BINARY,
        [
            (metric("AUC"), {}, of_two_classes(sk.roc_auc_score)),
            (
                metric("RecallAtFalsePositiveRate", false_positive_rate=0.3001),
                {},
                of_two_classes(recall_at_a_rate),
            ),
            (metric("Precision"), {}, at_half(sk.precision_score)),
            (metric("Recall"), {}, at_half(sk.recall_score)),
            (metric("F1Score"), {}, at_half(sk.f1_score)),
            (metric("BinaryAccuracy"), {}, lambda y, p, w: np.average(y == (p > 0.5), weights=w)),
            (metric("BinaryCrossEntropy"), {}, loss),
        ],
    )


def classes(random):
    y = random.choice(DEPTH, ROWS, p=pick(random, [[0.6, 0.3, 0.1, 0], [0.25] * 4]))
    logits = random.choice([-np.inf, 0, 0, 1], (ROWS, DEPTH)) + pick(
        random, [0, 1]
    ) * random.random((ROWS, DEPTH))
    logits[:, 0] = np.maximum(logits[:, 0], 0)

    def loss(y, p, w):
        return np.average(-np.log(p[np.arange(len(y)), y].clip(1e-7)), weights=w)

    def weighted_auc(y, p, w):
        shares = np.bincount(y, w, DEPTH)
        each = [
            of_two_classes(sk.roc_auc_score)(y == c, p[:, c], w) for c in np.flatnonzero(shares)
        ]
        return np.average(each, weights=shares[shares > 0])

    def recall_of_1_at_2(y, p, w):
        is_it = y == 1
        return reference.top_k(p[is_it], y[is_it], 2, w[is_it]) if w[is_it].any() else math.nan

    def macro_f1(y, p, w):
        return sk.f1_score(y[w > 0], p[w > 0].argmax(1), average="macro", sample_weight=w[w > 0])

    def top(k, share=1):
        return lambda y, p, w: share * reference.top_k(p, y, k, w)

    weighted = {"weighted_macro_average": True, "class_weights": dict.fromkeys(range(DEPTH), 1)}
    return (
        y,
        special.softmax(logits, axis=1),
        CLASSES,
        [
            (metric("SparseTopKCategoricalAccuracy", k=2), {}, top(2)),
            (metric("Precision", top_k=2), {}, top(2, 0.5)),
            (metric("Recall"), {"binarize": {"top_k_list": {"values": [1]}}}, top(1)),
            (metric("MeanLabel"), {"binarize": {"k_list": {"values": [1]}}}, top(1)),
            (metric("Recall", top_k=2, class_id=1), {}, recall_of_1_at_2),
            (metric("RecallAtK", top_k=3), {}, top(3)),
            (metric("MeanReciprocalRank"), {}, lambda y, p, w: reference.reciprocal_rank(p, y, w)),
            (
                metric("NDCG"),
                {},
                lambda y, p, w: sk.ndcg_score(np.eye(DEPTH)[y], p, sample_weight=w),
            ),
            (metric("SparseCategoricalCrossentropy"), {}, loss),
            (metric("AUC"), {"aggregate": weighted}, weighted_auc),
            (metric("MacroF1"), {}, macro_f1),
        ],
    )


def regression(random):
    scale = pick(random, [1e-6, 1, 1e9])
    y = np.float32(scale * random.integers(4, size=ROWS))

    def by(function, factor=1):
        return lambda y, p, w: factor * function(y, p, sample_weight=w)

    return (
        y,
        np.abs(y + scale * random.normal(size=ROWS)),
        BINARY,
        [
            (metric("MeanAbsoluteError"), {}, by(sk.mean_absolute_error)),
            (metric("MeanSquaredError"), {}, by(sk.mean_squared_error)),
            (metric("RootMeanSquaredError"), {}, by(sk.root_mean_squared_error)),
            (metric("MeanAbsolutePercentageError"), {}, by(sk.mean_absolute_percentage_error, 100)),
            (metric("MeanSquaredLogarithmicError"), {}, by(sk.mean_squared_log_error)),
        ],
    )


@pytest.mark.parametrize("seed", range(DRAWS))
@pytest.mark.parametrize("task", [binary, classes, regression])
def test_every_slice_has_the_reference_s_values(tmp_path, task, seed):
    random = np.random.default_rng(seed)
    y, scores, label, cases = task(random)
    scores = np.float32(scores)
    group = random.choice(4, ROWS, p=[0.75, 0.2, 0.03, 0.02])
    weights = random.choice(pick(random, [[1.0], [0, 0.5, 1, 1000]]), ROWS)
    metrics = config(slices=[["group"]], example_weight_key="w")
    for index, (asked, fields, _) in enumerate(cases):
        asked.config = (asked.config[:-1] + ", " if asked.config else "{") + f'"name": "m{index}"}}'
        metrics.metrics_specs.add(metrics=[asked], **fields)
    properties = {"max_batch_bytes": pick(random, [None, 20_000])}
    gate = Gate(tmp_path, is_given=seed % 2 == 0)
    result = gate.scores(
        metrics, y, scores, label=label, properties=properties, group=group, w=weights
    )
    for key, found in result.slices().items():
        rows = group == key[0][1] if key else group >= 0
        if weights[rows].any():
            given = y[rows].astype(int if task is classes else float), scores[rows].astype(float)
            expected = {f"m{at}": case[2](*given, weights[rows]) for at, case in enumerate(cases)}
            found = {name.split()[0]: value for name, value in found.items()}
            assert found == approx(
                expected, rel=1e-5, abs=1e-6 * (task is not regression), nan_ok=True
            )


@pytest.mark.parametrize("seed", range(DRAWS // 4))
def test_queries_with_ties(tmp_path, seed):
    random, metrics = np.random.default_rng(seed), config()
    gains, scores = random.choice([0.0, 0, 1, 3], (20, 5)), random.integers(3, size=(20, 5)) / 2
    gains[:, 0] = 1
    asked = [metric("NDCG", gain_key="y", top_k_list=[2]), metric("MinLabelPosition")]
    metrics.metrics_specs.add(metrics=asked, query_key="q")
    order = random.permutation(100)
    gate = Gate(tmp_path, is_given=seed % 2 == 0)
    result = gate.scores(metrics, gains.ravel()[order], scores.ravel()[order], q=order // 5)
    places = [each.mean() for each in map(reference.first_relevant, scores, gains)]
    assert result["ndcg topK:2"] == approx(sk.ndcg_score(gains, scores, k=2))
    assert result["min_label_position"] == approx(np.mean(places))


def test_auc_of_more_scores_than_a_state_keeps_is_the_same_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr(score_curve, "_MOST_KEYS", 1000)
    random, gate = np.random.default_rng(0), Gate(tmp_path, is_given=True)
    y = random.integers(2, size=(100, 100))
    p = np.float32(special.expit(6 * (2 * y - 1) + 5 * random.normal(size=y.shape)))
    found = [
        gate.scores(["AUC"], y[order], p[order], properties={"max_batch_bytes": budget})["auc"]
        for order, budget in [(np.arange(100), None), (random.permutation(100), 50_000)]
    ]
    assert found[0] == approx(found[1], abs=1e-12)
    assert found[0] == approx(sk.roc_auc_score(y, p, average="micro"), abs=1e-4)
