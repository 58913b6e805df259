"""Trainer and Tuner, through LocalDagRunner and a real metadata store."""

import copy
import glob
import inspect
import json
import math
import operator
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tfx import v1 as tfx
from tfx_bsl.public import tfxio

from tests.training.calls import calls
from tests.training.support import USER_CODE, artifact, importer, types
from tfx_bridge import TransformBundle
from tfx_bridge.bundle import load_model_record
from tfx_bridge.components import Trainer, Tuner
from tfx_bridge.errors import BridgeError
from tfx_bridge.executors import trainer as trainer_executor
from tfx_bridge.training import load_hyperparameters
from tfx_bridge.training.properties import publish_model_properties, write_model_properties

RUN_FN, TUNER_FN = f"{USER_CODE}.run_fn", f"{USER_CODE}.tuner_fn"
both_functions = pytest.mark.parametrize("function", ["run_fn", "tuner_fn"])
both_components = pytest.mark.parametrize("component", [Trainer, Tuner])


def channel(artifact_type=types.Examples):
    return tfx.dsl.Channel(type=artifact_type)


def raw_examples(workspace):
    return workspace.transform_nodes()[0]


@pytest.mark.portable
@both_functions
def test_steps_and_weights_come_from_the_train_split(main_run, function):
    bundle = main_run.fn_args[function].bundle
    assert (bundle.num_examples("train"), bundle.num_examples("eval")) == (100, 50)
    assert bundle.steps("train", 32) == 4
    assert bundle.class_weights() == pytest.approx([0.556, 5.0], abs=1e-3)


@both_functions
def test_statistics_arrive_parsed_and_extra_inputs_as_artifacts(main_run, function):
    fn_args = main_run.fn_args[function]
    post, pre = (
        {feature.path.step[0] for feature in statistics.datasets[0].features}
        for statistics in (fn_args.post_transform_stats, fn_args.pre_transform_stats)
    )
    assert "padded" in post - pre and "text" in pre - post
    uris = {name: [a.uri for a in artifacts] for name, artifacts in fn_args.extra_inputs.items()}
    assert uris == {
        "anomalies": [main_run.transform["post_transform_anomalies"].uri],
        "raw_schema": [str(main_run.workspace.schema)],
    }


@both_functions
def test_the_bundle_stands_in_for_the_stock_inputs(main_run, function):
    fn_args = main_run.fn_args[function]
    assert fn_args.transform_output == main_run.transform["transform_graph"].uri
    assert glob.glob(*fn_args.eval_files) == main_run.bundle.files("eval")
    schema = tfx.utils.parse_pbtxt_file(fn_args.schema_path, type(main_run.bundle.schema)())
    options = tfxio.TensorFlowDatasetOptions(batch_size=500, num_epochs=1)
    (batch,) = fn_args.data_accessor.tf_dataset_factory(fn_args.train_files, options, schema)
    assert batch["padded"].shape == (100, 4)


@pytest.mark.parametrize("node_id", ["Trainer", "Tuner"])
def test_every_input_is_an_event_in_the_store(main_run, node_id):
    inputs = main_run.workspace.artifacts("main", node_id, "INPUT")
    new_inputs = {"bundle", "post_transform_stats", "pre_transform_stats"}
    assert inputs.keys() - {"hyperparameters"} == new_inputs | {"anomalies", "raw_schema"}
    assert inputs["bundle"].uri == main_run.bundle.uri


def test_a_real_search_finds_the_rate_that_learns(main_run):
    assert main_run.fn_args["run_fn"].hyperparameters["values"] == {"rate": 0.3}
    assert main_run.fn_args["tuner_fn"].custom_config == {"train": True}
    path = Path(main_run.outputs("Tuner")["tuner_results"].uri, "tuner_results.json")
    scores = {trial["rate"]: trial["score"] for trial in json.loads(path.read_text())}
    assert scores[0.3] < scores[0.0] == pytest.approx(math.log(2))


@pytest.mark.portable
def test_model_properties_land_on_the_model(main_run):
    stored = main_run.outputs("Trainer")["model"].custom_properties
    found = {name: getattr(value, value.WhichOneof("value")) for name, value in stored.items()}
    assert found.items() >= {"epochs": 3, "loss": 0.25, "note": "é'x", "tuned": 1}.items()


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (np.int64(3), 3),
        (np.float32(0.5), 0.5),
        (np.bool_(False), 0),
        (tf.constant(2.0), 2.0),
        (b"bytes", "bytes"),
        (float("nan"), "NaN"),
        (2**60 + 1, str(2**60 + 1)),
        ({"a": np.arange(2)}, '{"a": [0, 1]}'),
    ],
)
def test_properties_become_values_that_every_runner_can_store(tmp_path, value, stored):
    model = artifact(types.Model, tmp_path)
    write_model_properties(model.uri, {"value": value})
    publish_model_properties(model)
    found = model.get_custom_property("value")
    assert (found, type(found)) == (stored, type(stored))


