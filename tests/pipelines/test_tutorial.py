"""The tutorial's code, copied from its page and run as it says."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from tests.docs_code import python_blocks
from tfx_bridge.data import read_table
from tfx_bridge.report import Evaluation

PIPELINE, MODULE, NEXT_MONTH = python_blocks("docs/tutorial.md")
FIRST_ID = 2**53 + 1


def write_table(path, seed, name, classes):
    """As a spreadsheet saves it. Only the second month lacks some visits."""
    random = np.random.default_rng(seed)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file, delimiter=";")
        table.writerows([["Customers"], [], [name, "Größe (m²)", "plan", "note", "id", "visits"]])
        for row in range(400):
            size, plan = random.normal(), random.choice(["basic", "pro; yearly", ""])
            label = "" if (seed, row) == (0, 7) else classes[int(size + (plan == "basic") > 0.8)]
            size = "#N/A" if row % 20 == 0 else str(size).replace(".", ",")
            visits = "" if seed and row % 9 == 0 else row % 5
            table.writerow([label, size, plan, f"line\nbreak {row}", FIRST_ID + row, visits])


@pytest.mark.parametrize(("label", "classes"), [("Has left?", ("None", "01")), ("y", ("0", "1"))])
def test_from_a_spreadsheets_csv_to_next_months_scores(tmp_path, monkeypatch, label, classes):
    assert "tfx_bridge.pipelines" not in PIPELINE + MODULE
    monkeypatch.chdir(tmp_path)
    Path("pipeline.py").write_text(PIPELINE)
    Path("module.py").write_text(MODULE)
    write_table(Path("my table.csv"), 0, label, classes)
    write_table(Path("next_month.csv"), 1, label, classes)

    command = [sys.executable, "pipeline.py", "my table.csv", label, classes[1]]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    *_, verdict, report = run.stdout.splitlines()
    assert "Leaving out 1 rows" in run.stdout
    assert verdict.startswith("Blessed. ") and "95% interval" in verdict
    evaluation = Evaluation.load(Path(report.removeprefix("The report is ")))
    assert evaluation.overall()["categorical_accuracy"] > 0.9
    assert set(evaluation.worst_examples().label) == set(classes)
    assert evaluation.content["weak_slices"][0]["features"] > 0
    assert not any({label, "id"} & set(each) for each in evaluation.weak_slices().features)
    first = next(tf.data.TFRecordDataset("output/data/rows.tfrecord").as_numpy_iterator())
    assert tf.train.Example.FromString(first).features.feature["id"].int64_list.value == [FIRST_ID]

    names = {"__name__": "tutorial", "__file__": "pipeline.py"}
    exec(PIPELINE + NEXT_MONTH.replace("churned", label), names)
    table = read_table("next_month.csv")
    names["write_examples"](table, "next_month.tfrecord")
    model = tf.saved_model.load(str(names["pushed"]))
    assert model.signatures["class_names"]()["names"].numpy().astype(str).tolist() == list(classes)
    examples = next(iter(tf.data.TFRecordDataset("next_month.tfrecord").batch(len(table))))
    scores = model.signatures["serving_default"](examples)["scores"][:, 1]
    auc = roc_auc_score(table[label].astype(str) == classes[1], scores)
    assert names["evaluation"].overall()["auc"] == pytest.approx(auc, abs=1e-3)
    assert "pro; yearly" in names["evaluation"].frame().to_string()
