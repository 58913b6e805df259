import dataclasses
import json
from pathlib import Path

import pytest
import tensorflow as tf
import yaml
from google.protobuf import json_format
from kfp import compiler
from kfp.pipeline_spec import pipeline_spec_pb2
from tfx import v1 as tfx
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.types.channel_utils import union
from tfx.v1.dsl.experimental import RuntimeParameter
from tfx.v1.types.standard_artifacts import Model

from tests.deploy import nodes
from tests.deploy.kfp_cluster import Cluster
from tfx_bridge.components import Trainer, TransformedExampleBridge
from tfx_bridge.deploy.kubeflow.component import Names
from tfx_bridge.deploy.kubeflow.task_spec import TaskSpec, inert_json
from tfx_bridge.errors import BridgeError
from tfx_bridge.kubeflow import to_kfp_pipeline
from tfx_bridge.kubeflow.task import run_task
from tfx_bridge.storage.formats import KFP_TASK

FIXTURE = Path(__file__).parents[1] / "fixtures/kubeflow_task_v1.json"
AWKWARD = "$(HOME) {{$.inputs}} {{{channel:task=;name=x;type=String;}} python3 \\$ \"é'\n"


def convert(*components, root="/unused", **options):
    pipeline = tfx.dsl.Pipeline("My_pipeline", root, components=list(components), **options)
    return to_kfp_pipeline(pipeline, image="registry/image:1")


def as_dict(kfp_pipeline):
    return json_format.MessageToDict(kfp_pipeline.pipeline_spec)


def test_values_properties_and_text_pass_between_pods_unchanged(tmp_path):
    make = nodes.Make(text=AWKWARD, number=2**60 + 1)
    describe = nodes.Describe(model=make.outputs["model"])
    echo = nodes.Echo(text=describe.outputs["description"].future()[0].value)
    cluster = Cluster(tmp_path)
    outputs = cluster.run(convert(make, describe, echo))
    assert cluster.path(outputs["Echo"]["out"]["uri"]).read_text() == f"{AWKWARD}|{2**60 + 1}"
    assert outputs["Make"]["model"]["type"]["schemaTitle"] == "system.Model"
    assert outputs["Make"]["model"]["metadata"]["flag"] is True


def test_nothing_in_a_task_spec_is_open_to_substitution():
    text = inert_json({"a": {"b": AWKWARD}})
    assert not any(marker in text for marker in ("$", "{{", "python3"))
    assert json.loads(text) == {"a": {"b": AWKWARD}}


def test_importers_and_runtime_parameters(tmp_path):
    cluster = Cluster(tmp_path)
    (cluster.store / "old").mkdir(parents=True)
    (cluster.store / "old/text").write_text("imported")
    importer = tfx.dsl.Importer(
        RuntimeParameter("Model-URI", ptype=str), Model, custom_properties={"number": 7}
    ).with_id("old model")
    make = nodes.Make(text="new", number=RuntimeParameter("number", default=3, ptype=int))
    of_old = nodes.Describe(model=importer.outputs["result"]).with_id("describe-it")
    of_new = nodes.Describe(model=make.outputs["model"]).with_id("Describe_It")
    outputs = cluster.run(convert(importer, make, of_old, of_new), model_uri="minio://old")
    texts = [
        cluster.path(outputs[n.id]["description"]["uri"]).read_text() for n in (of_old, of_new)
    ]
    assert texts == ["imported|7", "new|3"]


