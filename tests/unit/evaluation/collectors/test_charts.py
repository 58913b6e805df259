"""What the report's charts are drawn from."""

import functools
import operator

import numpy as np
import pytest
from pytest import approx

from tests.evaluation.support import config
from tests.evaluation.without_beam import evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.evaluation.collectors.chart_data import Scatter

VALUE = LabelTransform("y", encoding="identity")


@pytest.mark.parametrize("is_softmax", [False, True])
def test_the_counts_above_each_threshold(tmp_path, is_softmax):
    random = np.random.default_rng(0)
    p = np.concatenate([random.random(300) ** 6, [0, 0.5, 0.2, 1]]).astype("f4")
    y, w = random.random(len(p)) < p, random.integers(4, size=len(p)) / 2
    label = LabelTransform("y", class_names=["no", "yes"]) if is_softmax else VALUE
    scores = np.c_[1 - p, p] if is_softmax else np.c_[p]
    metrics = config("MacroF1", example_weight_key="w")
    (chart,) = evaluate_scores(tmp_path, metrics, label, scores, y=y, w=w).details["charts"]
    curves = chart["curves"]
    above = p.astype(float) > np.c_[curves["thresholds"]]
    assert curves["positive_class"] == ("yes" if is_softmax else 1)
    assert (curves["positives"], curves["negatives"]) == (w @ y, w @ ~y)
    assert curves["true_positives"] == approx(above @ (w * y))
    assert curves["false_positives"] == approx(above @ (w * ~y))
    assert {0, 0.37, 0.5, 1} < set(curves["thresholds"]) and curves["thresholds"][1] < 1e-5


def test_one_late_value_makes_a_label_of_zeros_and_ones_a_regression(tmp_path):
    y, small = [0.0, 1.0] * 300 + [2.0], {"max_batch_bytes": 10_000}
    metrics = config("MeanSquaredError")
    result = evaluate_scores(tmp_path, metrics, VALUE, np.c_[y] / 2, y=y, properties=small)
    (chart,) = result.details["charts"]
    assert "curves" not in chart
    assert sum(chart["scatter"]["weights"]) + chart["scatter"]["outside"] == 601


@pytest.mark.parametrize("seed", range(20))
def test_the_grid_is_the_same_in_any_batches_and_counts_each_point_in_its_cell(seed):
    random = np.random.default_rng(seed)
    scale, shift = 10.0 ** random.integers(-9, 9), random.choice([0, -3, 1000])
    points = (random.standard_t(random.choice([1, 30]), (2, 900)) + shift) * scale
    points[:, :40] = 0 if shift == 0 else points[:, :1]
    points[0, 50] = np.nan
    weight = random.integers(1, 4, 900).astype(float)
    cuts = np.split(np.arange(900), [0, 40, 50, 51, *sorted(random.integers(52, 900, 5))])
    parts = [Scatter.of(*points[:, cuts[i]], weight[cuts[i]]) for i in random.permutation(10)]
    whole = Scatter.of(*points, weight).fields()
    assert functools.reduce(operator.add, parts).fields() == whole

    grid = whole["scatter"]
    cells, counts = np.floor(points / grid["side"]), np.array(grid["weights"])
    in_cells = [
        weight[(cell == cells.T).all(1)].sum() for cell in np.c_[grid["actual"], grid["predicted"]]
    ]
    assert (counts <= in_cells).all() and sum(in_cells) - counts.sum() < grid["outside"]
    assert counts.sum() + grid["outside"] == weight.sum()
    assert grid["outside"] < 0.02 * weight.sum()
    assert np.ptp([grid["actual"], grid["predicted"]]) <= 64