@pytest.mark.parametrize(
    "properties", [{"state": "good"}, {3: 1}, {"model": object()}, {"a": "\ud800"}, [1]]
)
def test_properties_that_cannot_be_stored(tmp_path, properties):
    with pytest.raises(BridgeError, match="model_properties"):
        write_model_properties(str(tmp_path), properties)


@pytest.mark.parametrize(
    "set_it",
    [
        lambda fn_args, value: operator.setitem(fn_args.model_properties, "second", value),
        lambda fn_args, value: fn_args.model_properties.update(second=value),
        lambda fn_args, value: fn_args.model_properties.setdefault("second", value),
        lambda fn_args, value: operator.ior(fn_args.model_properties, {"second": value}),
        lambda fn_args, value: setattr(fn_args, "model_properties", {"second": value * 2}),
    ],
)
def test_a_property_past_vertexs_limit_is_refused_when_it_is_set(main_run, set_it):
    fn_args = copy.copy(main_run.fn_args["run_fn"])
    fn_args.model_properties = copy.deepcopy(fn_args.model_properties)
    for _ in range(3):
        fn_args.model_properties["first"] = "x" * 90_000
    before = dict(fn_args.model_properties)
    with pytest.raises(BridgeError, match=r"200 KB on an artifact. The largest is 'second'"):
        set_it(fn_args, "é" * 100 + "y" * 110_000)
    assert fn_args.model_properties == before
    set_it(fn_args, "é" * 45_000)
    assert "second" in fn_args.model_properties


def test_opens_properties_of_format_1():
    model = artifact(
        types.Model, Path(__file__).parent.parent / "fixtures/bundle_v1/Trainer/model/3"
    )
    publish_model_properties(model)
    assert model.get_int_custom_property("epochs") == 3


def test_the_model_keeps_its_own_label_and_graph(main_run, tmp_path):
    model = shutil.copytree(main_run.outputs("Trainer")["model"].uri, tmp_path / "model")
    record = load_model_record(model / "Format-Serving")
    assert record.label_transforms == main_run.bundle.label_transforms
    assert record.transform_graph_uri.startswith(str(model))
    assert record.transform_output.vocabulary_by_name("animals") == [b"cat", b"dog", b"owl"]
    assert list((model / "Format-Serving").iterdir()) == []


def test_a_changed_extra_input_defeats_the_cache(workspace):
    for size in (16, 16, 32):
        path = workspace.root / f"size-{size}"
        path.write_text(str(size))
        source = importer("Size", path, types.Integer)
        examples = raw_examples(workspace)
        extras = {"size": source.outputs["result"]}
        trainer = Trainer(examples=examples.outputs["result"], run_fn=RUN_FN, extra_inputs=extras)
        workspace.run("sizes", [examples, source, trainer])
        assert workspace.artifacts("sizes", "Trainer", "INPUT")["size"].uri == str(path)
    assert [call.extra_inputs["size"][0].value for call in calls["run_fn"]] == [16, 32]
    assert workspace.states("sizes", "Trainer") == ["COMPLETE", "CACHED", "COMPLETE"]


@pytest.mark.portable
def test_a_resolver_feeds_the_tuner_the_last_runs_hyperparameters(workspace):
    for rates in ([1, 5], [2, 7], [3, 9]):
        examples = raw_examples(workspace)
        last = tfx.dsl.Resolver(
            tfx.dsl.experimental.LatestArtifactStrategy, best=channel(types.HyperParameters)
        )
        tuner = Tuner(
            examples.outputs["result"],
            tuner_fn=TUNER_FN,
            custom_config={"rates": rates},
            extra_inputs={"previous": last.outputs["best"]},
        )
        workspace.run("tuning", [examples, last, tuner])
    first, second, third = (call.extra_inputs["previous"] for call in calls["tuner_fn"])
    assert first == [] and load_hyperparameters(first) is None
    assert [load_hyperparameters(found).get("rate") for found in (second, third)] == [1, 2]


def test_with_stock_arguments_they_are_the_stock_components(workspace, monkeypatch):
    monkeypatch.setenv("UNSUPPORTED_DO_NOT_PACKAGE_USER_MODULES", "1")

    def run(name, *classes):
        examples = raw_examples(workspace)
        arguments = {
            "examples": examples.outputs["result"],
            "module_file": str(Path(__file__).with_name("user_code.py")),
            "train_args": tfx.proto.TrainArgs(num_steps=7),
        }
        nodes = [component(**arguments) for component in classes]
        workspace.run(name, [examples, *nodes])
        return [(n.id, set(n.inputs), set(n.outputs), n.exec_properties) for n in nodes]

    assert run("ours", Trainer, Tuner) == run("stock", tfx.components.Trainer, tfx.components.Tuner)
    differ = (
        "working_dir",
        "data_accessor",
        "serving_model_dir",
        "eval_model_dir",
        "model_run_dir",
    )
    for our, their in map(calls.get, ("run_fn", "tuner_fn")):
        assert not hasattr(their, "bundle")
        assert {k: getattr(our, k) for k in vars(their) if k not in differ} == {
            k: v for k, v in vars(their).items() if k not in differ
        }
        assert (our.bundle, our.post_transform_stats, our.extra_inputs) == (None, None, {})
    assert load_model_record(workspace.artifacts("ours", "Trainer")["model"]) is None


