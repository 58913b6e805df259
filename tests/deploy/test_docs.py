"""Runs the Python blocks of docs/deploy."""

import json

import pytest
from kfp import local
from tfx import v1 as tfx

from tests.deploy import nodes, small_pipeline
from tests.docs_code import ROOT, python_blocks
from tfx_bridge.beam_setup import complete_beam_args, package_wheel
from tfx_bridge.components import Evaluator
from tfx_bridge.executors import vertex


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_page(name, **scope):
    for block in python_blocks(f"docs/deploy/{name}.md"):
        exec(block, scope)
    return scope


def test_vertex(tmp_path):
    start = small_pipeline.up_to_bridge("gs://bucket/data")
    pipeline = tfx.dsl.Pipeline("mine", "gs://bucket/root", components=start)
    scope = run_page("vertex", pipeline=pipeline, transform=start[-2], bridge=start[-1])
    assert "tfx_bridge.executors.bridge.Executor" in (tmp_path / "job.json").read_text()
    assert scope["trainer"].executor_spec.executor_class is vertex.TrainerExecutor
    config = json.loads(scope["tuner"].exec_properties["custom_config"])
    assert config[scope["keys"].ENABLE_VERTEX_KEY] is True


def test_kubeflow(tmp_path, monkeypatch):
    monkeypatch.setattr(local.config.LocalExecutionConfig, "instance", None)
    (tmp_path / "old").mkdir()
    importer = tfx.dsl.Importer(str(tmp_path / "old"), tfx.types.standard_artifacts.Model)
    (tmp_path / "old/text").write_text("imported")
    describe = nodes.Describe(model=importer.outputs["result"])
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    run_page("kubeflow", pipeline=tfx.dsl.Pipeline("mine", "", components=[importer, describe]))
    assert (tmp_path / "pipeline.yaml").exists()
    (description,) = tmp_path.glob("kfp-outputs/*/describe/description")
    assert description.read_text().startswith("imported|")


def test_beam():
    start = small_pipeline.up_to_bridge("data")
    model = tfx.dsl.Channel(type=tfx.types.standard_artifacts.Model)
    evaluator = Evaluator(examples=start[0].outputs["examples"], model=model)
    scope = run_page("beam", components=start, evaluator=evaluator)
    assert "--runner=FnApiRunner" in start[0].executor_spec.beam_pipeline_args
    for args in (evaluator.executor_spec.beam_pipeline_args, scope["on_dataflow"]):
        assert f"--extra_package={package_wheel()}" in complete_beam_args(args)
