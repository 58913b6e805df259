"""Runs the README's wiring and the Evaluator's pages, through LocalDagRunner."""

import json
from pathlib import Path

import pytest
import tensorflow as tf
import tensorflow_transform as tft
from tfx import v1 as tfx

from tests.docs_code import python_blocks
from tests.evaluation.support import (
    TYPES,
    Result,
    dense_model,
    evaluate,
    ids_model,
    rows_of,
    write_examples,
)
from tests.training.support import Workspace
from tfx_bridge.components import Evaluator
from tfx_bridge.report import Evaluation

MODEL = """
import tensorflow as tf

def run_fn(fn_args):
    depth = fn_args.bundle.num_classes

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def uniform(examples):
        return tf.fill([tf.shape(examples)[0], 6, depth], 1 / depth)

    tf.saved_model.save(tf.Module(), fn_args.serving_model_dir, uniform)
"""


def preprocessing_fn(raw):
    words = tf.strings.split(raw["text"][:, 0])
    ids = 1 + tft.compute_and_apply_vocabulary(words, num_oov_buckets=1, vocab_filename="words")
    return {"label_ids": ids.to_tensor(shape=[None, 6])}


def test_the_readme_and_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(MODEL)
    workspace = Workspace(tmp_path)
    raw, schema, transform = workspace.transform_nodes()
    transform.exec_properties["preprocessing_fn"] = f"{__name__}.preprocessing_fn"

    class ExampleGen:
        outputs = {"examples": raw.outputs["result"]}  # noqa: RUF012

    page = {"example_gen": ExampleGen, "transform": transform}
    wiring, reading = python_blocks("docs/recipes/transformed-labels-in-the-evaluator.md")
    exec(wiring.partition("evaluator = ")[0], page)
    exec(python_blocks("README.md")[1], page)
    with_bundle = page["evaluator"]
    exec(wiring, page)
    with_graph = page["evaluator"].with_id("WithGraph")
    page["eval_config"].slicing_specs.pop()
    transformed = Evaluator(
        bundle=page["bridge"].outputs["bundle"],
        model=page["trainer"].outputs["model"],
        eval_config=page["eval_config"],
    ).with_id("Transformed")
    evaluators = [with_bundle, with_graph, transformed]
    workspace.run("docs", [raw, schema, transform, page["bridge"], page["trainer"], *evaluators])

    for node in evaluators:
        outputs = workspace.artifacts("docs", node.id)
        result = Result(outputs["evaluation"].uri, outputs["blessing"])
        # Padding, four words and a bucket.
        assert result["perplexity"] == pytest.approx(6)
        assert result.blessed
    page["evaluation_uri"] = result.uri
    exec(reading, page)
    assert "perplexity" in set(page["metrics"]["metric"])


def test_the_reference_pages():
    page = {}
    for name in (
        "docs/reference/labels.md",
        "docs/reference/sequences-and-lists.md",
        "docs/moving-from-stock.md",
    ):
        exec("\n".join(python_blocks(name)), page)
    assert next(iter(page["dense"])).numpy().tolist() == [[0, 0, 1], [0, 0, 0]]
    assert page["Evaluator"] is Evaluator


def run_recipe(folder, name, rows, model):
    """Runs the executor of a page's Evaluator with what the component holds."""
    page = {
        "examples": tfx.dsl.Channel(type=TYPES.Examples),
        "model": tfx.dsl.Channel(type=TYPES.Model),
    }
    exec("\n".join(python_blocks(f"docs/recipes/{name}.md")), page)
    inputs = {"examples": write_examples(folder / "rows", rows), "model": model}
    properties = page["evaluator"].exec_properties
    return Evaluation.load(
        evaluate(folder, page["eval_config"], properties=properties, **inputs).uri
    )


def passed(evaluation):
    checks = json.loads(Path(evaluation.uri, "results.json").read_text())["verdict"]["checks"]
    assert {each["status"] for each in checks} == {"passed"}
    return {each["metric"] for each in checks}


def test_the_recipe_for_tagging(tmp_path):
    gold, given = [[1, -100, 2, 0], [3, 0, 1, 2]], [[1, 4, 2, 0], [3, 0, 1, 2]]
    rows = rows_of(
        tags=gold * 2, given=[*given, given[0], [3, 0, 1, 0]], language=["de", "de", "en", "en"]
    )
    found = run_recipe(tmp_path, "tagging", rows, ids_model(tmp_path / "model", shape=[4]))
    assert found.overall()["entity_f1"] == pytest.approx(5 / 6)
    assert found.overall()["entity_f1/PER/recall"] == 0.75
    assert found.blessed
    assert passed(found) == {"entity_f1", "class_recall/B-LOC", "entity_f1/PER/recall"}
    assert "I-PER" in found.html()


def test_the_recipe_for_retrieval(tmp_path):
    def recommend(user):
        return tf.tile([["m1", "m2", "m3"]], [tf.size(user), 1])

    model = dense_model(tmp_path / "model", recommend, input_1=([None], tf.string))
    rows = rows_of(user_id=["a", "b"], watched=[["m1", "m9"], ["m8"]])
    found = run_recipe(tmp_path, "retrieval", rows, model)
    assert (found.overall()["hit_rate"], found.overall()["recall_at_k[top_k=3]"]) == (0.5, 0.25)
    assert passed(found) == {"ndcg[top_k=1]", "ndcg[top_k=3]"}
