"""TFMA shares work between metrics by key. No metric's value may depend on the others."""

import inspect

import numpy as np
import pytest

from tests.evaluation import support, without_beam
from tests.evaluation.like_stock import drawing
from tests.evaluation.like_stock.compare import written

ARGUMENTS = {
    "threshold": [0.3, 0.6],
    "thresholds": [[0.5], [0.1, 0.25, 0.7]],
    "num_thresholds": [5, 21],
    "num_buckets": [4, 10],
    "top_k": [1, 2],
}
CASES = [
    (name, argument)
    for name, found in drawing.TFMAS.items()
    if "Matri" in name or "Flip" in name or name in ("AUC", "Recall", "CalibrationPlot")
    for argument in sorted(ARGUMENTS.keys() & inspect.signature(found).parameters.keys())
    if name != "BooleanFlipRates" and (name, argument) != ("ConfusionMatrixAtThresholds", "top_k")
]


@pytest.mark.parametrize(("name", "argument"), CASES)
def test_two_metrics_that_differ_in_one_argument(tmp_path, name, argument):
    random = np.random.default_rng(0)
    columns = drawing.columns_of(random, "binary" if "Flip" in name else "multi_label")
    examples = support.write_examples(tmp_path / "rows", support.rows_of(**columns))

    def run(*indices):
        config = support.config(
            *(
                support.metric(name, name=f"m{i}", **{argument: ARGUMENTS[argument][i]})
                for i in indices
            ),
            name="new",
            label_key="y",
            prediction_key="new",
        )
        config.model_specs.add(name="old", label_key="y", prediction_key="old", is_baseline=True)
        found = written(without_beam.evaluate(tmp_path, config, None, examples=examples).uri)
        return {path: value for path, value in found.items() if "ForSlice" in path}

    assert run(0, 1) == run(0) | run(1)
