"""A 95% interval covers the truth at least 90% of the time, or there is none."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from benchmarks import intervals
from tests.evaluation.support import config, metric
from tfx_bridge.errors import BridgeError
from tfx_bridge.report import Evaluation

ON_INTERVALS = {"thresholds_on": "interval"}


def bounds(result):
    (row,) = Evaluation.load(result.uri).frame(per_class=False).itertuples()
    return row.lower, row.upper


@pytest.mark.parametrize(
    "asked", [{}, {"module": "keras.metrics"}, {"class_name": 1}], ids=["tfma", "keras", "own"]
)
@pytest.mark.parametrize(("found", "positives"), [(3, 3), (7, 8), (0, 1)])
def test_a_few_positives_get_the_exact_interval(gate, asked, found, positives):
    recall = metric("ClassRecall" if "class_name" in asked else "Recall", at_least=0.99, **asked)
    y, scores = np.arange(60) < positives, 0.1 + 0.8 * (np.arange(60) < found)
    result = gate.scores([recall], y, scores, properties=ON_INTERVALS)
    assert bounds(result) == approx(tuple(stats.binomtest(found, positives).proportion_ci()))
    assert result.blessed is False


def test_weights_do_not_count_as_rows(gate):
    metrics = config(metric("Recall", at_least=0.9), example_weight_key="w")
    y = np.arange(60) < 3
    result = gate.scores(metrics, y, 0.1 + 0.8 * y, properties=ON_INTERVALS, w=np.full(60, 500.0))
    assert bounds(result)[0] < 0.5


def test_an_error_over_a_few_rows_has_no_interval(gate):
    error = metric("MeanSquaredError", at_least=0)
    result = gate.scores([error], np.zeros(10), np.arange(10), properties=ON_INTERVALS)
    assert result.blessed is False
    assert "with no interval" in Evaluation.load(result.uri).reason


def test_an_interval_key_must_be_in_every_row(gate):
    def run(key):
        return gate.scores(
            ["AUC"], [0, 1], [0.1, 0.9], properties={"interval_key": key}, user=[1, []]
        )

    with pytest.raises(BridgeError, match=r"interval_key is 'usr'.*: 'user'"):
        run("usr")
    with pytest.raises(BridgeError, match="one value of 'user' in every row"):
        run("user")


@pytest.mark.parametrize("name", [name for name in intervals.CASES if "no key" not in name])
def test_coverage(tmp_path, name):
    case = intervals.CASES[name]
    lower, upper = intervals.bounds_of(case, 100, tmp_path).T
    assert len(lower) > 90
    assert np.mean((lower <= case.truth) & (case.truth <= upper)) >= 0.9
