"""The language-model pipeline gives the same results locally, on Vertex and under kfp.local.

Every remote task runs in a process of its own, and the two remote runs go on side by side.
"""

import functools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow_model_analysis as tfma
from kfp import compiler
from tfx import v1 as tfx

from tests.deploy.results import assert_same_bundle, assert_same_metrics, overall_metrics
from tests.deploy.vertex_replay import Replay, call_entrypoint, run_command
from tests.pipelines.samples import story
from tfx_bridge.kubeflow import to_kfp_pipeline
from tfx_bridge.pipelines.language_model.data import read_corpus
from tfx_bridge.pipelines.language_model.pipeline import Options, create_pipeline
from tfx_bridge.pipelines.locations import Locations
from tfx_bridge.report import Evaluation
from tfx_bridge.vertex import compile_job

# Beam shuffles rows differently each time. With all of them in one batch, training does not care.
TINY = {"epochs": 2, "batch_size": 1000, "dropout": 0.0, "embedding_size": 4, "lstm_units": 4}
RUN_UNDER_KFP_LOCAL = """
import sys
from kfp import components, local
sys.executable = sys.argv[3]
local.init(local.SubprocessRunner(use_venv=False), pipeline_root=sys.argv[2])
components.load_component_from_file(sys.argv[1])()
"""


class Runs:
    def __init__(self, folder, python):
        self.folder, self.python = folder, python
        (folder / "story.txt").write_text(story(120), encoding="utf-8")
        read_corpus(folder / "story.txt").records.write(str(folder / "data"))
        self.job = compile_job(self.pipeline("vertex"), image="image")
        kfp_pipeline = to_kfp_pipeline(self.pipeline("kfp", pushed_baseline=True), image="image")
        compiler.Compiler().compile(kfp_pipeline, str(folder / "kfp.yaml"))
        self.replay = Replay(functools.partial(run_command, python))
        with ThreadPoolExecutor() as pool:
            vertex = pool.submit(self.replay.run, self.job)
            kfp = pool.submit(self._run_under_kfp_local)
            local = self.pipeline("local", metadata_path=str(folder / "mlmd.sqlite"))
            tfx.orchestration.LocalDagRunner().run(local)
            self.vertex = vertex.result()
            kfp.result()

    def pipeline(self, name, metadata_path=None, **options):
        places = (self.folder / part for part in ("data", f"{name}/root", f"{name}/serving"))
        locations = Locations(*map(str, places), metadata_path)
        return create_pipeline(locations, Options(**TINY, **options))

    def _run_under_kfp_local(self):
        arguments = [self.folder / "kfp.yaml", self.folder / "kfp/root", self.python]
        done = subprocess.run(
            [sys.executable, "-c", RUN_UNDER_KFP_LOCAL, *arguments], capture_output=True, text=True
        )
        assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]

    def output(self, runner, node, key):
        pattern = {
            "local": f"{node}/{key}/*",
            "vertex": f"run-1/{node}/{key}",
            "kfp": f"*/{node.lower()}/{key}",
        }[runner]
        (found,) = (self.folder / runner / "root").glob(pattern)
        return str(found)


@pytest.fixture(scope="module")
def runs(tmp_path_factory, task_python):
    return Runs(tmp_path_factory.mktemp("same-results"), task_python)


@pytest.mark.parametrize("runner", ["vertex", "kfp"])
def test_the_bridge_gives_the_local_bundle(runs, runner):
    uris = (runs.output(name, "TransformedExampleBridge", "bundle") for name in (runner, "local"))
    assert_same_bundle(*uris)


@pytest.mark.parametrize("runner", ["vertex", "kfp"])
def test_the_evaluator_gives_the_local_metrics_and_the_model_is_pushed(runs, runner):
    assert_same_metrics(
        *(runs.output(name, "Evaluator", "evaluation") for name in (runner, "local"))
    )
    assert os.listdir(runs.output(runner, "Evaluator", "blessing")) == ["BLESSED"]
    assert list((runs.folder / runner / "serving").glob("language-model/*/saved_model.pb"))


def test_kfp_shows_the_metrics_and_the_report(runs):
    evaluation = Path(runs.output("kfp", "Evaluator", "evaluation"))
    reported = json.loads((evaluation.parent / "executor_output.json").read_text())["artifacts"]
    (metrics,), (report,) = reported["metrics"]["artifacts"], reported["report"]["artifacts"]
    expected = overall_metrics(runs.output("local", "Evaluator", "evaluation"))
    for name in ("perplexity", "example_count"):
        np.testing.assert_allclose(metrics["metadata"][name], expected[name], rtol=1e-4)
    assert Path(report["uri"]).read_bytes() == (evaluation / "report.html").read_bytes()


def test_vertex_shows_the_metrics_and_the_report(runs):
    (metrics,), (report,) = (runs.vertex["Evaluator"][key] for key in ("metrics", "report"))
    titles = [each["type"]["schemaTitle"] for each in (metrics, report)]
    assert titles == ["system.Metrics", "system.HTML"]
    evaluation = Evaluation.load(runs.output("vertex", "Evaluator", "evaluation"))
    assert metrics["metadata"] == evaluation.overall() | {"blessed": 1}
    assert Path(report["uri"]).read_text() == evaluation.html()
    run = evaluation.content["run"]
    assert (run["pipeline"], run["run"], run["span"]) == ("language-model", "run-1", 0)


def test_on_vertex_the_second_run_has_the_first_as_its_baseline(runs):
    (first_model,) = runs.vertex["Trainer"]["model"]
    runs.replay.run_command = call_entrypoint
    cached = [name for name in runs.vertex if name != "Evaluator" and "resolver" not in name]
    second = runs.replay.run(runs.job, cached)
    (blessing,) = second["Evaluator"]["blessing"]
    assert blessing["metadata"]["baseline_model_id"] == first_model["name"]
    assert tfma.load_validation_result(second["Evaluator"]["evaluation"][0]["uri"]).validation_ok
    assert len(Evaluation.load(second["Evaluator"]["evaluation"][0]["uri"]).content["history"]) == 1
