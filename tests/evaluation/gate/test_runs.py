"""Damaged inputs and failed runs, through the executor, with a label transform and with none."""

import gzip
import shutil
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
from pytest import approx
from sklearn.metrics import roc_auc_score

from tests.evaluation import support
from tests.evaluation.support import confident, config, echo_model, metric, no_worse, rows_of
from tfx_bridge import LabelTransform
from tfx_bridge.compat.evaluator import StockEvaluatorExecutor
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.output.tfma_files import Output
from tfx_bridge.evaluation.standalone import evaluate_saved_model
from tfx_bridge.report import Evaluation

ROWS = 400
RANDOM = np.random.default_rng(0)
Y, SCORES = np.arange(ROWS) % 2, RANDOM.random(ROWS)
BINARY, CLASSES = LabelTransform("y", encoding="identity"), LabelTransform("y")
ANY_ACCURACY = metric("BinaryAccuracy", at_least=0)


@pytest.fixture(params=["inferred", "given"])
def evaluate(request, tmp_path, monkeypatch):
    def never(*arguments):
        pytest.fail("The stock executor ran.")

    def run(*metrics, label=BINARY, spec=None, **arguments):
        given = label if request.param == "given" else None
        is_whole = hasattr(metrics[0], "model_specs")
        whole = metrics[0] if is_whole else config(*metrics, label_key="y", **spec or {})
        return support.evaluate(tmp_path, whole, given, **arguments)

    monkeypatch.setattr(StockEvaluatorExecutor, "Do", never)
    return run


def inputs_of(folder, new=SCORES, old=None, shards=1, **columns):
    scores = {"new": np.float32(new)} | ({} if old is None else {"old": np.float32(old)})
    rows = rows_of(**{"y": Y, **scores, **columns})
    inputs = {"examples": support.write_examples(folder / "rows", rows, shards=shards)}
    for key, (name, each) in zip(("model", "baseline_model"), scores.items(), strict=False):
        inputs[key] = echo_model(folder / name, **{name: each.shape[1:]})
    return inputs


def cut_in_half(folder):
    """What is left inflates to whole records."""
    path = Path(folder, "rows/Split-eval/part-0.gz")
    whole = gzip.decompress(path.read_bytes())
    with path.open("wb") as file:
        stream = gzip.GzipFile(fileobj=file, mode="wb")
        stream.write(whole[: len(whole) // 2])
        stream.flush()
        size = file.tell()
        stream.close()
        file.truncate(size)


def lose_second_shard(folder):
    shards = Path(folder, "rows/Split-eval")
    (shards / "part-0.gz").rename(shards / "data-00000-of-00002.gz")


def test_a_file_that_was_cut_short(tmp_path, evaluate):
    inputs = inputs_of(tmp_path)
    cut_in_half(tmp_path)
    with pytest.raises(BridgeError, match=r"part-0\.gz"):
        evaluate(ANY_ACCURACY, **inputs)


def test_a_missing_shard(tmp_path, evaluate):
    inputs = inputs_of(tmp_path)
    lose_second_shard(tmp_path)
    with pytest.raises(BridgeError, match=r"data-00001-of-00002\.gz is missing"):
        evaluate(ANY_ACCURACY, **inputs)


@pytest.mark.parametrize("damage", [cut_in_half, lose_second_shard])
def test_the_stock_executor_gets_only_whole_files(tmp_path, damage):
    inputs, metrics = inputs_of(tmp_path), config(ANY_ACCURACY, label_key="y")
    damage(tmp_path)
    with pytest.raises(BridgeError, match=r"\.gz"):
        support.evaluate(tmp_path, metrics, properties={"engine": "stock"}, **inputs)


def test_a_runner_that_fails(tmp_path, evaluate, monkeypatch):
    def cancelled(pipeline):
        raise RuntimeError("The job was cancelled.")

    monkeypatch.setattr(beam.Pipeline, "run", cancelled)
    with pytest.raises(RuntimeError, match="cancelled"):
        evaluate(ANY_ACCURACY, **inputs_of(tmp_path))


@pytest.mark.parametrize(
    ("asked", "scores", "y"),
    [
        (ANY_ACCURACY, np.full(ROWS, np.nan), np.arange(ROWS) % 10 == 0),
        ("MeanSquaredError", np.where(SCORES > 0.5, np.nan, SCORES), 10 * SCORES),
    ],
)
def test_scores_that_are_nan(tmp_path, evaluate, asked, scores, y):
    with pytest.raises(BridgeError, match="NaN or infinite"):
        evaluate(asked, **inputs_of(tmp_path, scores, y=y))


def test_the_auc_of_logits(tmp_path, evaluate):
    noise = np.random.default_rng(1).normal(size=(2, ROWS))
    new, old = 1.5 * Y + noise[0] - 0.5, (3 * Y + noise[1]) / 3 - 3
    label = LabelTransform("y", encoding="identity", from_logits=True)
    result = evaluate(no_worse("AUC"), label=label, **inputs_of(tmp_path, new, old))
    found = [result.slices(name)[()]["auc"] for name in ("candidate", "baseline")]
    assert found == approx([roc_auc_score(Y, new), roc_auc_score(Y, old)], abs=1e-3)
    assert result.blessed is False


def test_categorical_accuracy_on_class_ids(tmp_path, evaluate):
    y = np.arange(ROWS) % 4
    new, old = confident(0 * y, 4), confident(np.where(SCORES < 0.9, y, 0), 4)
    result = evaluate(no_worse(), label=CLASSES, **inputs_of(tmp_path, new, old, y=y))
    found = [result.slices(name)[()]["categorical_accuracy"] for name in ("candidate", "baseline")]
    assert found == approx([0.25, np.mean(old.argmax(axis=1) == y)])
    assert result.blessed is False


def test_sequences_filled_with_0_and_no_mask(tmp_path, evaluate):
    y = np.where(np.arange(6) <= np.arange(ROWS)[:, None] % 5, 1 + Y[:, None], 0)
    inputs = inputs_of(tmp_path, confident(0 * y, 3), y=y)
    with pytest.raises(BridgeError, match=r"looks padded with id 0.*ignore_id=0"):
        evaluate(metric("SparseCategoricalAccuracy", at_least=0.4), label=CLASSES, **inputs)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"example_weight_key": "weights"}, "'weights'.*: 'weight'"),
        ({"slices": [["Country"]]}, "'Country'.*: 'country'"),
    ],
)
def test_a_misspelled_feature(tmp_path, evaluate, spec, message):
    with pytest.raises(BridgeError, match=message):
        evaluate(ANY_ACCURACY, spec=spec, **inputs_of(tmp_path, weight=SCORES, country=Y))