def run_executor(tmp_path, inputs, **properties):
    outputs = {
        "model": [artifact(types.Model, tmp_path / "model")],
        "model_run": [artifact(types.ModelRun, tmp_path / "run")],
    }
    defaults = {"run_fn": RUN_FN, "train_args": "{}", "eval_args": "{}"}
    trainer_executor.Executor().Do(inputs, outputs, defaults | properties)
    return calls["run_fn"][-1]


def test_train_args_choose_the_split_that_is_weighted(main_run, tmp_path):
    inputs = {"bundle": [artifact(TransformBundle, main_run.bundle)]}
    fn_args = run_executor(tmp_path, inputs, train_args='{"splits": ["eval"]}')
    assert fn_args.bundle.class_weights().tolist() == [2.5, 0.625]
    with pytest.raises(BridgeError, match=r"no split 'test'\. Set eval_args\.splits"):
        run_executor(tmp_path, inputs, eval_args='{"splits": ["test"]}')


def test_inputs_as_vertex_ai_gives_them(main_run, tmp_path):
    statistics = main_run.outputs("TransformedExampleBridge")["statistics"]
    inputs = {
        "bundle": [artifact(TransformBundle, main_run.bundle)],
        "post_transform_stats": [artifact(types.ExampleStatistics, statistics)],
    }
    fn_args = run_executor(tmp_path, inputs, extra_input_names='["found_nothing"]')
    assert fn_args.extra_inputs == {"found_nothing": []}
    rows = {d.name: d.num_examples for d in fn_args.post_transform_stats.datasets}
    assert rows == {"train": 100, "eval": 50}


def test_only_the_chief_of_a_cluster_writes_to_the_model(main_run, tmp_path, monkeypatch):
    cluster = {"chief": ["localhost:1"], "worker": ["localhost:2"]}
    inputs = {"bundle": [artifact(TransformBundle, main_run.bundle)]}
    for role in cluster:
        task = {"type": role, "index": 0}
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
        run_executor(tmp_path / role, inputs)
        assert (load_model_record(tmp_path / role / "model") is not None) == (role == "chief")


def test_inputs_that_cannot_be_trained_on(main_run, tmp_path):
    bundle = artifact(TransformBundle, main_run.bundle)
    other_graph = [artifact(types.TransformGraph, tmp_path)]
    for inputs, message in [
        ({"bundle": []}, "nothing to train on"),
        ({"bundle": [bundle, bundle]}, "takes one artifact"),
        ({"bundle": [artifact(TransformBundle, tmp_path / "gone")]}, "no bundle at"),
        ({"bundle": [bundle], "transform_graph": other_graph}, "the bundle was made from"),
    ]:
        with pytest.raises(BridgeError, match=message):
            run_executor(tmp_path, inputs)


@both_components
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"custom_config": {"a": channel()}}, r"custom_config\['a'\] is a channel.*extra_inputs"),
        ({"custom_config": {"a": [1, {"b": (channel(),)}]}}, r"\['a'\]\[1\]\['b'\]\[0\] is a"),
        ({"custom_config": {"a": tfx.dsl.placeholders.input("examples")[0].uri}}, "extra_inputs"),
        ({"extra_inputs": {"schema": channel()}}, "clashes"),
        ({"extra_inputs": {"bundle": channel()}}, "clashes"),
        ({"extra_inputs": {"custom_config": channel()}}, "clashes"),
        ({"extra_inputs": {"two words": channel()}}, "cannot have the name"),
        ({"extra_inputs": {"size": 16}}, "must be a channel"),
        ({"extra_inputs": [channel()]}, "must be a dict"),
        ({"examples": None}, "bundle= or examples="),
    ],
)
def test_mistakes_are_refused_when_the_pipeline_is_built(component, arguments, message):
    with pytest.raises(BridgeError, match=message):
        component(**{"examples": channel(), "module_file": "model.py", **arguments})


@both_components
def test_unknown_keywords_and_wrong_types_are_errors(component):
    with pytest.raises(TypeError, match="extra_input"):
        component(examples=channel(), module_file="model.py", extra_input={})
    with pytest.raises(TypeError, match="bundle should be a Channel of type"):
        component(bundle=channel(), module_file="model.py")


@both_components
def test_runtime_parameters_are_accepted_as_stock_accepts_them(component):
    steps = {"num_steps": tfx.dsl.experimental.RuntimeParameter("steps", ptype=int)}
    node = component(bundle=channel(TransformBundle), module_file="model.py", train_args=steps)
    assert "RuntimeParameter" in node.exec_properties["train_args"]


@both_components
def test_every_stock_keyword_is_accepted(component):
    stock = getattr(tfx.components, component.__name__)
    unset = dict.fromkeys(inspect.signature(stock).parameters)
    node = component(**unset | {"module_file": "model.py"}, bundle=channel(TransformBundle))
    assert list(node.inputs) == ["bundle"]
