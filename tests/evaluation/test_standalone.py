"""`evaluate_saved_model` and `tfx-bridge evaluate`: which rows they read, and what they leave."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from google.protobuf import text_format
from pytest import approx
from tensorflow_transform.tf_metadata import schema_utils

from tests.evaluation import without_beam
from tests.evaluation.support import (
    TYPES,
    artifact,
    confident,
    config,
    dense_model,
    echo_model,
    evaluate,
    metric,
    rows_of,
    transform,
    write_examples,
)
from tests.pipelines import command
from tfx_bridge import LabelTransform, TransformBundle
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.standalone import evaluate_saved_model
from tfx_bridge.executors import bridge, group_examples
from tfx_bridge.labels import labels_to_json
from tfx_bridge.report import Evaluation

Y = LabelTransform("y")
COUNT = config(metric("ExampleCount", at_least=1))
ROWS = rows_of(y=[0, 1] * 5, scores=confident([0] * 10, 2))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return echo_model(tmp_path_factory.mktemp("model"), scores=[2]).uri


def has_verdict(output):
    try:
        return Evaluation.load(output).blessed is not None
    except BridgeError:
        return False


def test_each_file_is_read_once_and_a_failed_rerun_leaves_no_verdict(tmp_path, model, capfd):
    write_examples(tmp_path / "a", [*ROWS[:9], ROWS[9] | {"y": []}], shards=10)
    write_examples(tmp_path / "a", ROWS, split="train")
    (tmp_path / "a/Split-eval/nested").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "a")
    given = [tmp_path / "a", f"{tmp_path}/./a", f"{tmp_path}/link/Split-eval/part-*"]
    output = tmp_path / "out"
    assert evaluate_saved_model(model, given, Y, output, eval_config=COUNT)
    evaluation = Evaluation.load(output)
    assert (evaluation.overall(), evaluation.content["rows"]) == ({"example_count": 10}, 10)
    for passed_over in ("a/Split-train", "Split-eval/nested", "./a/Split-eval/part-0.gz"):
        assert passed_over in " ".join(evaluation.content["notes"])
    assert "10 positions in 10 rows read" in evaluation.html()
    assert "<b>1</b> unlabelled" in evaluation.html()

    def rerun_on_a_copy(name):
        return shutil.copytree(output, tmp_path / name)

    masked = write_examples(tmp_path / "masked", ROWS[::2]).uri
    for examples, label, message in [
        (masked, LabelTransform("y", ignore_id=0), "No position"),
        (masked, LabelTransform("typo"), "'typo'"),
        (tmp_path / "nowhere", Y, "no file of examples"),
    ]:
        with pytest.raises(BridgeError, match=message):
            evaluate_saved_model(
                model, examples, label, rerun_on_a_copy(message), eval_config=COUNT
            )
        assert not has_verdict(tmp_path / message)
    flags = ["--model", tmp_path / "nowhere", "--output", rerun_on_a_copy("command")]
    assert command.in_this_process(capfd, "evaluate", *flags).returncode == 2
    assert not has_verdict(tmp_path / "command")


def test_a_refused_run_leaves_the_users_own_files_alone(tmp_path, model):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(BridgeError, match="no file of examples"):
        evaluate_saved_model(model, tmp_path / "nowhere", Y, tmp_path)
    assert (tmp_path / "results.json").read_text() == "mine"


def test_a_schema_is_held_to_every_row(tmp_path, model, capfd):
    specs = {"y": tf.io.FixedLenFeature([], tf.int64)}
    schema = schema_utils.schema_from_feature_spec(specs)
    (tmp_path / "schema.pbtxt").write_text(text_format.MessageToString(schema), "utf-8-sig")
    examples = write_examples(tmp_path / "rows", [*ROWS, {**ROWS[0], "y": []}]).uri
    for given in (schema, tmp_path, tmp_path / "schema.pbtxt"):
        with pytest.raises(BridgeError, match="does not fit its schema"):
            evaluate_saved_model(model, examples, Y, tmp_path / "out", schema=given)
    flags = ["--model", model, "--examples", examples, "--label", "y", "--output", tmp_path / "out"]
    for path, message in [(tmp_path, "does not fit its schema"), (__file__, "is not a Schema")]:
        assert (
            message in command.in_this_process(capfd, "evaluate", *flags, "--schema", path).stderr
        )


def run_executor(module, inputs, outputs, properties):
    context = module.Executor.Context(beam_pipeline_args=["--runner=FnApiRunner"])
    as_lists = ({name: [each] for name, each in side.items()} for side in (inputs, outputs))
    module.Executor(context).Do(*as_lists, properties)


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    """A bundle of GroupExamples' output, under a graph that keeps every name and type."""
    folder = tmp_path_factory.mktemp("grouped")
    specs = {"x": tf.io.FixedLenFeature([], tf.float32), "y": tf.io.FixedLenFeature([], tf.int64)}
    rows = rows_of(x=[10.0, 30.0] * 2, y=[0, 1] * 2)
    made = transform(folder, lambda raw: raw | {"x": tft.scale_to_z_score(raw["x"])}, specs, rows)
    made.examples.split_names = '["eval"]'
    made.grouped, made.bundle = artifact(TYPES.Examples, folder / "g"), folder / "bundle"
    sides = {"input_examples": made.examples}, {"examples": made.grouped}
    run_executor(group_examples, *sides, {"keys": '["y"]'})
    outputs = {
        "bundle": artifact(TransformBundle, made.bundle),
        "statistics": artifact(TYPES.ExampleStatistics, folder / "statistics"),
    }
    inputs = {"transformed_examples": made.grouped, "transform_graph": made.graph}
    run_executor(bridge, inputs, outputs, {"label_transform": labels_to_json([Y])})
    made.model = dense_model(
        folder / "model", lambda x: tf.nn.softmax(tf.stack([0 * x, x], 1)), x=([None], tf.float32)
    )
    return made


