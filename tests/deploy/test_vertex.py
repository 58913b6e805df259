"""What compiles for Vertex AI, and what is refused."""

import pytest
from tfx import v1 as tfx
from tfx.types.channel_utils import union
from tfx.types.component_spec import ExecutionParameter
from tfx.v1.types.standard_artifacts import Examples, Model

from tests.deploy import nodes
from tests.deploy.vertex_replay import Replay, call_entrypoint
from tfx_bridge import TransformBundle
from tfx_bridge.components import Trainer, TransformedExampleBridge, latest_bundle
from tfx_bridge.errors import BridgeError
from tfx_bridge.vertex import compile_job

pytestmark = pytest.mark.portable
LatestArtifact = tfx.dsl.experimental.LatestArtifactStrategy


def pipeline_of(*components, name="mine", root="gs://bucket/root"):
    return tfx.dsl.Pipeline(name, root, components=list(components))


def importing(artifact_type):
    return [tfx.dsl.Importer("gs://bucket/thing", artifact_type)]


class MoreExamples(Examples):
    TYPE_NAME = "tests.MoreExamples"


class Unexported(tfx.dsl.Artifact):
    TYPE_NAME = "tests.Unexported"


def a_union():
    makers = [nodes.Make(text="x").with_id(name) for name in "ab"]
    return [*makers, nodes.Describe(model=union([make.outputs["model"] for make in makers]))]


def a_proto_parameter():
    make = nodes.Make(text="x")
    make.spec.PARAMETERS = {"args": ExecutionParameter(tfx.proto.TrainArgs, use_proto=True)}
    make.spec.exec_properties["args"] = tfx.proto.TrainArgs()
    return [make]


def latest(artifact_type, **config):
    return [tfx.dsl.Resolver(LatestArtifact, config, found=tfx.dsl.Channel(type=artifact_type))]


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: [latest_bundle()], "tfx.dsl.Importer"),
        (lambda: TransformedExampleBridge.from_latest_transform()[:1], "tfx.dsl.Importer"),
        (lambda: latest(TransformBundle), "tfx.dsl.Importer"),
        (lambda: latest(Model, desired_num_of_artifacts=2), "only one"),
        (lambda: importing(MoreExamples), "custom properties"),
        (lambda: importing(Unexported), "export it"),
        (a_union, "tfx.dsl.Importer"),
        (a_proto_parameter, "Declare it without"),
    ],
)
def test_what_cannot_work_is_refused_by_name_with_the_alternative(build, advice):
    components = build()
    components[-1].with_id("the_culprit")
    with pytest.raises(BridgeError, match=f"'the_culprit'.*{advice}"):
        compile_job(pipeline_of(*components), image="image")


def test_the_stock_runner_names_the_alternative_to_our_resolvers_too():
    runners = tfx.orchestration.experimental
    runner = runners.KubeflowV2DagRunner(runners.KubeflowV2DagRunnerConfig())
    with pytest.raises(TypeError, match=r"tfx\.dsl\.Importer"):
        runner.run(pipeline_of(latest_bundle()), write_out=False)


def test_the_alternatives_compile():
    job = compile_job(pipeline_of(*importing(TransformBundle), *latest(Model)), image="image")
    executors = job["pipelineSpec"]["deploymentSpec"]["executors"]
    schema = executors["Importer_executor"]["importer"]["typeSchema"]["instanceSchema"]
    assert "title: tfx_bridge.TransformBundle" in schema
    assert "resolver" in executors["Resolver_executor"]


def test_a_name_that_vertex_would_reject_is_refused():
    with pytest.raises(BridgeError, match=r"'My_Pipeline'.*lower-case"):
        compile_job(pipeline_of(nodes.Make(text="x"), name="My_Pipeline"), image="image")


def test_a_runtime_parameter_keeps_its_default(tmp_path):
    text = tfx.dsl.experimental.RuntimeParameter("text", default="as usual", ptype=str)
    job = compile_job(pipeline_of(nodes.Echo(text=text), root=str(tmp_path)), image="image")
    Replay(call_entrypoint).run(job)
    assert (tmp_path / "run-1/Echo/out").read_text() == "as usual"


def test_a_large_property_of_a_model_reaches_its_consumer_in_a_file(tmp_path):
    examples = nodes.NoExamples()
    run_fn = f"{nodes.__name__}.run_fn_with_a_large_property"
    trainer = Trainer(examples=examples.outputs["examples"], run_fn=run_fn)
    measure = nodes.NoteLength(model=trainer.outputs["model"])
    job = compile_job(pipeline_of(examples, trainer, measure, root=str(tmp_path)), image="image")
    outputs = Replay(call_entrypoint).run(job)
    (model,) = outputs["Trainer"]["model"]
    assert model["metadata"]["loss"] == 0.25
    assert "text" not in model["metadata"]
    assert outputs["NoteLength"]["out"][0]["metadata"]["length"] == 90_000
