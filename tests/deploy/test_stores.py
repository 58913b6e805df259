"""Every artifact on a file system that is not a disk, and those that cannot be reached."""

import json
import types as plain
import uuid

import pytest
import tensorflow as tf
import tensorflow_transform as tft
from google.protobuf import json_format
from tensorflow_transform.tf_metadata import metadata_io
from tfx import v1 as tfx

from tests.deploy import small_pipeline
from tests.deploy.ram_for_beam import RamFileSystem
from tests.training import support
from tests.training.calls import calls
from tests.training.support import artifact, types
from tfx_bridge import Bundle, TransformBundle, components, storage
from tfx_bridge.data import load_dataset, load_tensors, save_dataset, save_tensors
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.standalone import evaluate_saved_model
from tfx_bridge.executors import (
    bridge,
    evaluator,
    group_examples,
    latest_pushed_model,
    pusher,
    trainer,
)
from tfx_bridge.kubeflow import to_kfp_pipeline
from tfx_bridge.labels import labels_to_json
from tfx_bridge.pipelines.cli import main
from tfx_bridge.report import Evaluation
from tfx_bridge.vertex import compile_job

GROUPS = {"train": [*range(20), 0, 0, 0, 1], "eval": range(20)}


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    """Transform's outputs. The vocabulary is in the order of `ANIMALS`."""
    folder = tmp_path_factory.mktemp("transform")
    raw = [{"x": 0.5, "group": g, "animal": small_pipeline.ANIMALS[g % 3]} for g in GROUPS["train"]]
    dtypes = {"x": tf.float32, "group": tf.int64, "animal": tf.string}
    spec = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in dtypes.items()}
    support.write_graph(folder / "graph", spec, small_pipeline.preprocessing_fn, raw)
    metadata = tft.DatasetMetadata.from_feature_spec(spec)
    metadata_io.write_metadata(metadata, str(folder / "graph/metadata"))
    rows = {
        split: [{"x": [0.5], "group": [g], "label": [g % 3]} for g in groups]
        for split, groups in GROUPS.items()
    }
    support.write_examples(folder / "examples", rows, shards=2)
    return folder


@pytest.fixture(params=["ram", "ram/", "gs/"])
def store(request, cloud_storage, monkeypatch):
    """Makes URIs in a new place, which end in a slash if the parameter does."""
    monkeypatch.setattr(RamFileSystem, "is_registered", True)
    scheme, slash, _ = request.param.partition("/")
    root = f"{scheme}://bucket/{uuid.uuid4().hex}"
    yield plain.SimpleNamespace(root=root, uri=lambda name: f"{root}/{name}{slash}")
    if scheme == "gs":
        assert not [key for key in cloud_storage.keys(root.removeprefix("gs://")) if "//" in key]


def test_from_the_bridge_to_a_second_models_report(store, on_disk, capsys):
    def run(module, inputs, properties, **outputs):
        made = {
            key: [artifact(kind, store.uri(f"{key}{next(serial)}"))]
            for key, kind in outputs.items()
        }
        module.Executor().Do(inputs, made, properties)
        return made

    def train(wrong_groups):
        properties = {
            "run_fn": f"{small_pipeline.__name__}.run_fn",
            "custom_config": json.dumps({"wrong_groups": wrong_groups}),
            "train_args": "{}",
            "eval_args": "{}",
        }
        made = run(trainer, bundle, properties, model=types.Model, model_run=types.ModelRun)
        return {"model": made["model"]}

    def evaluate(inputs, config, **properties):
        properties["eval_config"] = json_format.MessageToJson(config)
        outputs = {"evaluation": types.ModelEvaluation, "blessing": types.ModelBlessing}
        made = run(evaluator, inputs, properties, **outputs)
        uri = made["evaluation"][0].uri
        assert storage.size(storage.join(uri, "report.html"))
        return Evaluation.load(uri), {"model_blessing": made["blessing"]}

    serial = iter(range(100))
    for name in ("graph", "examples"):
        storage.copy_folder(str(on_disk / name), f"{store.root}/{name}")
    examples = [artifact(types.Examples, store.uri("examples"))]
    examples[0].split_names = json.dumps(list(GROUPS))
    grouped = run(
        group_examples, {"input_examples": examples}, {"keys": '["label"]'}, examples=types.Examples
    )
    inputs = {
        "transformed_examples": grouped["examples"],
        "transform_graph": [artifact(types.TransformGraph, store.uri("graph"))],
    }
    labels = {"label_transform": labels_to_json([small_pipeline.LABELS])}
    made = run(bridge, inputs, labels, bundle=TransformBundle, statistics=types.ExampleStatistics)
    bundle = {"bundle": made["bundle"]}
    opened = Bundle.load(made["bundle"][0].uri)
    assert opened.label_counts("train").tolist() == [10, 8, 6]
    assert sorted(len(y) for _, y, _ in opened.dataset("train", batch_by="label")) == [6, 8, 10]

    gate = small_pipeline.no_worse_than_the_baseline()
    good = train(wrong_groups=2)
    results, blessing = evaluate(bundle | good, gate)
    assert results.blessed and results.overall()["categorical_accuracy"] == pytest.approx(0.9)
    serving = json.dumps({"filesystem": {"base_directory": store.uri("serving")}})
    run(pusher, good | blessing, {"push_destination": serving}, pushed_model=types.PushedModel)
    found = run(latest_pushed_model, {}, {"push_destination": serving}, model=types.Model)
    results, _ = evaluate(bundle | train(wrong_groups=4) | {"baseline_model": found["model"]}, gate)
    assert results.blessed is False
    assert results.overall()["categorical_accuracy"] == pytest.approx(0.8)
    assert main(["inspect", results.uri]) == 0
    assert "categorical_accuracy" in capsys.readouterr().out

    gate.model_specs[0].label_key = "label"
    gate.metrics_specs[0].metrics[0].class_name = "SparseCategoricalAccuracy"
    results, _ = evaluate({"examples": examples} | good, gate, engine="bridge")
    assert results.overall()["sparse_categorical_accuracy"] == pytest.approx(0.9)

    model, output = good["model"][0].uri, store.uri("standalone")
    evaluate_saved_model(model, store.uri("examples"), small_pipeline.LABELS, output)
    assert Evaluation.load(output).overall()["categorical_accuracy"] == pytest.approx(0.9)


