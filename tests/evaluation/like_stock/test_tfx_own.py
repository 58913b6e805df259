"""TFX's own tests of its Evaluator, and its penguin, taxi and imdb examples, with our executor."""

import copy
import json
import os
import tempfile
import unittest
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tfx
from tensorflow_transform.tf_metadata import schema_utils
from tfx import v1
from tfx.components.evaluator import executor as stock, executor_test
from tfx.examples.chicago_taxi_pipeline import taxi_utils_native_keras
from tfx.examples.imdb import imdb_utils_native_keras
from tfx.examples.penguin import penguin_utils_keras

from tests.evaluation.like_stock.compare import assert_like_stock, assert_same_output
from tests.evaluation.support import (
    TYPES,
    artifact,
    config,
    evaluate,
    no_worse,
    serialize,
    write_examples,
)
from tests.training.support import Workspace, importer
from tfx_bridge.executors.evaluator import Executor

DATA = Path(tfx.__file__).parent / "components/testdata"
ARGUMENTS = ["--runner=FnApiRunner", "--sdk_container_image=unused"]
UPSTREAM_TESTS = [
    name
    for name in unittest.defaultTestLoader.getTestCaseNames(executor_test.ExecutorTest)
    # TFX does not run its test of the estimators that it has dropped.
    if name.startswith(("testEvalution", "testDoValidation"))
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """TFX's test data with a twelfth of the taxi rows, as stock is slow. ALL_ROWS=1 keeps them."""
    if os.environ.get("ALL_ROWS"):
        return DATA
    folder = tmp_path_factory.mktemp("components") / "testdata"
    for first in DATA.glob("csv_example_gen/*/*-00000-of-*"):
        link = (folder / first.relative_to(DATA)).with_name("data_tfrecord.gz")
        link.parent.mkdir(parents=True)
        link.symlink_to(first)
    for each in set(DATA.iterdir()) - {DATA / "csv_example_gen"}:
        (folder / each.name).symlink_to(each)
    return folder


@pytest.mark.parametrize("name", UPSTREAM_TESTS)
def test_tfxs_executor_test(tmp_path, monkeypatch, data, name):
    engines = []

    class Both:
        """Runs ours for the test's own checks, and stock beside it."""

        def Do(self, inputs, outputs, properties):
            Executor(Executor.Context(ARGUMENTS)).Do(inputs, outputs, properties)
            uri = outputs["evaluation"][0].uri
            engines.append(json.loads(Path(uri, "details.json").read_text())["engine"])
            if engines == ["bridge"]:
                beside = copy.deepcopy(outputs)
                for (each,) in beside.values():
                    each.uri = tempfile.mkdtemp(dir=tmp_path)
                # Stock counts an artifact as often as it is given.
                once = inputs | {"examples": inputs["examples"][:1]}
                stock.Executor(Executor.Context(ARGUMENTS)).Do(once, beside, properties)
                assert_same_output(uri, beside["evaluation"][0].uri)

    monkeypatch.setenv("TEST_UNDECLARED_OUTPUTS_DIR", str(tmp_path))
    monkeypatch.setattr(executor_test, "__file__", str(data.parent / "evaluator/executor_test.py"))
    monkeypatch.setattr(executor_test, "executor", type("Module", (), {"Executor": Both}))
    executor_test.ExecutorTest(name).debug()
    assert engines == ["stock" if "_module_" in name else "bridge"]


def trained(folder, module, examples, schema, steps=50):
    """Runs an example's own Transform and Trainer code. Returns the Evaluator's inputs."""
    raw = importer("Raw", examples, TYPES.Examples, split_names='["train", "eval"]')
    described = importer("Schema", schema, TYPES.Schema)
    transform = v1.components.Transform(
        examples=raw.outputs["result"],
        schema=described.outputs["result"],
        preprocessing_fn=f"{module.__name__}.preprocessing_fn",
        disable_statistics=True,
    )
    trainer = v1.components.Trainer(
        run_fn=f"{module.__name__}.run_fn",
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        train_args=v1.proto.TrainArgs(num_steps=steps),
        eval_args=v1.proto.EvalArgs(num_steps=2),
    )
    workspace = Workspace(folder / "work")
    workspace.run("example", [raw, described, transform, trainer])
    model = artifact(TYPES.Model, workspace.artifacts("example", "Trainer")["model"].uri)
    rows = artifact(TYPES.Examples, examples)
    rows.split_names = '["train", "eval"]'
    return {"examples": rows, "model": model, "baseline_model": model}


@pytest.mark.parametrize(
    ("module", "examples", "schema", "label_key", "gate", "more"),
    [
        (
            penguin_utils_keras,
            "penguin/data",
            "penguin/schema",
            "species_xf",
            "SparseCategoricalAccuracy",
            {"slices": [["species_xf"]]},
        ),
        (
            taxi_utils_native_keras,
            "csv_example_gen",
            "schema_gen",
            "tips_xf",
            "BinaryAccuracy",
            {"slices": [["trip_start_day"], ["company"]]},
        ),
    ],
    ids=["penguin", "taxi"],
)
def test_tfxs_example(tmp_path, data, module, examples, schema, label_key, gate, more):
    """Each example's own config, with some slices added."""
    accuracy = no_worse(gate)
    accuracy.threshold.value_threshold.lower_bound.value = 0.6
    metrics = config(
        accuracy,
        signature_name="serving_default",
        label_key=label_key,
        preprocessing_function_names=["transform_features"],
        **more,
    )
    inputs = trained(tmp_path, module, data / examples, data / schema)
    assert assert_like_stock(tmp_path, metrics, **inputs).blessed is not None


def test_the_imdb_example_has_the_accuracy_of_its_logits(tmp_path):
    """Stock cuts them at 0.5."""
    table = pd.read_csv(
        Path(imdb_utils_native_keras.__file__).with_name("data") / "imdb_small_with_labels.txt"
    )
    rows = table[["text", "label"]].to_dict("records")
    for split in ("train", "eval"):
        write_examples(tmp_path / "rows", rows, split=split)
    specs = {
        "text": tf.io.FixedLenFeature([1], tf.string),
        "label": tf.io.FixedLenFeature([1], tf.int64),
    }
    (tmp_path / "schema").mkdir()
    (tmp_path / "schema/schema.pbtxt").write_text(str(schema_utils.schema_from_feature_spec(specs)))
    inputs = trained(
        tmp_path, imdb_utils_native_keras, tmp_path / "rows", tmp_path / "schema", steps=2
    )
    result = evaluate(tmp_path, config(no_worse("BinaryAccuracy"), label_key="label"), **inputs)
    model = tf.saved_model.load(f"{inputs['model'].uri}/Format-Serving")
    (logits,) = model.signatures["serving_default"](
        tf.constant(list(map(serialize, rows)))
    ).values()
    expected = np.mean((np.ravel(logits) > 0) == table.label)
    assert result.slices("candidate")[()]["binary_accuracy"] == pytest.approx(expected)
    assert result.blessed
