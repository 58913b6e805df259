"""How often the Evaluator's 95% intervals cover the truth, where a plain jackknife's do not.

Each slice of one evaluation is one simulated experiment.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow_model_analysis as tfma
from scipy import special

from tfx_bridge import LabelTransform
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.options import Options
from tfx_bridge.evaluation.run import evaluate
from tfx_bridge.examples.source import ExampleSource

Columns = dict[str, np.ndarray]


class Case(NamedTuple):
    """`draw` makes the columns `y`, `new` and `old`, given a generator and `[trials, rows]`."""

    metric: str
    rows: int
    truth: float
    draw: Callable[[Any, tuple[int, int]], Columns]
    is_change: bool = False
    interval_key: str | None = None


def right_with(chance: float, positives: float = 0.5, old: float | None = None) -> Callable:
    def draw(random: Any, shape: tuple[int, int]) -> Columns:
        y = np.broadcast_to(np.arange(shape[1]) < positives * shape[1], shape)
        luck = random.random(shape)
        return {"y": y, "new": y == (luck < chance), "old": y == (luck < (old or chance))}

    return draw


def binormal(random: Any, shape: tuple[int, int]) -> Columns:
    y = np.broadcast_to(np.arange(shape[1]) < 5, shape)
    new = 2 * y + random.normal(size=shape)
    return {"y": y, "new": new, "old": new + random.normal(size=shape)}


def lognormal(random: Any, shape: tuple[int, int]) -> Columns:
    new, old = random.lognormal(size=(2, *shape))
    return {"y": np.zeros(shape), "new": 1.5 * new, "old": old}


def normal(random: Any, shape: tuple[int, int]) -> Columns:
    new, old = random.normal(size=(2, *shape))
    return {"y": np.zeros(shape), "new": 1.1 * new, "old": old}


def by_user(random: Any, shape: tuple[int, int]) -> Columns:
    """Each user has 10 rows, on which a model is all right or all wrong."""
    users = shape[0], shape[1] // 10
    y = random.random(shape) < 0.5
    new, old = (np.repeat(random.random(users) < p, 10, axis=1) for p in (0.8, 0.82))
    user = np.arange(y.size).reshape(shape) // 10
    return {"y": y, "new": y == new, "old": y == old, "user": user}


def calibrated(random: Any, shape: tuple[int, int]) -> Columns:
    new = random.random(shape)
    return {"y": random.random(shape) < new, "new": new, "old": new}


def many_classes(random: Any, shape: tuple[int, int]) -> Columns:
    y, other = random.integers(50, size=(2, *shape))
    new = np.where(random.random(shape) < 0.8, y, other)
    return {"y": y, "new": new, "old": new}


_AUC, _OLD_AUC = special.ndtr(2**0.5), special.ndtr(1)
CASES = {
    "recall, 3 positives": Case("Recall", 30, 0.9, right_with(0.9, 0.1)),
    "recall, 8 positives": Case("Recall", 80, 0.9, right_with(0.9, 0.1)),
    "accuracy, 10 rows": Case("BinaryAccuracy", 10, 0.9, right_with(0.9)),
    "change in accuracy, 10 rows": Case(
        "BinaryAccuracy", 10, -0.05, right_with(0.9, old=0.95), True
    ),
    "macro F1, 10 rows": Case("MacroF1", 10, 0.9, right_with(0.9)),
    "macro F1, 50 classes": Case("MacroF1", 150, 0.804, many_classes),
    "AUC, 5 positives": Case("AUC", 50, _AUC, binormal),
    "change in AUC, 5 positives": Case("AUC", 50, _AUC - _OLD_AUC, binormal, True),
    "MSE, normal errors": Case("MeanSquaredError", 100, 1.21, normal),
    "change in MSE, normal errors": Case("MeanSquaredError", 100, 0.21, normal, True),
    "MSE, lognormal errors": Case("MeanSquaredError", 200, 2.25 * np.e**2, lognormal),
    "change in MSE, lognormal errors": Case(
        "MeanSquaredError", 200, 1.25 * np.e**2, lognormal, True
    ),
    "calibration error of 0": Case("ExpectedCalibrationError", 200, 0, calibrated),
    "accuracy, 30 users, no key": Case("BinaryAccuracy", 300, 0.8, by_user),
    "accuracy, 30 users": Case("BinaryAccuracy", 300, 0.8, by_user, False, "user"),
    "change in accuracy, 30 users": Case("BinaryAccuracy", 300, -0.02, by_user, True, "user"),
}


def bounds_of(case: Case, trials: int, folder: Path) -> np.ndarray:
    """Returns the lower and the upper bound of each trial that has an interval."""
    shape = trials, case.rows
    columns = case.draw(np.random.default_rng(0), shape)
    columns = {n: np.ravel(c).astype(int if n == "user" else float) for n, c in columns.items()}
    table = pa.table(columns | {"trial": np.repeat(np.arange(trials), case.rows)})
    pq.write_table(table, folder / "rows.parquet")
    config = config_pb2.EvalConfig(
        model_specs=[
            {"name": "new", "prediction_key": "new"},
            {"name": "old", "prediction_key": "old", "is_baseline": True},
        ],
        metrics_specs=[{"metrics": [{"class_name": case.metric}]}],
        slicing_specs=[{"feature_keys": ["trial"]}],
        options={"compute_confidence_intervals": {"value": True}},
    )
    form: Any = {"prediction": "ids"} if case.draw is many_classes else {"encoding": "identity"}
    labels, examples = [LabelTransform("y", **form)], [str(folder / "rows.parquet")]
    output, options = str(folder / "output"), Options(interval_key=case.interval_key)
    evaluate(Job(config, labels, {"eval": ExampleSource.of(examples)}, output, options))
    found = [
        entry.confidence_interval
        for message in tfma.load_metrics(output)
        for entry in message.metric_keys_and_values
        if (entry.key.model_name, entry.key.is_diff) == ("new", case.is_change)
        if entry.HasField("confidence_interval")
    ]
    pairs = [[end.double_value.value for end in (c.lower_bound, c.upper_bound)] for c in found]
    return np.reshape(pairs, (-1, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    print("| Metric | Rows | Trials with an interval | Covered | Median width |")
    print("|---" * 5 + "|")
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            lower, upper = bounds_of(case, trials, Path(folder)).T
        covered = np.mean((lower <= case.truth) & (case.truth <= upper))
        shares = f"{len(lower) / trials:.0%} | {covered:.1%}"
        print(f"| {name} | {case.rows} | {shares} | {np.median(upper - lower):.2f} |", flush=True)


if __name__ == "__main__":
    main()
