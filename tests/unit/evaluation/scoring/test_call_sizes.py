"""How many rows a model that is not cut gets in one call."""

import numpy as np
import pytest
import tensorflow as tf
from pytest import approx

from tests.evaluation.support import config, dense_model, rows_of, write_examples
from tests.evaluation.without_beam import evaluate
from tfx_bridge import LabelTransform
from tfx_bridge.evaluation.graphs.signature import Signature
from tfx_bridge.evaluation.scoring import scorer

MIB, CLASSES_A_MIB = 2**20, 2**18


@pytest.mark.parametrize(
    ("row_mib", "max_batch_bytes", "is_pooled", "most_rows"),
    [
        (4, None, True, 16),
        (4, None, False, 7),
        (4, 30 * MIB, True, 7),
        (1, None, True, 30),
        (24, None, True, 6),
        (31, None, True, 1),
    ],
)
def test_only_an_unset_budget_grows(
    tmp_path, monkeypatch, row_mib, max_batch_bytes, is_pooled, most_rows
):
    depth, sizes, run = row_mib * CLASSES_A_MIB, [], Signature._call

    def recorded(signature, inputs):
        sizes.append(len(inputs["x"]))
        return run(signature, inputs)

    monkeypatch.setattr(Signature, "_call", recorded)
    monkeypatch.setattr(scorer, "pools_large_buffers", lambda: is_pooled)
    model = dense_model(tmp_path / "m", lambda x: tf.one_hot(x, depth), x=([None], tf.int64))
    count = 2 * most_rows + 9
    x, y = np.random.default_rng(0).integers(3, size=(2, count))
    result = evaluate(
        tmp_path,
        config("CategoricalAccuracy"),
        LabelTransform("y"),
        examples=write_examples(tmp_path / "rows", rows_of(x=x, y=y)),
        model=model,
        properties={"max_batch_bytes": max_batch_bytes},
    )
    assert result["categorical_accuracy"] == approx(np.mean(x == y))
    assert max(sizes) == most_rows