def test_saved_datasets_and_tensors(store):
    for rows in (5, 3):
        save_dataset(tf.data.Dataset.range(rows), store.uri("saved"))
        save_tensors({"rows": rows}, store.uri("saved_tensors"))
    assert list(load_dataset(store.uri("saved")).as_numpy_iterator()) == [0, 1, 2]
    assert load_tensors(store.uri("saved_tensors"))["rows"] == 3
    assert len(storage.names_in(store.uri("saved"))) == 2


def refused(scheme, library="TensorFlow"):
    return pytest.raises(BridgeError, match=f"{library} has no file system for {scheme}://. Use")


def train_on(uri, output, function):
    examples = artifact(types.Examples, uri)
    examples.split_names = json.dumps(list(GROUPS))
    outputs = {key: [artifact(types.Model, f"{output}/{key}")] for key in ("model", "model_run")}
    properties = {
        "run_fn": f"{support.USER_CODE}.{function}",
        "train_args": "{}",
        "eval_args": "{}",
    }
    trainer.Executor().Do({"examples": [examples]}, outputs, properties)


def test_a_run_fn_may_read_examples_by_means_of_its_own(tmp_path):
    train_on("s3://bucket/x", tmp_path, "run_fn")
    assert calls["run_fn"][-1].train_files == ["s3://bucket/x/Split-train/*"]


@pytest.mark.parametrize("scheme", ["s3", "hdfs"])
def test_a_scheme_that_tensorflow_lacks_is_refused_before_any_work(scheme, tmp_path, capsys):
    uri, labels = f"{scheme}://bucket/x", small_pipeline.LABELS
    attempts = [
        lambda: Bundle.load(uri),
        lambda: Evaluation.load(uri),
        lambda: load_dataset(uri),
        lambda: save_tensors([1], uri),
        lambda: evaluate_saved_model(str(tmp_path), f"{uri}/*", labels, str(tmp_path / "out")),
        lambda: evaluate_saved_model(str(tmp_path), str(tmp_path), labels, uri),
        lambda: support.run_bridge(tmp_path, uri, tmp_path),
        lambda: train_on(uri, tmp_path, "reading_run_fn"),
        lambda: train_on(tmp_path, uri, "run_fn"),
        lambda: evaluator.Executor().Do(
            {"examples": [artifact(types.Examples, uri)]},
            {"evaluation": [artifact(types.ModelEvaluation, tmp_path / "out")]},
            {"label_transform": labels_to_json([labels])},
        ),
    ]
    for attempt in attempts:
        with refused(scheme):
            attempt()
    assert main(["inspect", uri]) == 2
    assert "Use a gs:// URI" in capsys.readouterr().err


@pytest.mark.portable
@pytest.mark.parametrize(("scheme", "library"), [("s3", "TensorFlow"), ("ram", "Beam")])
def test_a_pipeline_root_out_of_reach_stops_the_run_before_its_first_node(
    scheme, library, tmp_path
):
    pipeline = small_pipeline.pipeline_of(small_pipeline.up_to_bridge(tmp_path), tmp_path)
    pipeline.pipeline_info.pipeline_root = f"{scheme}://bucket/root"
    with refused(scheme, library):
        tfx.orchestration.LocalDagRunner().run(pipeline)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("compile_for", [compile_job, to_kfp_pipeline])
def test_files_that_are_not_artifacts_are_checked_when_compiling(compile_for):
    destination = tfx.proto.PushDestination(filesystem={"base_directory": "minio://bucket/serving"})
    nodes = [
        tfx.components.CsvExampleGen(input_base="s3://bucket/data"),
        components.LatestPushedModel(destination),
    ]
    with pytest.raises(BridgeError, match=r"'CsvExampleGen'.*s3://.*'LatestPushedModel'.*minio://"):
        compile_for(tfx.dsl.Pipeline("mine", "root", components=nodes), image="image")
