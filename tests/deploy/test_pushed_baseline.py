"""Continuous training with no metadata store: Pusher, LatestPushedModel and their consumers."""

import builtins
import json
import shutil
import time
from pathlib import Path

import pytest
import tensorflow as tf
from tfx import v1 as tfx
from tfx.orchestration.experimental.interactive.interactive_context import InteractiveContext

from tests.deploy import nodes, small_pipeline
from tests.deploy.kfp_cluster import Cluster
from tests.deploy.vertex_replay import Replay, call_entrypoint
from tests.docs_code import python_blocks
from tests.evaluation import support
from tests.training.calls import calls
from tests.training.support import USER_CODE, artifact, types
from tfx_bridge import load_metrics
from tfx_bridge.bundle import load_model_record, pushed
from tfx_bridge.components import LatestPushedModel, Trainer
from tfx_bridge.errors import BridgeError
from tfx_bridge.executors import evaluator, latest_pushed_model, pusher, trainer
from tfx_bridge.kubeflow import to_kfp_pipeline
from tfx_bridge.vertex import compile_job

RECORDED_MODEL = Path(__file__).parents[1] / "fixtures/bundle_v1/Trainer/model/3"


def destination(folder):
    return tfx.proto.PushDestination(filesystem={"base_directory": str(folder)})


def as_properties(folder):
    return {"push_destination": json.dumps({"filesystem": {"base_directory": str(folder)}})}


def push(folder, version, content="graph"):
    (folder / str(version)).mkdir(parents=True)
    (folder / str(version) / "saved_model.pb").write_text(content)


def find(folder, output):
    model = artifact(types.Model, output)
    latest_pushed_model.Executor().Do({}, {"model": [model]}, as_properties(folder))
    return model


def continuous_training():
    *start, bridge = small_pipeline.up_to_bridge("gs://bucket/data")
    config = tfx.dsl.experimental.RuntimeParameter("config", ptype=str)
    run_fn = f"{small_pipeline.__name__}.run_fn"
    train = Trainer(run_fn=run_fn, bundle=bridge.outputs["bundle"], custom_config=config)
    page = {"tfx": tfx, "example_gen": start[0], "bridge": bridge, "trainer": train}
    page["eval_config"] = small_pipeline.no_worse_than_the_baseline()
    exec(python_blocks("docs/recipes/continuous-training.md")[1], page)
    components = [*start, bridge, train, *map(page.get, ("production", "evaluator", "pusher"))]
    return tfx.dsl.Pipeline("daily", "", components=components, enable_cache=True)


def test_on_kubeflow_a_second_run_with_another_vocabulary_refuses_a_worse_model(
    tmp_path, cloud_storage
):
    cluster = Cluster(tmp_path, cloud_storage)
    pipeline = to_kfp_pipeline(continuous_training(), image="image")

    def run(frequent_groups, wrong_groups):
        for split, groups in {"train": [*range(20), *frequent_groups], "eval": range(20)}.items():
            rows = "".join(f"0.5,{g},{small_pipeline.ANIMALS[g % 3]}\n" for g in groups)
            cloud_storage.put(f"bucket/data/{split}.csv", f"x,group,animal\n{rows}".encode())
        config = json.dumps({"wrong_groups": wrong_groups})
        outputs = cluster.run(pipeline, "gs://bucket/root", config=config)
        for output in (each for task in outputs.values() for each in task.values()):
            assert not [uri for uri in cluster.uris(output["uri"]) if uri.endswith("/")]
        classes = json.loads(outputs["trainer"]["model"]["metadata"]["classes"])
        results = json.loads(
            cluster.read(f"{outputs['evaluator']['evaluation']['uri']}/results.json")
        )
        return outputs, classes, results

    first, classes, results = run(frequent_groups=[0] * 9 + [1] * 5, wrong_groups=2)
    assert classes == ["cat", "dog", "hen"]
    assert "no model has been pushed to gs://bucket/serving" in results["notes"][0]
    assert first["pusher"]["pushed_model"]["metadata"]["pushed"] == 1
    served = cluster.uris("gs://bucket/serving")

    second, classes, _ = run(frequent_groups=[2] * 9 + [0] * 5, wrong_groups=4)
    assert classes == ["hen", "cat", "dog"]
    frame = load_metrics(second["evaluator"]["evaluation"]["uri"])
    accuracies = frame[frame["metric"] == "categorical_accuracy"]
    by_model = dict(zip(accuracies["model"], accuracies["value"], strict=True))
    # Scored with the new vocabulary, the baseline would have 0.1, and lose.
    assert by_model == pytest.approx({"baseline": 18 / 20, "candidate": 16 / 20})
    assert second["evaluator"]["blessing"]["metadata"]["blessed"] == 0
    assert cluster.uris("gs://bucket/serving") == served


