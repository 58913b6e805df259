"""Seeded random cases against Keras on dense labels, and against scikit-learn."""

import collections
import functools
import operator
import pickle

import keras
import numpy as np
import pytest
from pytest import approx
from scipy import special
from sklearn import metrics as sklearn_metrics

from tests.evaluation.reference import reciprocal_rank, top_k
from tests.evaluation.support import config, metric
from tests.evaluation.without_beam import evaluate_scores
from tfx_bridge import LabelTransform, metrics as ours
from tfx_bridge.metrics import reductions
from tfx_bridge.metrics.outcomes import Outcomes
from tfx_bridge.metrics.sparse_sums import SparseSums


class Case:
    def __init__(self, seed):
        random = self.random = np.random.default_rng(seed)
        self.depth = int(random.choice([2, 3, 7, 1500], p=[0.3, 0.3, 0.3, 0.1]))
        positions = [(), (int(random.integers(2, 6)),), (2, 3)][seed % 3]
        shape = (int(random.integers(8, 30)), *positions)
        self.from_logits = seed % 2 == 1
        # Few distinct values, so that scores tie; some so small that Keras clips them.
        logits = random.choice([-20.0, 0.0, 1.0, 1.5], size=(*shape, self.depth))
        self.scores = (logits if self.from_logits else special.softmax(logits, -1)).astype(
            "float32"
        )
        self.ids = random.integers(self.depth, size=shape)
        self.mask = random.random(shape) < 0.7
        self.mask.flat[0] = True
        self.row_weights = random.choice([0.5, 1, 3], size=shape[0])
        self.weights = self.mask * self.row_weights.reshape(-1, *[1] * len(positions))
        self.arguments = {
            "CategoricalAccuracy": {},
            "TopKCategoricalAccuracy": {"k": int(random.integers(1, self.depth + 1))},
            "CategoricalCrossentropy": {
                "label_smoothing": float(random.choice([0, 0.1])),
                "from_logits": self.from_logits,
            },
        }

    def by_keras(self, class_name):
        if class_name == "TopKCategoricalAccuracy":  # Keras takes a tie for a hit.
            flat = self.scores.reshape(-1, self.depth), self.ids.ravel()
            return top_k(*flat, self.arguments[class_name]["k"], self.weights.ravel())
        reference = getattr(keras.metrics, class_name)(**self.arguments[class_name])
        labels = np.eye(self.depth, dtype="float32")[self.ids.ravel()]
        reference.update_state(labels, self.scores.reshape(labels.shape), self.weights.ravel())
        return float(reference.result())

    def by_us(self, class_name):
        """Adds up the states of a random partition of the rows, in a random order."""
        given = self.arguments.get(class_name, {})
        fast = getattr(ours, class_name)(**{k: v for k, v in given.items() if k != "from_logits"})
        labels, ones = self.ids[self.mask], np.ones(self.mask.sum())
        columns, _ = reductions.reduce_scores(
            self.scores.reshape(-1, self.depth),
            np.flatnonzero(self.mask),
            labels,
            fast.needs_for("one_hot"),
            from_logits=self.from_logits,
        )
        counted = self.mask.reshape(len(self.mask), -1).sum(axis=1)
        outcomes = Outcomes(
            counted, counted, counted, ones, self.weights[self.mask], labels, columns
        )
        owner = self.random.integers(4, size=len(counted))
        parts = [
            outcomes.take(np.flatnonzero(owner == part)) for part in self.random.permutation(4)
        ]
        shuffled = pickle.loads(pickle.dumps(parts))
        states = [fast.from_batch(part, part.weights(True)) for part in shuffled]
        return fast.compute(functools.reduce(fast.merge, states))


@pytest.mark.parametrize("seed", range(60))
def test_metrics_agree_with_keras_and_scikit_learn(seed, monkeypatch):
    monkeypatch.setattr(reductions, "_CHUNK_BYTES", [64, 2**20][seed % 4 == 0])
    case = Case(seed)
    for class_name in case.arguments:
        assert case.by_us(class_name) == approx(case.by_keras(class_name), rel=1e-5, abs=1e-5)

    actual, scores, weights = case.ids[case.mask], case.scores[case.mask], case.weights[case.mask]
    predicted = scores.argmax(axis=1)
    f1 = sklearn_metrics.f1_score(actual, predicted, average="macro", sample_weight=weights)
    assert case.by_us("MacroF1") == approx(f1)
    assert case.by_us("MeanReciprocalRank") == approx(reciprocal_rank(scores, actual, weights))

    right = ((case.scores.argmax(-1) == case.ids) | ~case.mask).reshape(len(case.ids), -1).all(1)
    row_weights = case.row_weights * case.mask.reshape(len(right), -1).any(axis=1)
    assert case.by_us("SequenceAccuracy") == approx(np.average(right, weights=row_weights))

    confidence = (special.softmax(scores, axis=1) if case.from_logits else scores).max(axis=1)
    gaps = weights * (confidence - (predicted == actual))
    bins = np.digitize(confidence.round(5), np.arange(1, 10) / 10 + 1e-7)
    error = sum(abs(gaps[bins == each].sum()) for each in range(10)) / weights.sum()
    assert case.by_us("ExpectedCalibrationError") == approx(error, abs=1e-5)

    mistakes = collections.Counter()
    for pair, weight in zip(zip(actual, predicted, strict=True), weights, strict=True):
        mistakes[pair] += weight * (pair[0] != pair[1])
    commonest = sorted(((*pair, n) for pair, n in (+mistakes).items()), key=lambda p: (-p[2], p))
    assert case.by_us("TopConfusions").pairs == commonest[:20]


@pytest.mark.parametrize("seed", range(6))
def test_the_evaluator_agrees_with_keras_at_any_batch_size_and_shard_count(tmp_path, seed):
    case = Case(seed)
    metrics = [metric(name, **arguments) for name, arguments in case.arguments.items()]
    label = LabelTransform("y", mask_key="mask", shape=(2, 3) if case.ids.ndim == 3 else None)
    result = evaluate_scores(
        tmp_path,
        config(*metrics, example_weight_key="weight"),
        label,
        case.scores,
        shards=int(case.random.integers(1, 5)),
        properties={"max_batch_bytes": int(case.random.choice([1, 600, 2000, 2**20]))},
        y=case.ids,
        mask=case.mask,
        weight=case.row_weights,
    )
    for class_name in case.arguments:
        expected = approx(case.by_keras(class_name), rel=1e-5, abs=1e-5)
        assert result[getattr(ours, class_name).name] == expected


def test_sums_past_their_capacity_keep_the_large_ones_and_bound_the_loss():
    keys = np.random.default_rng(0).zipf(1.3, size=(200, 100))
    parts = [SparseSums(row, np.ones((len(row), 1)), capacity=200) for row in keys]
    total = functools.reduce(operator.add, parts).compact()
    assert len(total.keys) <= 200
    assert total.keys[0] == 1
    losses = [(keys == key).sum() for key in total.keys] - total.values[:, 0]
    assert 0 <= losses.min() <= losses.max() <= total.undercount
