"""Worst examples through the whole executor: with no label transform, and on other runners."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import special

from tests.docs_code import ROOT
from tests.evaluation import support
from tests.evaluation.support import config, echo_model, evaluate_scores, metric, rows_of
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.standalone import evaluate_saved_model
from tfx_bridge.report import Evaluation

RANDOM = np.random.default_rng(0)
LOGITS, IDS = RANDOM.normal(size=(60, 3)).astype("f4"), RANDOM.integers(3, size=60)
SHARES, IS_FIRST = special.softmax(LOGITS, 1), IDS == 0
LOSS = -np.log(SHARES[np.arange(60), IDS])
BINARY_LOSS = np.logaddexp(0, np.where(IS_FIRST, -1, 1) * LOGITS[:, 0])
FOUR = {"worst_examples": 4}


@pytest.mark.parametrize(
    ("chosen", "y", "scores", "losses", "chart"),
    [
        (metric("SparseCategoricalAccuracy"), IDS, SHARES, LOSS, None),
        (metric("CategoricalAccuracy"), np.eye(3)[IDS], SHARES, LOSS, None),
        (metric("SparseCategoricalCrossentropy", from_logits=True), IDS, LOGITS, LOSS, None),
        (metric("SparseCategoricalAccuracy"), IDS, LOGITS, LOGITS.argmax(1) != IDS, None),
        (metric("AUC"), IS_FIRST, special.expit(LOGITS[:, :1]), BINARY_LOSS, "curves"),
        (
            metric("BinaryCrossentropy", from_logits=True),
            IS_FIRST,
            LOGITS[:, :1],
            BINARY_LOSS,
            "curves",
        ),
        (metric("BinaryAccuracy"), IS_FIRST, LOGITS[:, :1], BINARY_LOSS, "curves"),
        (metric("MeanSquaredError"), IDS, LOGITS[:, :1], abs(IDS - LOGITS[:, 0]), "scatter"),
    ],
)
def test_with_no_label_transform(tmp_path, chosen, y, scores, losses, chart):
    properties = {"engine": "bridge", **FOUR}
    metrics = config(chosen, label_key="y")
    result = evaluate_scores(tmp_path, metrics, None, scores, y=y, properties=properties)
    evaluation = Evaluation.load(result.uri)
    frame, expected = evaluation.worst_examples(), np.argsort(-1.0 * losses, kind="stable")[:4]
    assert frame.place.tolist() == expected.tolist()
    assert frame.loss.tolist() == approx(1.0 * losses[expected], rel=1e-5)
    assert [chart in each for each in evaluation.content["charts"]] == ([True] if chart else [])


@pytest.fixture(scope="module")
def repeated(tmp_path_factory):
    """Three files of which each has every row twice, so that only the place decides ties."""
    folder = tmp_path_factory.mktemp("repeated")
    rows = [row for row in rows_of(scores=SHARES, y=IDS, secret=["<b>x"] * 60) * 2 for _ in "abc"]
    examples = support.write_examples(folder / "rows", rows, shards=3)
    return {"examples": examples, "model": echo_model(folder / "model", scores=[3])}


def standalone(inputs, output, **arguments):
    model, examples = inputs["model"].uri, inputs["examples"].uri
    evaluate_saved_model(model, examples, LabelTransform("y"), output, **arguments)
    return Evaluation.load(output)


@pytest.mark.parametrize("thresholds_on", ["value", "interval"])
def test_several_workers_find_the_same_rows(tmp_path, repeated, thresholds_on):
    two = [
        "--runner=FnApiRunner",
        "--direct_num_workers=2",
        "--direct_running_mode=multi_threading",
    ]
    options = {"worst_examples": 9, "thresholds_on": thresholds_on, "max_batch_bytes": 20_000}
    alone = standalone(repeated, tmp_path / "alone", worst_examples=9).worst_examples()
    shared = standalone(repeated, tmp_path / "shared", beam_args=two, **options).worst_examples()
    first = LOSS.argmax()
    assert alone.place.tolist()[:6] == [first, first + 60] * 3
    assert alone.equals(shared)


def test_rows_that_passed_through_tfmas_extractors_are_found_again(tmp_path, repeated):
    module = tmp_path / "hooks.py"
    module.write_text(
        "from tensorflow_model_analysis import default_extractors as custom_extractors"
    )
    run = (tmp_path, config("CategoricalCrossentropy"), LabelTransform("y"))
    plain, hooked = (
        Evaluation.load(support.evaluate(*run, properties=each, **repeated).uri).worst_examples()
        for each in (FOUR, FOUR | {"module_file": str(module)})
    )
    assert plain.equals(hooked)


def test_no_row_is_copied_unless_asked_for_and_none_outlives_its_run(tmp_path, repeated):
    def files_with_a_row():
        return {path.name for path in tmp_path.iterdir() if b"secret" in path.read_bytes()}

    standalone(repeated, tmp_path, worst_examples=1)
    assert files_with_a_row() == {"worst_examples.json", "report.html"}
    assert standalone(repeated, tmp_path).worst_examples().empty
    assert files_with_a_row() == set()


def test_the_stored_format_opens_and_a_newer_one_is_refused(tmp_path):
    folder = Path(shutil.copytree(ROOT / "tests/fixtures/evaluation_v1", tmp_path / "evaluation"))
    path = Path(shutil.copy(ROOT / "tests/fixtures/worst_examples_v1/worst_examples.json", folder))
    evaluation = Evaluation.load(folder)
    row = evaluation.worst_examples().iloc[0]
    assert (row.label, row.prediction, row.got_worse) == (["cat", "dog"], ["cat", "eel"], True)
    assert "Examples that got worse" in evaluation.html()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(BridgeError, match="format version 2"):
        evaluation.worst_examples()