@pytest.mark.portable
@pytest.mark.parametrize("runner", ["local", "interactive", "vertex"])
def test_no_runners_cache_hides_a_push(runner, tmp_path, monkeypatch):
    serving = tmp_path / "serving"
    latest = LatestPushedModel(destination(serving))
    version = nodes.PushedVersion(model=latest.outputs["model"])
    pipeline = small_pipeline.pipeline_of([latest, version], tmp_path)
    pipeline.enable_cache = True
    seen = []
    monkeypatch.setattr(nodes, "versions_seen", seen)

    def on_the_local_runner():
        tfx.orchestration.LocalDagRunner().run(pipeline)

    def interactively():
        monkeypatch.setattr(builtins, "__IPYTHON__", True, raising=False)
        context = InteractiveContext("small", str(tmp_path), pipeline.metadata_connection_config)
        context.run(latest)
        context.run(version)

    def on_vertex():
        job = compile_job(pipeline, image="image")
        tasks = job["pipelineSpec"]["root"]["dag"]["tasks"]
        assert [name for name in tasks if tasks[name].get("cachingOptions")] == [version.id]
        shutil.rmtree(tmp_path / "root", ignore_errors=True)
        Replay(call_entrypoint).run(job)

    run = {"local": on_the_local_runner, "interactive": interactively, "vertex": on_vertex}[runner]
    run()
    for number in (9, 10):
        push(serving, number)
        run()
    shutil.rmtree(serving / "10")
    run()
    # After the rollback, a runner with a driver takes all of version 9's results from its cache.
    assert seen == [None, "9", "10"] + ["9"] * (runner == "vertex")


def test_the_latest_is_the_whole_model_with_the_highest_number(tmp_path):
    for version in (999, 1000, "2000.tmp", "latest", "３０００"):  # noqa: RUF001
        push(tmp_path / "serving", version, f"graph {version}")
    (tmp_path / "serving/1001/variables").mkdir(parents=True)
    (tmp_path / "serving/1002").write_text("a file")
    find(tmp_path / "serving", tmp_path / "found")
    assert (tmp_path / "found/Format-Serving/saved_model.pb").read_text() == "graph 1000"
    with pytest.raises(BridgeError, match="is a file"):
        find(tmp_path / "serving/1002", tmp_path / "none")
    with pytest.raises(BridgeError, match="takes the Pusher's push_destination"):
        LatestPushedModel(str(tmp_path))


@pytest.mark.parametrize("is_pushed", [False, True])
def test_it_can_be_a_trainers_base_model(is_pushed, tmp_path):
    if is_pushed:
        push(tmp_path / "serving", 1)
    examples = artifact(types.Examples, tmp_path)
    examples.split_names = '["train", "eval"]'
    inputs = {"examples": [examples], "base_model": [find(tmp_path / "serving", tmp_path / "base")]}
    outputs = {key: [artifact(types.Model, tmp_path / key)] for key in ("model", "model_run")}
    properties = {"run_fn": f"{USER_CODE}.run_fn", "train_args": "{}", "eval_args": "{}"}
    trainer.Executor().Do(inputs, outputs, properties)
    expected = f"{tmp_path}/base/Format-Serving" if is_pushed else None
    assert calls["run_fn"][-1].base_model == expected


@pytest.mark.parametrize("found", [None, 1])
def test_a_baseline_that_is_no_longer_the_latest_never_blesses(found, tmp_path):
    serving = tmp_path / "serving"
    if found:
        push(serving, found)
    baseline = find(serving, tmp_path / "baseline")
    push(serving, 2, "another run's")
    push(tmp_path / "candidate", "Format-Serving", "this run's")
    inputs = {
        "model": [artifact(types.Model, tmp_path / "candidate")],
        "baseline_model": [baseline],
    }
    outputs = {"evaluation": [artifact(types.ModelEvaluation, tmp_path / "evaluation")]}
    with pytest.raises(BridgeError, match="the latest there is now 2"):
        evaluator.Executor().Do(inputs, outputs, {})
    push(serving, 3, "this run's")
    pushed.require_latest(baseline, inputs["model"])


