"""Trainer and Tuner as training jobs, inside a replayed Vertex pipeline. Only the API is faked."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest
from google.cloud.aiplatform import gapic
from tfx import v1 as tfx

from tests.deploy import nodes, small_pipeline, training_module
from tests.deploy.vertex_replay import Replay, call_entrypoint, run_command
from tfx_bridge.bundle import load_model_record
from tfx_bridge.components import Trainer, vertex
from tfx_bridge.errors import BridgeError
from tfx_bridge.vertex import compile_job

keys = tfx.extensions.google_cloud_ai_platform
POOL = {
    "machine_spec": {"machine_type": "n1-standard-4"},
    "replica_count": 1,
    "container_spec": {"image_uri": "registry/image:1"},
}
JOB = {"project": "my-project", "job_spec": {"worker_pool_specs": [POOL]}}
REGION = {keys.VERTEX_REGION_KEY: "europe-west4"}


class FakeJobService:
    """Takes a CustomJob as the real client would, and runs its first replica's command."""

    def __init__(self, python):
        self.python = python
        self.parents = []

    def create_custom_job(self, parent, custom_job):
        self.parents.append(parent)
        container = gapic.CustomJob(custom_job).job_spec.worker_pool_specs[0].container_spec
        assert container.image_uri == "registry/image:1"
        run_command(self.python, [*container.command, *container.args])
        return gapic.CustomJob(name=f"{parent}/customJobs/1")

    def get_custom_job(self, name, **_):
        return gapic.CustomJob(name=name, state=gapic.JobState.JOB_STATE_SUCCEEDED)


@pytest.fixture(scope="module")
def replayed(tmp_path_factory, task_python):
    folder = tmp_path_factory.mktemp("training-jobs")
    small_pipeline.write_rows(folder / "data", train=30, eval=10)
    start = small_pipeline.up_to_bridge(folder / "data")
    transform, bridge = start[-2:]
    note = nodes.Echo(text="from upstream")
    inputs = {
        "bundle": bridge.outputs["bundle"],
        "post_transform_stats": transform.outputs["post_transform_stats"],
        "pre_transform_stats": transform.outputs["pre_transform_stats"],
        "extra_inputs": {"note": note.outputs["out"]},
    }
    run_fn = f"{training_module.__name__}.run_fn"
    in_task = Trainer(run_fn=run_fn, **inputs).with_id("in-task")
    in_job = vertex.Trainer(
        run_fn=run_fn, custom_config={keys.TRAINING_ARGS_KEY: JOB, **REGION}, **inputs
    ).with_id("in-job")
    tuner = vertex.Tuner(
        module_file=training_module.__file__,
        custom_config={keys.experimental.TUNING_ARGS_KEY: JOB, "folder": str(folder), **REGION},
        **inputs,
    )
    pipeline = small_pipeline.pipeline_of([*start, note, in_task, in_job, tuner], folder)
    service = FakeJobService(task_python)
    with mock.patch.object(gapic, "JobServiceClient", return_value=service):
        outputs = Replay(call_entrypoint).run(compile_job(pipeline, image="registry/image:1"))
    assert service.parents == ["projects/my-project/locations/europe-west4"] * 2
    return folder, outputs


def assert_all_inputs_arrived(seen, *, in_this_process):
    assert (seen.pop("pid") == os.getpid()) == in_this_process
    assert seen == {"rows": 30, "post": 40, "pre": 30, "extra": "from upstream"}


@pytest.mark.parametrize("trainer", ["in-task", "in-job"])
def test_the_trainer_gets_its_inputs_and_its_properties_come_back(replayed, trainer):
    (model,) = replayed[1][trainer]["model"]
    expected = {"an_int": 7, "a_float": 0.25, "a_string": "é", "a_bool": 1}
    assert {name: model["metadata"][name] for name in expected} == expected
    seen = json.loads(model["metadata"]["seen"])
    assert_all_inputs_arrived(seen, in_this_process=trainer == "in-task")
    assert load_model_record(model["uri"]).label_transforms[0].depth == 3


def test_the_tuner_gets_its_inputs_and_its_result_comes_back(replayed):
    folder, outputs = replayed
    assert_all_inputs_arrived(json.loads((folder / "seen.json").read_text()), in_this_process=False)
    (best,) = outputs["Tuner"]["best_hyperparameters"]
    written = json.loads(Path(best["uri"], "best_hyperparameters.txt").read_text())
    assert written["values"] == {"width": 2}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "'project' and 'job_spec'"),
        ({keys.TRAINING_ARGS_KEY: JOB}, "region"),
        ({keys.TRAINING_ARGS_KEY: {"project": "p"}, **REGION}, "image_uri"),
        ({keys.TRAINING_ARGS_KEY: {"project": "p", "worker_pool_specs": [{}]}, **REGION}, "image"),
    ],
)
def test_a_job_that_could_not_run_is_refused_when_the_pipeline_is_built(config, message):
    examples = tfx.dsl.Channel(type=tfx.types.standard_artifacts.Examples)
    with pytest.raises(BridgeError, match=message):
        vertex.Trainer(examples=examples, run_fn="a.b", custom_config=config)