def test_spans_a_union_a_module_file_and_a_bundle(tmp_path):
    for name, rows in {"a/span-1": [0], "a/span-2": [1, 2, 3], "b/span-5": [5]}.items():
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "rows.csv").write_text("x\n" + "".join(f"{x}\n" for x in rows))
    (tmp_path / "code").mkdir()
    (tmp_path / "code/kfp_factor.py").write_text("FACTOR = 10\n")
    (tmp_path / "code/kfp_features.py").write_text(
        "import os\n"
        "from kfp_factor import FACTOR\n"
        "def preprocessing_fn(inputs):\n"
        "    return {'x': inputs['x'] * FACTOR}\n"
        "def run_fn(fn_args):\n"
        "    rows = next(iter(fn_args.bundle.dataset('train', batch_size=100)))\n"
        "    fn_args.model_properties['total'] = rows['x'].numpy().sum()\n"
        "    os.makedirs(fn_args.serving_model_dir)\n"
    )
    split = tfx.proto.Input.Split(name="train", pattern="span-{SPAN}/*")
    one_split = tfx.proto.SplitConfig(splits=[{"name": "train", "hash_buckets": 1}])
    first, second = (
        tfx.components.CsvExampleGen(
            input_base=str(tmp_path / name),
            input_config=tfx.proto.Input(splits=[split]),
            output_config=tfx.proto.Output(split_config=one_split),
        ).with_id(name)
        for name in "ab"
    )
    statistics = tfx.components.StatisticsGen(first.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    transform = tfx.components.Transform(
        union([first.outputs["examples"], second.outputs["examples"]]),
        schema.outputs["schema"],
        module_file=str(tmp_path / "code/kfp_features.py"),
        disable_statistics=True,
    )
    bridge = TransformedExampleBridge.from_transform(transform)
    trainer = Trainer(
        module_file=str(tmp_path / "code/kfp_features.py"),
        bundle=bridge.outputs["bundle"],
        eval_args=tfx.proto.EvalArgs(splits=["train"]),
    )
    kfp_pipeline = convert(first, second, statistics, schema, transform, bridge, trainer)
    (tmp_path / "code").rename(tmp_path / "gone")
    cluster = Cluster(tmp_path)
    outputs = cluster.run(kfp_pipeline)

    assert outputs["a"]["examples"]["metadata"]["span"] == 2
    files = cluster.path(outputs["Transform"]["transformed_examples"]["uri"]).rglob("*.gz")
    records = tf.data.TFRecordDataset([str(file) for file in files], "GZIP").as_numpy_iterator()
    values = [
        tf.train.Example.FromString(r).features.feature["x"].int64_list.value for r in records
    ]
    assert sorted(value[0] for value in values) == [10, 20, 30, 50]
    # The Trainer's pod has Transform's files, though its only input is the bundle.
    assert outputs["Trainer"]["model"]["metadata"]["total"] == 110
    assert transform.exec_properties["module_file"].endswith("kfp_features.py")


@pytest.mark.portable
def test_the_compiled_pipeline_is_native(tmp_path):
    examples = tfx.components.CsvExampleGen(input_base="/data")
    resources = pipeline_spec_pb2.PipelineDeploymentConfig.PipelineContainerSpec.ResourceSpec
    make = nodes.Make(text="x").with_platform_config(resources(cpu_limit=1.5, memory_limit=4))
    make.add_upstream_node(examples)
    kfp_pipeline = convert(examples, make, root="s3://bucket/root", enable_cache=True)
    compiler.Compiler().compile(kfp_pipeline, str(tmp_path / "pipeline.yaml"))
    spec = yaml.safe_load((tmp_path / "pipeline.yaml").read_text())

    tasks = spec["root"]["dag"]["tasks"]
    assert spec["defaultPipelineRoot"] == "s3://bucket/root"
    assert tasks["make"]["dependentTasks"] == ["csvexamplegen"]
    assert tasks["make"]["cachingOptions"] == {"enableCache": True}
    assert tasks["csvexamplegen"]["cachingOptions"] == {}
    container = spec["deploymentSpec"]["executors"]["exec-make"]["container"]
    assert container["image"] == "registry/image:1"
    assert (container["resources"]["cpuLimit"], container["resources"]["memoryLimit"]) == (1.5, 4)
    assert "pip install" not in json.dumps(spec)


def test_a_local_root_is_left_to_the_cluster():
    assert "defaultPipelineRoot" not in as_dict(convert(nodes.Make(text="x")))


def a_resolver():
    strategy = tfx.dsl.experimental.LatestArtifactStrategy
    return [tfx.dsl.Resolver(strategy, model=tfx.dsl.Channel(type=Model))]


def a_conditional():
    make = nodes.Make(text="x")
    with tfx.dsl.Cond(make.outputs["model"].future()[0].custom_property("number") == 1):
        return [make, nodes.Describe(model=make.outputs["model"])]


def a_bare_channel():
    return [nodes.Describe(model=tfx.dsl.Channel(type=Model))]


def a_container():
    create = tfx.dsl.experimental.create_container_component
    return [create(name="Shell", image="debian", command=["true"])()]


def a_custom_driver():
    make = nodes.Make(text="x")
    make.driver_class = type("Driver", (BaseDriver,), {})
    return [make]


@pytest.mark.portable
@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (a_resolver, "tfx.dsl.Importer"),
        (a_conditional, "inside the component"),
        (a_bare_channel, "tfx.dsl.Importer"),
        (a_container, "container_component"),
        (a_custom_driver, "into the executor"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(build, advice):
    components = build()
    components[-1].with_id("the_culprit")
    with pytest.raises(BridgeError, match=f"'the_culprit'.*{advice}"):
        convert(*components)


def test_a_component_of_the_running_script_is_refused(monkeypatch):
    monkeypatch.setattr(nodes.Make.EXECUTOR_SPEC.executor_class, "__module__", "__main__")
    with pytest.raises(BridgeError, match=r"'Make'.*installed in the image"):
        convert(nodes.Make(text="x"))


def test_a_node_too_large_for_a_command_line_is_refused():
    with pytest.raises(BridgeError, match="'Make' is too large"):
        convert(nodes.Make(text="x" * 200_000))


def test_names_are_distinct_identifiers():
    names = Names()
    given = [names.add(x) for x in ["a-b", "A.b", "a_b_2", "class", "1st", "é", "", "task_spec"]]
    assert len(set(given)) == len(given)
    compile(f"def f({', '.join(given)}): pass", "", "exec")


def test_a_stored_task_spec_still_runs(tmp_path):
    from kfp import dsl

    run_task(FIXTURE.read_text(), {"out": dsl.Artifact(uri=str(tmp_path / "out"))})
    assert (tmp_path / "out").read_text() == "stored"


def test_a_newer_task_spec_is_refused():
    fields = dataclasses.asdict(TaskSpec.from_json(FIXTURE.read_text()))
    with pytest.raises(BridgeError, match="Rebuild the image"):
        TaskSpec.from_json(json.dumps({**fields, "version": KFP_TASK.version + 1}))