@pytest.mark.portable
def test_the_pusher_gives_a_record_only_to_the_model_that_it_pushed(tmp_path, monkeypatch):
    model = shutil.copytree(RECORDED_MODEL, tmp_path / "model")
    push(model, "Format-Serving")
    push(tmp_path / "serving", 100, "another pipeline's")
    for second in (100, 101):
        monkeypatch.setattr(time, "time", lambda second=second: second)
        outputs = {"pushed_model": [artifact(types.PushedModel, tmp_path / f"pushed-{second}")]}
        inputs = {"model": [artifact(types.Model, model)]}
        pusher.Executor().Do(inputs, outputs, as_properties(tmp_path / "serving"))
    assert load_model_record(tmp_path / "serving/100") is None
    assert pushed.latest_version(str(tmp_path / "serving")) == "102"
    found = find(tmp_path / "serving", tmp_path / "found")
    # As from staging to production.
    pusher.Executor().Do({"model": [found]}, outputs, as_properties(tmp_path / "promoted"))
    for place in (found, *(tmp_path / n for n in ("serving/101", "pushed-101", "promoted/101"))):
        record = load_model_record(place)
        assert record.label_transforms == load_model_record(model).label_transforms
        assert Path(record.transform_graph_uri, "transform_fn/saved_model.pb").exists()


def blessed_after(baseline, tmp_path):
    """Returns a Pusher's inputs, from an Evaluator that had this output of LatestPushedModel."""
    model = support.echo_model(tmp_path / "candidate", p=[])
    examples = support.write_examples(tmp_path / "rows", support.rows_of(y=[0, 1], p=[0.1, 0.9]))
    metrics = support.config(support.metric("AUC", at_least=0.5), label_key="y")
    result = support.evaluate(
        tmp_path, metrics, examples=examples, model=model, baseline_model=baseline
    )
    return {"model": [model], "model_blessing": [result.blessing]}


def run_pusher(inputs, folder, tmp_path):
    result = artifact(types.PushedModel, tmp_path / "pushed")
    pusher.Executor().Do(inputs, {"pushed_model": [result]}, as_properties(folder))
    return result


def test_a_misspelled_folder_does_not_put_a_model_live_uncompared(tmp_path):
    push(tmp_path / "serving", 1)
    inputs = blessed_after(find(tmp_path / "servnig", tmp_path / "baseline"), tmp_path)
    with pytest.raises(BridgeError, match=r"no model in .*servnig.*serving holds version 1"):
        run_pusher(inputs, tmp_path / "serving", tmp_path)
    assert [each.name for each in (tmp_path / "serving").iterdir()] == ["1"]


def test_overlapping_runs_and_a_staging_folder(tmp_path):
    serving, staging = tmp_path / "serving", tmp_path / "staging"
    old = support.save_model(
        tmp_path / "old", serving_default=lambda e: {"p": tf.zeros(tf.shape(e))}
    )
    run_pusher({"model": [old]}, serving, tmp_path)
    push(staging, 2**40, "an earlier candidate")
    inputs = blessed_after(find(serving, tmp_path / "baseline"), tmp_path)
    for folder in (serving, staging):
        result = run_pusher(inputs, folder, tmp_path)
        latest = str(folder / pushed.latest_version(str(folder)))
        assert result.get_string_custom_property("pushed_destination") == latest
    push(serving, 2**40, "another run's")
    with pytest.raises(BridgeError, match="Another run has pushed since"):
        run_pusher(inputs, serving, tmp_path)


@pytest.mark.parametrize("files_that_fit", range(0, 12, 2))
def test_a_full_disk_leaves_no_part_of_a_version(tmp_path, monkeypatch, files_that_fit):
    model = shutil.copytree(RECORDED_MODEL, tmp_path / "model")
    push(model, "Format-Serving")
    push(tmp_path / "serving", 1)
    copy, room = tf.io.gfile.copy, iter(range(files_that_fit))

    def until_full(source, target, overwrite=False):
        if next(room, None) is None:
            Path(target).write_text("cut")
            raise OSError("No space left on device")
        copy(source, target, overwrite)

    monkeypatch.setattr(tf.io.gfile, "copy", until_full)
    with pytest.raises(OSError, match="No space"):
        run_pusher({"model": [artifact(types.Model, model)]}, tmp_path / "serving", tmp_path)
    assert [each.name for each in (tmp_path / "serving").iterdir()] == ["1"]