def test_grouped_examples_are_not_transformed_twice(tmp_path, grouped, capfd):
    loss = approx(np.log1p(np.exp(-1)))
    flags = ["--model", grouped.model.uri, "--bundle", grouped.bundle, "--output", tmp_path / "out"]
    printed = command.printed_json(capfd, "evaluate", *flags)
    assert (printed["metrics"]["categorical_crossentropy"], printed["notes"]) == (loss, [])

    inputs = {"transform_graph": grouped.graph, "model": grouped.model}
    for examples, side in [
        (grouped.grouped, "taken as transformed"),
        (grouped.raw, "taken as raw"),
    ]:
        metrics = config("CategoricalCrossentropy")
        result = without_beam.evaluate(tmp_path, metrics, Y, examples=examples, **inputs)
        assert result["categorical_crossentropy"] == loss
        assert side in result.details["notes"][0]


@pytest.mark.parametrize(
    ("field", "message"), [("num_examples", "4 rows.*counted 5"), ("num_positions", "4 labels")]
)
def test_a_mismatch_with_the_bundles_counts_is_an_error(tmp_path, grouped, field, message):
    bundle = shutil.copytree(grouped.bundle, tmp_path / "bundle")
    manifest = json.loads((bundle / "bundle.json").read_text())
    (split,) = manifest["splits"]
    split["shards" if field == "num_examples" else "label_counts"][0][field] = 5
    (bundle / "bundle.json").write_text(json.dumps(manifest))
    run = evaluate if field == "num_examples" else without_beam.evaluate
    with pytest.raises(BridgeError, match=message):
        run(tmp_path, COUNT, None, bundle=artifact(TransformBundle, bundle), model=grouped.model)


def test_other_rows_than_the_bundles_are_noted(tmp_path, grouped):
    examples = write_examples(tmp_path / "rows", rows_of(x=[10.0], y=[0]))
    examples.set_string_custom_property("input_fingerprint", "as ExampleGen sets it")
    inputs = {"bundle": artifact(TransformBundle, grouped.bundle), "model": grouped.model}
    (note,) = without_beam.evaluate(tmp_path, COUNT, None, examples=examples, **inputs).details[
        "notes"
    ]
    assert "counted 4 rows in these splits, and the examples have 1." in note


def test_with_no_label_transform_it_is_inferred_from_the_config(tmp_path):
    examples = write_examples(tmp_path / "rows", rows_of(y=[0, 1], scores=[0.2, 0.7]))
    given = echo_model(tmp_path / "model", scores=[]).uri, examples.uri, None, tmp_path / "out"
    gate = config(metric("AUC", at_least=0.9), label_key="y")
    assert evaluate_saved_model(*given, eval_config=gate) is True
    with pytest.raises(BridgeError, match="Give a label, or an eval_config"):
        evaluate_saved_model(*given)
