"""The tutorial's two files, copied from its page and run as it says."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.docs_code import python_blocks
from tfx_bridge.report import Evaluation


def test_from_a_spreadsheets_csv_to_a_pushed_model(tmp_path):
    for name, code in zip(("pipeline", "module"), python_blocks("docs/tutorial.md"), strict=True):
        assert "tfx_bridge.pipelines" not in code
        (tmp_path / f"{name}.py").write_text(code)
    random = np.random.default_rng(0)
    with (tmp_path / "my table.csv").open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(["Has left?", "Größe (m²)", "plan", "note"])
        for row in range(400):
            size, plan = random.normal(), random.choice(["basic", "pro, yearly", ""])
            label = "" if row == 7 else "01" if size + (plan == "basic") > 0.8 else "None"
            table.writerow([label, "" if row % 20 == 0 else size, str(plan), f"line\nbreak {row}"])

    command = [sys.executable, "pipeline.py", "my table.csv", "Has left?"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    *_, verdict, report = run.stdout.splitlines()
    assert "Leaving out 1 rows" in run.stdout
    assert verdict.startswith("Blessed. ") and "95% interval" in verdict
    evaluation = Evaluation.load(Path(report.removeprefix("The report is ")))
    assert evaluation.overall()["categorical_accuracy"] > 0.9
    assert set(evaluation.worst_examples().label) == {"01", "None"}
    (pushed,) = (tmp_path / "output/serving").iterdir()
    model = tf.saved_model.load(str(pushed))
    assert model.signatures["class_names"]()["names"].numpy().tolist() == [b"None", b"01"]
