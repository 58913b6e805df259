"""The shared tester: every built-in metric passes it, and each kind of faulty one does not."""

import subprocess
import sys

import numpy as np
import pytest

from tfx_bridge import metrics
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.binding.catalog import BUILT_IN
from tfx_bridge.metrics import Direction, Level, Need, ranking
from tfx_bridge.metrics.testing import check_metric

CONFIGURED = [
    metrics.CategoricalCrossentropy(label_smoothing=0.1, ignore_class=1),
    metrics.TopKCategoricalAccuracy(k=1),
    metrics.TopConfusions(k=3),
    metrics.MacroF1(exclude=["O"]),
    metrics.EntityF1(mode="strict"),
    metrics.NDCG(top_k=2),
    ranking.PooledPrecision(top_k=2),
    ranking.PooledRecall(top_k=2),
]
REQUIRED = {"RecallAtK": [2], "Rouge": ["rouge1"]}
REQUIRED |= {f"Class{measure}": ["B-1"] for measure in ("Precision", "Recall", "F1")}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "metric",
    [*(each(*REQUIRED.get(name, ())) for name, each in BUILT_IN.items()), *CONFIGURED],
    ids=lambda m: m.name,
)
def test_a_built_in_metric_keeps_the_rules(metric, seed):
    encodings = ["one_hot", "identity"]
    if not metric.needs_for("multi_hot") & Need.ONE_CLASS:
        encodings.append("multi_hot")
    for encoding in encodings:
        assert check_metric(metric, encoding, seed=seed) is None


class Accuracy(metrics.Mean):
    name, direction, needs = "accuracy", Direction.HIGHER_IS_BETTER, Need.CLASSES

    def values(self, outcomes):
        return outcomes.correct


def faulty(level=Level.ROW, **members):
    return type("Faulty", (Accuracy,), {"level": level, **members})()


def mean_of_batch_means(self, outcomes, weights):
    total = weights.sum()
    return np.array([weights @ outcomes.correct / total, 1]) if total else self.empty()


def counting_masked(self, outcomes, weights):
    return np.array([weights @ outcomes.correct, weights.sum() + outcomes.masked.sum()])


def summing(weigh):
    return lambda self, o, w: np.array([weigh(w) @ o.correct, weigh(w).sum()])


@pytest.mark.parametrize(
    ("metric", "rule"),
    [
        (faulty(from_batch=mean_of_batch_means), "batch size"),
        (faulty(merge=lambda self, first, second: first / 2 + second), "merge order"),
        (faulty(from_batch=counting_masked), "wholly masked"),
        (faulty(from_batch=summing(np.ones_like)), "weight of 0"),
        (faulty(from_batch=summing(np.sign)), "weight of 2"),
        (faulty(Level.POSITION, from_batch=metrics.SequenceAccuracy.from_batch), "rows must not"),
        (faulty(is_count=True), "add up"),
        (faulty(compute=lambda self, state: np.nan), "is NaN"),
    ],
)
def test_a_faulty_metric_is_caught(metric, rule):
    with pytest.raises(AssertionError, match=rule):
        check_metric(metric)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (faulty(needs=Need.LOSS), r"outcomes.predicted .* add Need.PREDICTED"),
        (faulty(direction="up"), "declare `direction`"),
        (faulty(needs=Need.SCORES, values=lambda self, o: o.scores), "one number a position"),
    ],
)
def test_a_wrong_declaration_is_named(metric, message):
    with pytest.raises(BridgeError, match=message):
        check_metric(metric)


def test_metrics_need_only_numpy():
    code = "import sys, tfx_bridge.metrics.testing; print(*{m.split('.')[0] for m in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "numpy" in loaded
    assert not loaded & {"tensorflow", "scipy", "apache_beam", "tfx", "pandas"}
