"""The classifier demo, whole, in a folder whose name TFX would take for a pattern."""

import json
import re
import types
from pathlib import Path

import keras_tuner
import pytest
import tensorflow as tf
from sklearn.metrics import accuracy_score, f1_score

from tests.pipelines import command, gpu, samples
from tfx_bridge.pipelines.classifier import model as trainer_module, pipeline
from tfx_bridge.pipelines.classifier.data import read_rows


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    table = folder / "pingouins.csv"
    table.write_text("Relevé\n" + samples.table().replace(",", ";").replace(".", ","), "cp1252")
    output = folder / "résultats [2024]"
    arguments = ["--pipeline", "classifier", "--csv", table, "--label", "species"]
    for_data = pipeline.Options.for_data
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        changes = {"trials": 2, "epochs": 8}
        patch.setattr(pipeline.Options, "for_data", lambda rows: for_data(rows, **changes))
        yield types.SimpleNamespace(
            summary=command.demo_summary(output, *arguments),
            rows=read_rows(table, "species"),
            output=output,
            arguments=arguments,
            changes=changes,
        )


def predictions(model_path, rows):
    examples = []
    for row in rows:
        example = tf.train.Example()
        for name, value in row.items():
            if isinstance(value, float):
                example.features.feature[name].float_list.value.append(value)
            elif name != "label":
                example.features.feature[name].bytes_list.value.append(value.encode())
        examples.append(example.SerializeToString())
    model = tf.saved_model.load(model_path)
    scores = model.signatures["serving_default"](tf.constant(examples))["scores"].numpy()
    names = model.signatures["class_names"]()["names"].numpy()
    return [name.decode() for name in names[scores.argmax(axis=1)]]


def test_a_model_trained_as_on_a_gpu_runs_on_a_cpu(demo, tmp_path, monkeypatch):
    exported = gpu.train_as_on_a_gpu(
        trainer_module.run_fn,
        demo.summary,
        tmp_path / "model",
        monkeypatch,
        custom_config=vars(pipeline.Options(epochs=8)),
        hyperparameters=keras_tuner.HyperParameters().get_config(),
    )
    rows = demo.rows.records.splits["eval"]
    assert accuracy_score([row["label"] for row in rows], predictions(exported, rows)) > 0.6


def test_the_pushed_model_has_the_reported_scores(demo):
    summary, rows = demo.summary, demo.rows.records.splits["eval"]
    truth = [row["label"] for row in rows]
    predicted = predictions(summary["pushed_model"], rows)

    assert summary["blessed"] is True
    assert Path(summary["pushed_model"]).resolve().is_relative_to(demo.output)
    assert summary["accuracy"] == pytest.approx(accuracy_score(truth, predicted))
    assert summary["macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    assert summary["majority_macro_f1"] == pytest.approx(
        f1_score(truth, ["Adélie"] * len(truth), average="macro")
    )
    assert summary["macro_f1"] > 0.7


def test_a_request_may_leave_out_any_column(demo):
    rows = [{"mass": 3600.0}, {"bill_length_mm": 37.0, "ile": "Elsewhere"}]
    assert predictions(demo.summary["pushed_model"], rows) == ["Adélie", "Adélie"]


def test_class_weights_come_from_the_train_split(demo):
    assert demo.summary["class_weights"] == pytest.approx(
        {"Adélie": 130 / (3 * 91), "Gentoo": 130 / (3 * 26), "<Chinstrap>": 130 / (3 * 13)}
    )


def test_the_trainer_uses_the_tuners_best_trial(demo):
    (results,) = (demo.output / "artifacts" / "Tuner").rglob("tuner_results.json")
    trials = json.loads(results.read_text())
    best = min(trials, key=lambda trial: trial["score"])

    assert len(trials) == 2
    assert demo.summary["hyperparameters"].items() <= best.items()


def test_a_model_that_misses_the_bar_is_not_pushed(demo, capfd):
    demo.changes["min_macro_f1"] = 1.01
    pushed_before = list((demo.output / "serving").glob("*/*"))

    result = command.in_this_process(
        capfd, "demo", *demo.arguments, "--output", demo.output, "--require-blessing"
    )

    summary = json.loads((demo.output / "summary.json").read_text())
    assert result.returncode == 3
    assert re.search(r"blessed +NO\. .*macro_f1.* 1\.01", result.stdout)
    assert (summary["blessed"], summary["pushed_model"]) == (False, None)
    assert {"Tuner", "Trainer"} <= set(summary["cached"])
    assert summary["baseline_macro_f1"] == pytest.approx(summary["macro_f1"])
    assert list((demo.output / "serving").glob("*/*")) == pushed_before
