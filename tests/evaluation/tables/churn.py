"""A table of customers, and what scikit-learn says of predictions for it."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics

NUMBERS = ["age", "spend", "calls"]


def customers(rows=600, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "spend": random.normal(50, 20, rows),
            "calls": random.poisson(2, rows),
            "plan": random.choice(["basic", "plus", "Łódź"], rows),
        }
    )
    logits = (frame.spend - 50) / 15 - (frame.age - 50) / 30 + (frame.plan == "plus")
    return frame.assign(
        churned=(random.random(rows) < special.expit(logits)).astype(int),
        score=special.expit(logits),
        old=special.expit(logits + random.normal(0, 2, rows)),
    )


def assert_binary(numbers, label, score, weight=None, rel=1e-6):
    expected = {
        "auc": metrics.roc_auc_score(label, score, sample_weight=weight),
        "binary_crossentropy": metrics.log_loss(label, score, sample_weight=weight),
        "binary_accuracy": metrics.accuracy_score(label, score > 0.5, sample_weight=weight),
        "mean_prediction": np.average(score, weights=weight),
    }
    assert {name: numbers[name] for name in expected} == pytest.approx(expected, rel=rel)


def numbers_of(evaluation, slice_name="Overall", model=None):
    frame = evaluation.frame(per_class=False)
    frame = frame[frame["slice"] == slice_name]
    frame = frame[frame["model"] == (model or frame["model"].iloc[0])]
    return dict(zip(frame["metric"], frame["value"], strict=True))
