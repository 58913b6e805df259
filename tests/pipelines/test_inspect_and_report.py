import re
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

from tests.pipelines import command
from tfx_bridge.data import save_dataset


def test_a_bundle(first_demo, capfd):
    summary = first_demo.summary
    bundle = command.printed_json(capfd, "inspect", summary["bundle"])
    text = command.in_this_process(capfd, "inspect", summary["bundle"]).stdout

    (label,) = bundle["labels"]
    assert (bundle["kind"], label["key"], label["ignore_id"]) == ("bundle", "label_ids", 0)
    assert len(label["class_names"]) == label["depth"] == summary["classes"]
    assert sum(label["counts"]["eval"]) == summary["eval_tokens"]
    assert re.search(rf"^train +{bundle['rows']['train']}$", text, re.MULTILINE)
    assert f"and {summary['classes'] - 10} more" in text


def test_a_bundle_whose_files_are_gone(first_demo, capfd, tmp_path):
    bundle = Path(shutil.copytree(first_demo.summary["bundle"], tmp_path / "bundle"))
    manifest = bundle / "bundle.json"
    manifest.write_text(manifest.read_text().replace("/transformed_examples/", "/deleted/"))

    result = command.in_this_process(capfd, "inspect", bundle)

    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r"tfx-bridge: error: .*/deleted/.* is gone.*\n", result.stderr)


def test_a_saved_dataset(capfd, tmp_path):
    save_dataset(tf.data.Dataset.range(1234), str(tmp_path))

    assert command.printed_json(capfd, "inspect", tmp_path)["rows"] == 1234
    assert re.search(r"rows +1,234\n", command.in_this_process(capfd, "inspect", tmp_path).stdout)


def test_an_evaluation(first_demo, capfd):
    summary = first_demo.summary
    evaluation = command.printed_json(capfd, "inspect", summary["evaluation"])
    text = command.in_this_process(capfd, "inspect", summary["report"]).stdout

    assert (evaluation["blessed"], evaluation["report"]) == (True, summary["report"])
    assert evaluation["metrics"]["perplexity"] == pytest.approx(summary["perplexity"])
    assert sum(s["token_count"] for s in evaluation["slices"].values()) == summary["eval_tokens"]
    assert re.search(rf"^token_count +{summary['eval_tokens']}$", text, re.MULTILINE)
    assert "part=middle" in text


def test_report_writes_the_page_again_or_elsewhere(first_demo, capfd, tmp_path):
    folder = Path(shutil.copytree(first_demo.summary["evaluation"], tmp_path / "évaluation [1]"))
    for name in ("report.html", "results.json"):
        (folder / name).unlink()
    elsewhere = tmp_path / "new" / "page.html"

    assert command.printed_json(capfd, "report", folder, "--output", elsewhere) == {
        "report": str(elsewhere)
    }
    assert not (folder / "report.html").exists()
    assert command.in_this_process(capfd, "report", folder).stdout == f"{folder}/report.html\n"
    assert (folder / "results.json").is_file()
    for page in (elsewhere, folder / "report.html"):
        assert page.read_bytes() == Path(first_demo.summary["report"]).read_bytes()
