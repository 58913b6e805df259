"""On large data, a signature's own parser is taken out, and the numbers stay the same."""

import numpy as np
import pytest
import tensorflow as tf

from tests.evaluation import support
from tests.evaluation.tables.churn import customers
from tests.evaluation.tables.test_stored_predictions import as_records
from tfx_bridge import evaluate
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.models.unparsed import FedWithFeatures
from tfx_bridge.evaluation.plan import reading

pytestmark = pytest.mark.portable
ROWS = customers(1500)
ROWS = ROWS.assign(calls=ROWS.calls.mask(ROWS.age < 30).astype("Int64"))
SPECS = {
    "spend": tf.io.FixedLenFeature([1], tf.float32),
    "calls": tf.io.FixedLenFeature([], tf.int64, default_value=7),
    "plan": tf.io.FixedLenFeature([], tf.string),
}


def model_in(folder, more_specs=None, reads_length=False):
    weight = tf.Variable(0.02)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["plus"], [1.0]), 0.0)

    def serve(examples):
        row = tf.io.parse_example(examples, SPECS | (more_specs or {}))
        total = row["spend"][:, 0] * weight - tf.cast(row["calls"], tf.float32) / 4
        total += 0 * tf.cast(tf.strings.length(examples), tf.float32) if reads_length else 0
        score = tf.sigmoid(total + table.lookup(row["plan"]))
        return {"p": tf.stack([1 - score, score], axis=1)}

    return support.save_model(folder, tracked=[weight, table], serving_default=serve)


@pytest.mark.parametrize("form", ["frame", "records"])
@pytest.mark.parametrize(
    ("model", "sliced", "is_shared"),
    [
        ({}, "plan", True),
        ({}, "calls", False),  # The model's default would hide the rows that lack it.
        ({"more_specs": {"age": tf.io.VarLenFeature(tf.int64)}}, "plan", False),
        ({"reads_length": True}, "plan", False),
    ],
    ids=["plain", "default", "list", "length"],
)
def test_it_changes_no_number(tmp_path, monkeypatch, form, model, sliced, is_shared):
    as_records(ROWS, tmp_path / "rows")
    data, saved = ROWS if form == "frame" else tmp_path / "rows", model_in(tmp_path / "m", **model)
    workers = ["--runner=FnApiRunner", "--direct_num_workers=2", "--sdk_container_image=unused"]

    def numbers(**more):
        found = evaluate(
            data, "churned", model=saved, slices=[sliced], output=tmp_path / "e", **more
        )
        return found.frame(per_class=False).set_index(["slice", "metric"])["value"].sort_index()

    expected, fed, inputs = numbers(), [], FedWithFeatures.inputs
    monkeypatch.setattr(reading, "_pays", lambda examples: True)
    monkeypatch.setattr(FedWithFeatures, "inputs", lambda s, b: fed.append(len(b)) or inputs(s, b))
    found = numbers(beam_args=workers if is_shared else ())
    assert found.index.equals(expected.index)
    np.testing.assert_allclose(found, expected)
    assert (sum(fed) > len(ROWS)) == is_shared


def test_a_late_row_that_lacks_what_the_model_needs_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_pays", lambda examples: True)
    rows = ROWS.assign(spend=ROWS.spend.mask(ROWS.index == 1400))
    as_records(rows, tmp_path / "rows")
    for data in (rows, tmp_path / "rows"):
        with pytest.raises(BridgeError, match=r"spend.*require"):
            evaluate(data, "churned", model=model_in(tmp_path / "m"), output=tmp_path / "e")
