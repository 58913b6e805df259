"""Baselines whose class_names, or whose kind of prediction, differ from the candidate's."""

import numpy as np
import pytest
import tensorflow as tf

from tests.evaluation import support
from tests.evaluation.gate.cases import with_record
from tests.evaluation.support import confident, config, metric, no_worse, rows_of
from tests.evaluation.without_beam import evaluate
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

NEW, OLD = ["cat", "dog", "owl"], ["owl", "cat", "dog"]
GOLD, GUESS = ["cat", "dog", "owl", "owl"], ["cat", "dog", "dog", "owl"]
METRICS = config(no_worse(), metric("ClassRecall", class_name="owl"))
SPECS = {"text": tf.io.FixedLenFeature([], tf.string), "id": tf.io.FixedLenFeature([], tf.int64)}
SPECS |= {name: tf.io.FixedLenFeature([3], tf.float32) for name in ("new", "old")}
SPECS["old_id"] = SPECS["id"]


def ids(names, order):
    return [order.index(name) for name in names]


ROWS = rows_of(
    text=GOLD,
    id=ids(GOLD, NEW),
    new=confident(ids(GUESS, NEW), 3),
    old=confident(ids(GOLD, OLD), 3),
    old_id=ids(GOLD, OLD),
)


def run_transform(folder, order):
    def preprocessing_fn(raw):
        listed = tf.argmax(raw["text"][:, None] == tf.constant(order), axis=1)
        return {**raw, "listed": listed}

    return support.transform(folder, preprocessing_fn, SPECS, ROWS)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return [run_transform(tmp_path_factory.mktemp("run"), order) for order in (NEW, OLD)]


def compare(folder, runs, key, *, side="raw", old=None, baseline=None, label=None, run=1):
    baseline = baseline or support.echo_model(folder / "old", old=[3])
    inputs = {
        "examples": getattr(runs[0], side or "raw"),
        "model": support.echo_model(folder / "new", new=[3]),
    }
    inputs |= {"transform_graph": runs[0].graph} if side else {}
    inputs["baseline_model"] = with_record(
        baseline, runs[run], old or LabelTransform(key, class_names=OLD)
    )
    return evaluate(folder, METRICS, label or LabelTransform(key, class_names=NEW), **inputs)


@pytest.mark.parametrize(
    ("key", "side"),
    [
        (k, side)
        for k in ("text", "id", "listed")
        for side in ("raw", "examples", None)
        if side or k != "listed"
    ],
)
def test_a_baseline_is_scored_in_its_own_order(tmp_path, runs, key, side):
    result = compare(tmp_path, runs, key, side=side)
    assert result.slices("baseline")[()] == {"categorical_accuracy": 1, "class_recall/owl": 1}
    assert result.slices("candidate")[()] == {"categorical_accuracy": 0.75, "class_recall/owl": 0.5}
    assert result.blessed is False


def test_a_baseline_may_give_ids_beside_a_candidate_s_scores(tmp_path, runs):
    old = LabelTransform("id", class_names=OLD, prediction="ids")
    baseline = support.ids_model(tmp_path / "old", "old_id", shape=[])
    result = compare(tmp_path, runs, "id", old=old, baseline=baseline)
    assert result.slices("candidate", diff=True)[()]["categorical_accuracy"] == -0.25
    assert [label["scores"] for label in result.details["labels"]] == ["probabilities", "ids"]


def test_what_cannot_be_shown_fair_is_refused(tmp_path, runs):
    with pytest.raises(BridgeError, match="numbers the classes as this one does"):
        compare(tmp_path / "a", runs, "listed", run=0)
    with pytest.raises(BridgeError, match="has 'Owl', and the rows have 'owl'"):
        compare(tmp_path / "b", runs, "id", old=LabelTransform("id", class_names=["Owl", *OLD[1:]]))


def test_a_model_s_record_overrides_another_order_and_no_record_is_noted(tmp_path, runs):
    label, inputs = LabelTransform("id", class_names=NEW), {"examples": runs[0].raw}
    model = with_record(
        support.echo_model(tmp_path / "a", old=[3]), runs[0], LabelTransform("id", class_names=OLD)
    )
    assert evaluate(tmp_path, METRICS, label, model=model, **inputs)["categorical_accuracy"] == 1
    new, old = (support.echo_model(tmp_path / name, new=[3]) for name in "bc")
    notes = evaluate(tmp_path, METRICS, label, model=new, baseline_model=old, **inputs).details[
        "notes"
    ]
    assert np.char.find(notes, "no record of its class_names").max() >= 0
