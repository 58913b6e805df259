"""Every component under BeamDagRunner and InteractiveContext."""

import builtins
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import StandardOptions
from tensorflow_model_analysis.proto import config_pb2
from tfx import v1 as tfx
from tfx.orchestration.beam.beam_dag_runner import BeamDagRunner
from tfx.orchestration.experimental.interactive.interactive_context import InteractiveContext

from tests.training.calls import calls
from tests.training.support import USER_CODE, importer, types
from tfx_bridge import LabelTransform, components
from tfx_bridge.beam_setup import local_beam_args
from tfx_bridge.errors import BridgeError, root_message


def every_component(workspace):
    """Yields each node before the next is made, as the cells of a notebook would."""
    raw, schema, _ = workspace.transform_nodes()
    yield from (raw, schema)
    transform = tfx.components.Transform(
        raw.outputs["result"],
        schema.outputs["result"],
        preprocessing_fn=f"{USER_CODE}.small_preprocessing_fn",
        custom_config={},
        disable_analyzer_cache=True,
    )
    resolver, bridge = components.TransformedExampleBridge.from_latest_transform(
        LabelTransform("label"), node_id="Transform"
    )
    resolver.add_upstream_node(transform)
    bundle = components.latest_bundle(pipeline_name="all")
    bundle.add_upstream_node(bridge)
    groups = components.GroupExamples(transform.outputs["transformed_examples"], key="label")
    (workspace.root / "size").write_text("16")
    size = importer("Size", workspace.root / "size", types.Integer)
    yield from (transform, resolver, bridge, bundle, groups, size)
    inputs = {
        "bundle": bundle.outputs["bundle"],
        "post_transform_stats": transform.outputs["post_transform_stats"],
        "extra_inputs": {"size": size.outputs["result"], "groups": groups.outputs["examples"]},
    }
    tuner = components.Tuner(tuner_fn=f"{USER_CODE}.tuner_fn", **inputs)
    trainer = components.Trainer(
        run_fn=f"{USER_CODE}.training_run_fn",
        hyperparameters=tuner.outputs["best_hyperparameters"],
        **inputs,
    )
    # A model that always says 0 is right on 10 of the 50 eval rows.
    threshold = {"value_threshold": {"lower_bound": {"value": 0.19}}}
    accuracy = {"class_name": "CategoricalAccuracy", "threshold": threshold}
    evaluator = components.Evaluator(
        bundle=bundle.outputs["bundle"],
        model=trainer.outputs["model"],
        eval_config=config_pb2.EvalConfig(metrics_specs=[{"metrics": [accuracy]}]),
    )
    yield from (tuner, trainer, evaluator)


def check_run(model, blessing):
    for function in ("tuner_fn", "run_fn"):
        (fn_args,) = calls[function]
        assert fn_args.bundle.label_counts("train").tolist() == [90, 10]
        assert fn_args.post_transform_stats.datasets[0].num_examples == 150
        assert fn_args.extra_inputs["size"][0].value == 16
        assert Path(fn_args.extra_inputs["groups"][0].uri, "Split-eval").is_dir()
    assert model.custom_properties["steps"].int_value == 4
    assert Path(blessing.uri, "BLESSED").exists()


def test_beam_dag_runner(workspace, monkeypatch):
    # It has no other way to name its runner, and the default one downloads a binary.
    monkeypatch.setattr(StandardOptions, "DEFAULT_RUNNER", "FnApiRunner")
    runner = BeamDagRunner()
    with pytest.raises(Exception, match="no completed") as failure:
        runner.run(workspace.pipeline("early", [components.latest_bundle()]))
    assert root_message(failure.value).startswith("The metadata store has no completed")

    runner.run(workspace.pipeline("all", list(every_component(workspace))))
    trainer, evaluator = (workspace.artifacts("all", node) for node in ("Trainer", "Evaluator"))
    check_run(trainer["model"], evaluator["blessing"])


def test_interactive_context(workspace, monkeypatch):
    monkeypatch.setattr(builtins, "__IPYTHON__", True, raising=False)
    context = InteractiveContext("all", str(workspace.root), workspace.config, local_beam_args())
    with pytest.raises(BridgeError, match="no completed"):
        context.run(components.latest_bundle())

    *_, trainer, evaluator = (context.run(node).component for node in every_component(workspace))
    (model,), (blessing,) = trainer.outputs["model"].get(), evaluator.outputs["blessing"].get()
    context.run(trainer)  # From the cache: run_fn is not called again.
    check_run(model.mlmd_artifact, blessing)
