import dataclasses
import json
import math
import re
import shutil
import types
from pathlib import Path

import pytest
import tensorflow as tf
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

from tests.evaluation.tables import churn
from tests.pipelines import command
from tfx_bridge import LabelTransform
from tfx_bridge.pipelines.cli import label_flags

# Each row: the scores that the model will give, the label, and a slice feature. Id 0 is padding.
ROWS = [
    ([0.1, 0.7, 0.2], 1, "north"),
    ([0.1, 0.6, 0.3], 2, "north"),
    ([0.2, 0.3, 0.5], 2, "south"),
    ([0.1, 0.8, 0.1], 1, "south"),
    ([0.1, 0.8, 0.1], 0, "south"),
]


@pytest.fixture(autouse=True)
def links_in_a_temporary_folder(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A SavedModel and a TFRecord file that no pipeline has touched."""
    folder = tmp_path_factory.mktemp("plain")
    with tf.io.TFRecordWriter(str(folder / "rows [1].tfrecord")) as writer:
        for scores, label, region in ROWS:
            example = tf.train.Example()
            example.features.feature["x"].float_list.value.extend(scores)
            example.features.feature["y"].int64_list.value.append(label)
            example.features.feature["region"].bytes_list.value.append(region.encode())
            writer.write(example.SerializeToString())

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")])
    def serve(examples):
        return tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([3], tf.float32)})

    tf.saved_model.save(tf.Module(), str(folder / "model"), signatures={"score": serve})
    model = ["--model", folder / "model", "--signature", "score"]
    return types.SimpleNamespace(
        arguments=["evaluate", *model, "--examples", folder / "rows [1].tfrecord", "--label", "y"]
    )


def test_a_plain_model_is_scored_with_a_label_from_flags(plain, capfd, tmp_path):
    output = tmp_path / "résultats [1]"
    result = command.printed_json(
        capfd, *plain.arguments, "--ignore-id", 0, "--slice", "region", "--output", output
    )

    assert result["metrics"]["categorical_accuracy"] == 0.75
    assert result["metrics"]["perplexity"] == pytest.approx(
        math.prod([0.7, 0.3, 0.5, 0.8]) ** -0.25
    )
    assert result["slices"]["region=north"]["categorical_accuracy"] == 0.5
    assert (result["blessed"], result["report"]) == (None, str(output / "report.html"))


def test_ids_are_scored_by_name_from_a_renamed_input(plain, capfd, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float32, name="scores")])
    def serve(scores):
        return tf.where(scores[:, 2] > 0.25, "south", "north")

    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), signatures={"score": serve})
    result = command.printed_json(
        capfd,
        *plain.arguments,
        *("--model", tmp_path / "model", "--input", "scores=x", "--output", tmp_path / "out"),
        "--no-cut-last-layer",
        *("--label", "region", "--class-names", "north", "south", "--prediction", "ids"),
    )
    assert result["metrics"]["categorical_accuracy"] == 0.4


def test_a_failed_threshold_is_exit_code_3(plain, capfd, tmp_path):
    config = tmp_path / "config.pbtxt"
    config.write_text(
        'metrics_specs { metrics { class_name: "CategoricalAccuracy" '
        "threshold { value_threshold { lower_bound { value: 0.7 } } } } }",
        encoding="utf-8-sig",
    )
    result = command.in_this_process(
        capfd, *plain.arguments, "--eval-config", config, "--output", tmp_path / "out [2]"
    )

    assert result.returncode == 3, result.stderr
    assert "categorical_accuracy  0.6000" in result.stdout
    assert "NOT blessed" in result.stdout
    assert "Evaluating" in result.stderr


def test_the_text_of_an_eval_config_is_left_as_it_is(plain, capfd, tmp_path):
    name, config = "pre\u0301cision\u200b", tmp_path / "config.json"
    metric = {"class_name": "CategoricalAccuracy", "config": f'"name": "{name}"'}
    text = json.dumps({"metrics_specs": [{"metrics": [metric]}]}, ensure_ascii=False)
    config.write_text(text, encoding="utf-16")
    result = command.printed_json(
        capfd, *plain.arguments, "--eval-config", config, "--output", tmp_path / "out"
    )
    assert result["metrics"] == {name: 0.6}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--slice", "regoin"], "'regoin'.*'region'"),
        (["--eval-config", __file__], "is not an EvalConfig"),
    ],
)
def test_a_mistake_is_one_error(plain, capfd, tmp_path, flags, message):
    result = command.in_this_process(capfd, *plain.arguments, *flags, "--output", tmp_path)

    assert result.returncode == 2
    assert re.fullmatch(f"tfx-bridge: error: .*{message}.*", result.stderr.splitlines()[-1])


def test_a_trainers_model_brings_its_label_and_graph(first_demo, capfd, tmp_path):
    model = shutil.copytree(first_demo.summary["model"], tmp_path / "models [1]" / "7")
    raw = first_demo.output / "artifacts" / "ImportExampleGen" / "examples" / "1"
    result = command.printed_json(
        capfd,
        "evaluate",
        "--model",
        model,
        "--examples",
        raw,
        "--output",
        tmp_path / "output",
    )

    assert result["metrics"]["perplexity"] == pytest.approx(first_demo.summary["perplexity"])
    assert Path(result["report"]).is_file()


def test_there_is_a_flag_for_each_argument_of_a_label_transform():
    assert {"key", *label_flags._FLAGS, *label_flags._SHARED_FLAGS} == {
        f.name for f in dataclasses.fields(LabelTransform)
    }


def test_stored_predictions_in_a_csv_file(tmp_path, capfd):
    rows = churn.customers()
    rows.to_csv(path := tmp_path / "rows.csv", sep=";", decimal=",", encoding="cp1250", index=False)
    flags = ["--prediction", "score", "--baseline-prediction", "old", "--slice", "plan"]
    flags += ["--encoding", "cp1250", "--encoding", "identity", "--output", tmp_path / "out"]
    result = command.printed_json(
        capfd, "evaluate", "--examples", path, "--label", "churned", *flags
    )
    churn.assert_binary(result["metrics"], rows.churned, rows.score)
    churn.assert_binary(result["baseline_metrics"], rows.churned, rows.old)
    assert "plan=Łódź" in result["slices"]


def test_an_onnx_file(tmp_path, capfd):
    rows = churn.customers()
    matrix = rows[churn.NUMBERS].to_numpy("float32")
    model = LogisticRegression().fit(matrix, rows.churned)
    (path := tmp_path / "m.onnx").write_bytes(to_onnx(model, matrix[:1]).SerializeToString())
    rows.to_csv(tmp_path / "rows.csv", index=False)
    flags = [
        "--examples",
        tmp_path / "rows.csv",
        "--label",
        "churned",
        "--output",
        tmp_path / "out",
    ]
    result = command.printed_json(
        capfd, "evaluate", "--model", path, "--input", "X=age,spend,calls", *flags
    )
    churn.assert_binary(
        result["metrics"], rows.churned, model.predict_proba(matrix)[:, 1], rel=1e-4
    )


def test_class_names_from_a_file_are_in_the_report(plain, tmp_path, capfd):
    (tmp_path / "vocab.txt").write_text("[PAD]\nzebra\nyak\n")
    flags = [
        "--class-names",
        tmp_path / "vocab.txt",
        "--ignore-id",
        "0",
        "--output",
        tmp_path / "out",
    ]
    result = command.printed_json(capfd, *plain.arguments, *flags)
    assert result["metrics"]["categorical_accuracy"] == 0.75
    assert "zebra" in Path(result["report"]).read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Add --model PATH or --prediction COLUMN"),
        (["--prediction", "p", "--encoding", "onehot"], "--encoding must be one of"),
        (["--prediction", "p", "--prediction", "q"], "--prediction must be one of"),
        (["--prediction", "p", "--class-names", "absent.txt"], "absent.txt does not exist"),
    ],
)
def test_flags_that_make_no_sense(tmp_path, capfd, flags, message):
    given = ["evaluate", "--examples", "rows.csv", "--label", "y", "--output", tmp_path, *flags]
    result = command.in_this_process(capfd, *given)
    assert (result.returncode, message in result.stderr) == (2, True)
