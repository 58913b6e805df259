"""Runs the README's wiring and the Evaluator's pages, through LocalDagRunner."""

import pytest
import tensorflow as tf
import tensorflow_transform as tft

from tests.docs_code import python_blocks
from tests.evaluation.support import Result
from tests.training.support import Workspace
from tfx_bridge.components import Evaluator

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
    exec(python_blocks("README.md")[0], page)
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
    for name in ("docs/reference/labels.md", "docs/moving-from-stock.md"):
        exec("\n".join(python_blocks(name)), page)
    assert next(iter(page["dense"])).numpy().tolist() == [[0, 0, 1], [0, 0, 0]]
    assert page["Evaluator"] is Evaluator
