import dataclasses
import gzip
import json
import uuid
from pathlib import Path

import pytest
import tensorflow as tf
import yaml
from google.protobuf import json_format
from kfp import compiler, dsl
from kfp.pipeline_spec import pipeline_spec_pb2
from tfx import v1 as tfx
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.types.channel_utils import union
from tfx.v1.dsl.experimental import RuntimeParameter
from tfx.v1.types.standard_artifacts import Examples, Model, TransformGraph

from tests.deploy import nodes, small_pipeline
from tests.deploy.kfp_cluster import Cluster
from tfx_bridge.components import Trainer, TransformedExampleBridge
from tfx_bridge.errors import BridgeError
from tfx_bridge.kubeflow import to_kfp_pipeline
from tfx_bridge.kubeflow.component import Names
from tfx_bridge.kubeflow.task import run_task
from tfx_bridge.kubeflow.task_spec import TaskSpec, inert_json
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
    assert cluster.read(outputs["echo"]["out"]["uri"]).decode() == f"{AWKWARD}|{2**60 + 1}"
    assert outputs["make"]["model"]["type"]["schemaTitle"] == "system.Model"
    assert outputs["make"]["model"]["metadata"]["flag"] is True


def test_nothing_in_a_task_spec_is_open_to_substitution():
    text = inert_json({"a": {"b": AWKWARD}})
    assert not any(marker in text for marker in ("$", "{{", "python3"))
    assert json.loads(text) == {"a": {"b": AWKWARD}}


def test_importers_and_runtime_parameters(tmp_path):
    cluster = Cluster(tmp_path)
    cluster.stores["minio"].put("bucket/old/text", b"imported")
    importer = tfx.dsl.Importer(
        RuntimeParameter("Model-URI", ptype=str), Model, custom_properties={"number": 7}
    ).with_id("old model")
    make = nodes.Make(text="new", number=RuntimeParameter("number", default=3, ptype=int))
    of_old = nodes.Describe(model=importer.outputs["result"]).with_id("describe-it")
    of_new = nodes.Describe(model=make.outputs["model"]).with_id("Describe_It")
    outputs = cluster.run(convert(importer, make, of_old, of_new), model_uri="minio://bucket/old")
    # TFX sorts "Describe_It" first, so that node gets the plain name.
    descriptions = (outputs[name]["description"] for name in ("describe-it-2", "describe-it"))
    assert [cluster.read(each["uri"]) for each in descriptions] == [b"imported|7", b"new|3"]


@pytest.mark.parametrize("root", ["minio://bucket", "gs://bucket/large"])
def test_a_large_property_of_a_model_does_not_overflow_its_consumers_command(
    root, tmp_path, cloud_storage
):
    splits = {"split_names": '["train", "eval"]'}
    examples = tfx.dsl.Importer(f"{root}/examples", Examples, properties=splits)
    run_fn = f"{nodes.__name__}.run_fn_with_a_large_property"
    trainer = Trainer(examples=examples.outputs["result"], run_fn=run_fn)
    measure = nodes.Measure(model=trainer.outputs["model"])
    cluster = Cluster(tmp_path, cloud_storage)
    outputs = cluster.run(convert(examples, trainer, measure), root)
    assert cluster.read(outputs["measure"]["length"]["uri"]) == b"90000"


def test_a_plain_component_saves_to_a_bucket_without_markers(tmp_path, cloud_storage):
    @dsl.component(base_image="image", install_kfp_package=False)
    def save(rows: dsl.Output[dsl.Dataset], tensors: dsl.Output[dsl.Artifact]):
        import tensorflow as tf

        from tfx_bridge.data import save_dataset, save_tensors

        save_dataset(tf.data.Dataset.range(5), rows.uri)
        save_tensors([10, 20], tensors)

    @dsl.component(base_image="image", install_kfp_package=False)
    def add(
        rows: dsl.Input[dsl.Dataset],
        tensors: dsl.Input[dsl.Artifact],
        out: dsl.Output[dsl.Artifact],
    ):
        from tfx_bridge.data import load_dataset, load_tensors

        with open(out.path, "w") as file:
            file.write(str(sum(map(int, [*load_dataset(rows), *load_tensors(tensors.uri)]))))

    @dsl.pipeline
    def plain():
        add(**save().outputs)

    cluster = Cluster(tmp_path, cloud_storage)
    assert cluster.read(cluster.run(plain, "gs://bucket/plain")["add"]["out"]["uri"]) == b"40"
    assert not [uri for uri in cluster.uris("gs://bucket/plain") if uri.endswith("/")]


def test_the_bridge_tells_two_transform_tasks_apart(tmp_path):
    small_pipeline.write_rows(tmp_path / "data", train=20, eval=10)
    *start, bridge = small_pipeline.up_to_bridge(tmp_path / "data")
    cluster = Cluster(tmp_path)
    outputs = cluster.run(convert(*start, bridge))
    made = outputs["transformedexamplebridge"]["bundle"]["metadata"]["checks_made"]
    assert "provenance" in made

    # The same files, as if a retry of the task had written the graph.
    examples, graph = (
        outputs["transform"][key]["uri"] for key in ("transformed_examples", "transform_graph")
    )
    other = graph.replace(graph.split("/")[-2], str(uuid.uuid4()))
    for uri in cluster.uris(graph):
        key = uri.replace(graph, other).removeprefix("minio://")
        cluster.stores["minio"].put(key, cluster.read(uri))
    raw = outputs["csvexamplegen"]["examples"]["uri"]
    for uris, problem in [((examples, other), "and the graph from"), ((raw, graph), "raw ones")]:
        importers = [
            tfx.dsl.Importer(uri, kind).with_id(kind.__name__)
            for uri, kind in zip(uris, (Examples, TransformGraph), strict=True)
        ]
        mixed = TransformedExampleBridge(*(each.outputs["result"] for each in importers))
        with pytest.raises(BridgeError, match=f"do not belong together.*{problem}"):
            cluster.run(convert(*importers, mixed))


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
    files = cluster.uris(outputs["transform"]["transformed_examples"]["uri"])
    (tmp_path / "records").write_bytes(b"".join(gzip.decompress(cluster.read(f)) for f in files))
    records = tf.data.TFRecordDataset(str(tmp_path / "records")).as_numpy_iterator()
    values = [
        tf.train.Example.FromString(r).features.feature["x"].int64_list.value for r in records
    ]
    assert sorted(value[0] for value in values) == [10, 20, 30, 50]
    # The Trainer's pod has Transform's files, though its only input is the bundle.
    assert outputs["trainer"]["model"]["metadata"]["total"] == 110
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
    run_task(FIXTURE.read_text(), {"out": dsl.Artifact(uri=str(tmp_path / "out"))})
    assert (tmp_path / "out").read_text() == "stored"


def test_a_newer_task_spec_is_refused():
    fields = dataclasses.asdict(TaskSpec.from_json(FIXTURE.read_text()))
    with pytest.raises(BridgeError, match="Rebuild the image"):
        TaskSpec.from_json(json.dumps({**fields, "version": KFP_TASK.version + 1}))