def test_binary_labels_coded_1_and_2(tmp_path, evaluate):
    with pytest.raises(BridgeError, match="Code a binary label as 0 and 1"):
        evaluate("BinaryCrossentropy", **inputs_of(tmp_path, y=Y + 1))


@pytest.mark.parametrize(("bound", "blessed"), [(0.9, True), (1.1, False)])
@pytest.mark.parametrize(("class_name", "name"), [("AUC", "auc"), ("MacroF1", "macro_f1")])
def test_a_threshold_by_name(tmp_path, evaluate, class_name, name, bound, blessed):
    metrics = config(class_name, label_key="y")
    metrics.metrics_specs[0].thresholds[name].value_threshold.lower_bound.value = bound
    assert evaluate(metrics, **inputs_of(tmp_path, 0.1 + 0.8 * Y)).blessed is blessed


def test_a_change_threshold_with_no_baseline_is_listed_as_skipped(tmp_path, evaluate):
    result = evaluate(ANY_ACCURACY, no_worse("AUC"), **inputs_of(tmp_path))
    checks = Evaluation.load(result.uri).content["verdict"]["checks"]
    found = {each["name"]: each["status"] for each in checks}
    assert found == {"binary_accuracy": "passed", "auc": "skipped"}
    assert result.blessed


def test_input_features(tmp_path, evaluate):
    model = support.dense_model(tmp_path / "dense", tf.identity, keras_tensor=([None], tf.float32))
    properties = {"input_features": '{"keras_tensor": "new"}'}
    result = evaluate("AUC", properties=properties, **inputs_of(tmp_path) | {"model": model})
    assert result["auc"] == approx(roc_auc_score(Y, SCORES), abs=1e-3)


def test_outputs_that_the_export_names_otherwise(tmp_path, evaluate):
    inputs = inputs_of(tmp_path, output_0=SCORES, output_1=SCORES)
    inputs["model"] = echo_model(tmp_path / "two", output_0=[], output_1=[])
    metrics = config("AUC", label_keys={"click": "y", "buy": "y"})
    metrics.metrics_specs[0].output_names.extend(["click", "buy"])
    labels = [LabelTransform("y", encoding="identity", output_name=n) for n in ("buy", "click")]
    with pytest.raises(BridgeError, match=r"'buy'.*'output_0', 'output_1'\.$"):
        evaluate(metrics, label=labels, **inputs)


def test_a_run_that_was_killed_as_it_published_leaves_nothing_to_the_next(tmp_path, monkeypatch):
    def run(**options):
        evaluate_saved_model(inputs["model"].uri, inputs["examples"].uri, BINARY, output, **options)

    def killed(*arguments):
        shutil.copytree(output, tmp_path / "as_it_was_left")
        raise KeyboardInterrupt

    inputs, output = inputs_of(tmp_path), tmp_path / "output"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Output, "publish", killed)
        run(worst_examples=3)
    shutil.copytree(tmp_path / "as_it_was_left", output, dirs_exist_ok=True)
    assert (output / "worst_examples.json").exists()
    run()
    assert Evaluation.load(output).worst_examples().empty


def test_a_stray_copy_of_a_file_is_read_once(tmp_path, evaluate):
    inputs = inputs_of(tmp_path)
    shutil.copy(tmp_path / "rows/Split-eval/part-0.gz", tmp_path / "rows/Split-eval/part-0 (1).gz")
    assert evaluate("ExampleCount", **inputs)["example_count"] == ROWS


def test_a_folder_of_rows_among_the_files(gate):
    examples = gate.examples(y=[0, 1], p=[0.1, 0.9])
    split, metrics = Path(examples.uri, "Split-eval"), support.config("AUC", prediction_key="p")
    shutil.copytree(split, split / "beam-temp-1")
    assert gate.run(metrics, examples=examples)["auc"] == 1
    (split / "beam-temp-1").rename(split / "hard")
    with pytest.raises(BridgeError, match="hard lies among the examples"):
        gate.run(metrics, examples=examples)
