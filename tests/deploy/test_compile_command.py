import json
import re
import shlex
import sys

import pytest
import yaml
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2

from tests.deploy.kfp_cluster import Cluster, api_server
from tests.docs_code import ROOT
from tfx_bridge.pipelines.cli import main

IMAGE = "registry/image:1"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compile_for(target, *more, root="gs://bucket/root"):
    return main(["compile", "--target", target, "--image", IMAGE, "--pipeline-root", root, *more])


def checked_containers(spec):
    """Parses a pipeline spec with the published proto, which refuses unknown fields."""
    json_format.ParseDict(spec, pipeline_spec_pb2.PipelineSpec())
    deployment = pipeline_spec_pb2.PipelineDeploymentConfig()
    json_format.ParseDict(spec["deploymentSpec"], deployment)
    tasks = spec["root"]["dag"]["tasks"]
    for task in tasks.values():
        component = spec["components"][task["componentRef"]["name"]]
        assert component["executorLabel"] in deployment.executors
        for key, source in task.get("inputs", {}).get("artifacts", {}).items():
            assert key in component["inputDefinitions"]["artifacts"]
            producer = tasks[source["taskOutputArtifact"]["producerTask"]]["componentRef"]["name"]
            outputs = spec["components"][producer]["outputDefinitions"]["artifacts"]
            assert source["taskOutputArtifact"]["outputArtifactKey"] in outputs
    containers = [e.container for e in deployment.executors.values() if e.HasField("container")]
    assert {container.image for container in containers} == {IMAGE}
    return containers


@pytest.mark.portable
@pytest.mark.parametrize(("pipeline", "tasks"), [("language-model", 8), ("classifier", 9)])
def test_vertex(pipeline, tasks, tmp_path, capsys):
    assert compile_for("vertex", "--pipeline", pipeline) == 0
    job = json.loads((tmp_path / f"{pipeline}.json").read_text())
    parsed = json_format.ParseDict(job, pipeline_spec_pb2.PipelineJob())
    assert parsed.runtime_config.gcs_output_directory == "gs://bucket/root"
    assert len(checked_containers(job["pipelineSpec"])) == tasks
    assert str(tmp_path) not in json.dumps(job)

    folder, uri = re.search(r"gcloud storage rsync (\S+) (\S+)", capsys.readouterr().out).groups()
    assert (tmp_path / folder / "train.tfrecord").stat().st_size > 0
    parameters = job["pipelineSpec"]["root"]["dag"]["tasks"]["ImportExampleGen"]["inputs"]
    assert uri in json.dumps(parameters)


@pytest.mark.parametrize(("pipeline", "tasks"), [("language-model", 9), ("classifier", 10)])
def test_kubeflow(pipeline, tasks, tmp_path):
    places = ["--data-root", "volume/data", "--serving-root", "volume/serving"]
    more = ["--pipeline", pipeline, "--output", "out/job.yaml", *places]
    assert compile_for("kubeflow", *more, root="minio://bucket/root") == 0
    text = (tmp_path / "out/job.yaml").read_text()
    assert len(checked_containers(yaml.safe_load(text))) == tasks
    titles = set(re.findall(r"schemaTitle: (\S+)", text))
    assert titles == {f"system.{x}" for x in ("Artifact", "Dataset", "Model", "Metrics", "HTML")}
    assert (tmp_path / "volume/data/eval.tfrecord").exists()


def test_the_command_for_kubeflow_puts_the_artifacts_under_the_root(tmp_path, capsys, monkeypatch):
    root = "minio://bucket/it's mine"
    places = ["--data-root", "data", "--serving-root", "serving"]
    assert compile_for("kubeflow", *places, root=root) == 0
    printed = shlex.split(capsys.readouterr().out.splitlines()[-1])
    page = (ROOT / "docs/deploy/kubeflow.md").read_text()
    documented = shlex.split(re.search(r"^python -c .*?gs://BUCKET/root$", page, re.M | re.S)[0])
    assert [word for word in documented if word != "\n"] == [*printed[:-1], "gs://BUCKET/root"]

    with api_server() as (url, runs):
        monkeypatch.setattr(sys, "argv", ["-c", url, *printed[4:]])
        exec(printed[2], {})
    (run,) = runs
    # Of the tasks, only this one runs in a moment.
    spec = run["pipeline_spec"].get("pipeline_spec", run["pipeline_spec"])
    tasks = spec["root"]["dag"]["tasks"]
    spec["root"]["dag"]["tasks"] = {"latestpushedmodel": tasks["latestpushedmodel"]}
    outputs = Cluster(tmp_path).run(spec, run["runtime_config"].get("pipeline_root"))
    assert outputs["latestpushedmodel"]["model"]["uri"].startswith(f"{root}/language-model/")


@pytest.mark.parametrize(
    ("target", "more", "message"),
    [
        ("vertex", ["--output", "job.yaml"], "must end in .json"),
        ("vertex", ["--pipeline-root", "s3://bucket"], "Cloud Storage"),
        ("vertex", ["--image", " "], "--image is empty"),
        ("vertex", ["--beam-arg=--runner=DataflowRunner"], "--sdk_container_image"),
        ("kubeflow", ["--pipeline-root", "minio://bucket"], "--data-root"),
    ],
)
def test_bad_input_writes_nothing(target, more, message, tmp_path, capsys):
    assert compile_for(target, *more) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
