"""Runs the code of the pages about the Bridge and training."""

import types

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_model_analysis.proto import config_pb2

from tests.docs_code import python_blocks
from tfx_bridge import load_metrics
from tfx_bridge.bundle.model_record import write_model_record
from tfx_bridge.components import Evaluator


def test_statistics_in_the_trainer(main_run, tmp_path, monkeypatch):
    wiring, module = python_blocks("docs/recipes/statistics-in-the-trainer.md")
    monkeypatch.chdir(tmp_path)
    # As Keras does on a GPU. The examples have string features.
    monkeypatch.setattr("keras.Model._resolve_auto_jit_compile", lambda model: True)
    (tmp_path / "model.py").write_text(module)
    workspace = main_run.workspace
    *sources, transform = workspace.transform_nodes("preprocessing_fn")
    page = {"transform": transform}
    exec(wiring, page)
    # In the same pipeline, so that Transform comes from the cache.
    bridge, trainer = page["bridge"].with_id("RecipeBridge"), page["trainer"].with_id("Recipe")
    metrics = [{"class_name": "CategoricalCrossentropy"}]
    evaluator = Evaluator(
        bundle=bridge.outputs["bundle"],
        model=trainer.outputs["model"],
        eval_config=config_pb2.EvalConfig(metrics_specs=[{"metrics": metrics}]),
    )
    workspace.run("main", [*sources, transform, bridge, trainer, evaluator])

    model = workspace.artifacts("main", "Recipe")["model"]
    assert [model.custom_properties[name].int_value for name in ("steps", "rows")] == [4, 150]
    # Three words and two buckets, in the model and in the Evaluator, which agrees with Keras.
    serve = tf.saved_model.load(f"{model.uri}/Format-Serving").signatures["serving_default"]
    assert [scores.shape[-1] for scores in serve.structured_outputs.values()] == [5]
    frame = load_metrics(workspace.artifacts("main", "Evaluator")["evaluation"].uri)
    (loss,) = frame[frame["metric"] == "categorical_crossentropy"]["value"]
    assert loss == pytest.approx(model.custom_properties["loss"].double_value, rel=1e-5)


def test_the_reference_pages(main_run, workspace, tmp_path):
    page = {"transform": workspace.transform_nodes()[-1], "bundle_uri": main_run.bundle.uri}
    for block in python_blocks("docs/reference/bridge.md"):
        exec(block, page)
    assert page["weights"]["1"] == 5.0
    assert (page["resolver"].id, page["newest"].id) == ("LatestTransform", "LatestBundle")

    tuning, compiling, starting = python_blocks("docs/reference/training.md")
    page["bundle"] = bundle = main_run.all_kinds.for_output("padded")
    exec(tuning + compiling, page)
    assert set(page["tuner"].inputs) == {"bundle", "previous"}
    trained = page["model"]
    trained.fit(bundle.dataset("train", 50).map(lambda x, y, w: (x["zero_based"], y, w)), verbose=0)
    trained.export(str(tmp_path / "base/Format-Serving"), verbose=False)
    write_model_record(tmp_path / "base", bundle)

    page["fn_args"] = types.SimpleNamespace(
        base_model=str(tmp_path / "base/Format-Serving"), bundle=bundle
    )
    exec(compiling + starting, page)
    for ours, theirs in zip(page["model"].get_weights(), trained.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)
