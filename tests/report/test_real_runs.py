"""What stock TFMA and our Evaluator really write."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow_model_analysis as tfma
from sklearn import metrics as sklearn_metrics
from tfx import v1 as tfx

import tfx_bridge
from tests.docs_code import python_blocks
from tests.report import stock
from tfx_bridge.report import Evaluation, write_report

IDENTITY = ["slice", "model", "output", "metric", "class_name"]


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@pytest.mark.portable
def test_the_frame_of_a_stock_run_has_its_values_intervals_and_changes(stock_run):
    folder, columns = stock_run
    artifact = tfx.types.standard_artifacts.ModelEvaluation()
    artifact.uri = folder
    frame = tfx_bridge.load_metrics(artifact)
    assert not frame.duplicated(IDENTITY).any()
    assert set(frame.model) == {"new", "old"}

    rows = frame[frame.metric == "binary_accuracy"].set_index(["slice", "model"])
    label, north = np.array(columns["label"]), np.array(columns["region"]) == "N"
    new, old = ((np.array(columns[name]) > 0.5) == label for name in ("new", "old"))
    assert rows.value["region=N", "new"] == pytest.approx(new[north].mean())
    assert rows.change["Overall", "new"] == pytest.approx(new.mean() - old.mean())
    gap = rows.value["Overall minus region=N", "new"]
    assert gap == pytest.approx(new.mean() - new[north].mean())
    assert rows.is_baseline["Overall", "old"] and not rows.is_baseline["Overall", "new"]

    overall = next(
        m
        for m in tfma.load_metrics(folder)
        if m.HasField("slice_key") and not m.slice_key.ByteSize()
    )
    (interval,) = (
        pair.confidence_interval
        for pair in overall.metric_keys_and_values
        if (pair.key.name, pair.key.model_name, pair.key.is_diff)
        == ("binary_accuracy", "new", False)
    )
    assert rows.lower["Overall", "new"] == interval.lower_bound.double_value.value
    assert rows.upper["Overall", "new"] == interval.upper_bound.double_value.value
    assert np.isnan(rows.lower["region=rare", "new"])


@pytest.mark.portable
def test_the_report_of_a_stock_run_leaves_it_readable_by_tfma(stock_run):
    folder, columns = stock_run
    before = tfx_bridge.load_metrics(folder)
    page = Path(write_report(folder)).read_text(encoding="utf-8")
    content = json.loads(Path(folder, "results.json").read_text(), parse_constant=refuse)
    assert tfx_bridge.load_metrics(folder).equals(before)
    assert len(list(tfma.load_metrics(folder))) == len(content["slices"]) == 5
    assert (
        tfma.load_validation_result(folder).validation_ok is content["verdict"]["blessed"] is False
    )
    # A fault of TFMA's, which the reader should not take for a fault of the model.
    assert "was met, but TFMA reports Overall minus region=N as missing" in page
    assert {(c["rule"], c["slices_checked"]) for c in content["verdict"]["checks"]} == {
        ("a change of at least -1", 4),
        ("at most 0.5", 1),
    }
    assert "Intervals for 1 slice: region=rare." in page and "tfma.load_plots" in page

    (label,) = (label for label in content["labels"] if not label["is_baseline"])
    scores, truth = np.array(columns["new"]), np.array(columns["label"])
    assert sum(each["weight"] for each in label["calibration"]) == len(scores)
    for each in label["calibration"]:
        inside = (each["lower"] <= scores) & (scores < each["upper"])
        assert each["weight"] == inside.sum()
        assert each["accuracy"] == pytest.approx(truth[inside].mean())


def test_a_stock_confusion_plot_gives_results_by_class_and_small_slices_stay_hidden(tmp_path):
    random = np.random.default_rng(1)
    label, scores = random.integers(0, 3, 40), random.dirichlet([1, 1, 1], 40)
    config = """
        model_specs { label_key: "label" prediction_key: "scores" }
        slicing_specs {}
        slicing_specs { feature_keys: "size" }
        metrics_specs { metrics { class_name: "MultiClassConfusionMatrixPlot" } }
        metrics_specs {
          binarize { class_ids { values: [0, 2] } top_k_list { values: 2 } }
          metrics { class_name: "Recall" threshold { value_threshold { lower_bound {} } } }
        }
        options { min_slice_size { value: 5 } }
    """
    columns = {"label": label.tolist(), "scores": scores.tolist(), "size": [7] + [10] * 39}
    evaluation = Evaluation.load(stock.evaluate(tmp_path, config, columns))
    frame = evaluation.frame()
    assert set(frame.slice) == {"Overall", "size=10"}
    assert frame[frame.metric == "recall"].class_name.tolist() == ["0", "2"] * 2
    assert "recall[top_k=2]" in evaluation.overall()
    expected = sklearn_metrics.f1_score(label, scores.argmax(axis=1), average=None)
    assert frame[frame.metric == "per_class_report.f1"].value.tolist() == pytest.approx(expected)
    # TFMA fails a threshold on a slice that it hid.
    assert evaluation.blessed is False
    assert "is hidden by min_slice_size on size=7" in evaluation.reason
    assert "1 slice below min_slice_size" in evaluation.html()


def test_our_evaluator_writes_both_files(own_run):
    content = json.loads((own_run / "results.json").read_text(), parse_constant=refuse)
    assert content["verdict"]["blessed"] is False
    assert content["verdict"]["reason"] == (
        "categorical_accuracy is 0.5 on region=N, and must be at least 0.6."
    )
    assert {
        c["metric"]: (c["status"], c["slices_checked"]) for c in content["verdict"]["checks"]
    } == {
        "categorical_accuracy": ("failed", 3),
        "macro_f1": ("passed", 3),
        "perplexity": ("passed", 3),
    }
    assert [model["is_baseline"] for model in content["models"]] == [False, True]
    assert "Not blessed" in (own_run / "report.html").read_text(encoding="utf-8")

    frame = tfx_bridge.load_metrics(own_run)
    assert not frame.duplicated(IDENTITY).any()
    recall = frame.query("slice == 'Overall' and metric == 'by_word.recall' and not is_baseline")
    assert recall[["class_name", "value", "change"]].values.tolist() == [
        ["1", 1.0, 1.0],
        ["2", 0.0, 0.0],
        ["3", 1.0, 0.0],
    ]
    assert tfx_bridge.load_metrics(own_run, per_class=False).class_name.isna().all()


def test_the_code_in_the_docs_runs(own_run):
    names = {"evaluation_uri": str(own_run)}
    for block in python_blocks("docs/reference/report.md"):
        exec(block, names)
    assert names["by_slice"].loc["Overall", "categorical_accuracy"] == pytest.approx(2 / 3)
