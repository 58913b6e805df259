"""The recipes' code, run under TFX's LocalDagRunner, and the retrieval pipeline under kfp.local."""

import json
import shutil
import types

import kfp
import pytest
import tensorflow as tf
from tfx import v1 as tfx

from tests.data.test_group_examples import group
from tests.docs_code import python_blocks
from tests.training import support
from tfx_bridge import Bundle, LabelTransform
from tfx_bridge.data import load_dataset, load_tensors
from tfx_bridge.pipelines import retrieval

USER_CODE = "tests.data.user_code"
HAND_OFF = python_blocks("docs/recipes/datasets-between-components.md")
BATCHING = python_blocks("docs/recipes/batching-by-key.md")
LABELS = LabelTransform("label")


def as_module(code, folder, monkeypatch, name):
    """Both orchestrators need a component's source in a module that can be imported."""
    (folder / f"{name}.py").write_text(code, encoding="utf-8")
    monkeypatch.syspath_prepend(folder)
    return __import__(name)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    workspace = support.Workspace(tmp_path_factory.mktemp("data_pipeline"))
    raw, schema, _ = workspace.transform_nodes()
    transform = tfx.components.Transform(
        examples=raw.outputs["result"],
        schema=schema.outputs["result"],
        preprocessing_fn=f"{USER_CODE}.preprocessing_fn",
        disable_statistics=True,
    )
    scope = {"transform": transform, "labels": LABELS}
    exec(BATCHING[-2].replace("query_id", "group"), scope)
    with pytest.MonkeyPatch.context() as patch:
        recipe = as_module(HAND_OFF[-3], workspace.root, patch, "lexicon_recipe")
        scope.update(MakeLexicon=recipe.MakeLexicon)
        exec(HAND_OFF[-2].replace('module_file="model.py"', f'run_fn="{USER_CODE}.run_fn"'), scope)
        nodes = [scope[name] for name in ("grouped", "bridge", "lexicon", "trainer")]
        workspace.run("data", [raw, schema, transform, *nodes])
    return lambda node_id: workspace.artifacts("data", node_id)


def rows_by_group(dataset):
    """Each batch's rows under its one key. A key in two batches fails."""
    groups = {}
    for features, _, _ in dataset:
        (key,) = set(features["group"].numpy().ravel().tolist())
        assert key not in groups
        groups[key] = sorted(features["row"].numpy().ravel().tolist())
    return groups


def whole_groups(copies=1):
    return {key: sorted(list(range(key, 100, 7)) * copies) for key in range(7)}


@pytest.mark.portable
def test_a_saved_dataset_goes_from_a_component_to_the_trainer(run):
    words = run("MakeLexicon")["words"]
    assert words.custom_properties["row_count"].int_value == 3
    assert words.custom_properties["element_spec"].string_value == "string[]"
    assert run("Trainer")["model"].custom_properties["words"].string_value == "cat dog owl"


def test_the_recipes_run_fn_reads_its_extra_input(run):
    scope = {}
    exec(HAND_OFF[-1] + "    return words\n", scope)
    fn_args = types.SimpleNamespace(extra_inputs={"lexicon": [run("MakeLexicon")["words"]]})
    assert len(scope["run_fn"](fn_args)) == 3


def test_grouped_examples_stream_in_whole_groups(run):
    scope = {"bundle": Bundle.load(run("TransformedExampleBridge")["bundle"])}
    exec(BATCHING[-1].replace("query_id", "group"), scope)
    assert rows_by_group(scope["batches"]) == whole_groups()
    # Only streaming can stay within one byte.
    streamed = scope["bundle"].dataset("train", batch_by="group", max_memory_bytes=1)
    assert rows_by_group(streamed) == whole_groups()


def test_rows_that_transform_left_scattered_come_in_whole_groups(run, tmp_path):
    transform = run("Transform")
    bundle = support.run_bridge(
        tmp_path, transform["transformed_examples"], transform["transform_graph"], labels=LABELS
    )
    assert bundle.grouped_by == ()
    assert rows_by_group(bundle.dataset("train", batch_by="group")) == whole_groups()


def test_a_key_in_two_separately_grouped_spans_is_one_group(run, tmp_path):
    first = run("GroupExamples")["examples"].uri
    second = shutil.copytree(first, tmp_path / "second")
    graph = run("Transform")["transform_graph"]
    bundle = support.run_bridge(tmp_path, [first, second], graph, labels=LABELS)
    assert rows_by_group(bundle.dataset("train", batch_by="group")) == whole_groups(copies=2)


def test_examples_grouped_by_another_key_are_not_streamed(run, tmp_path):
    transform = run("Transform")
    examples = support.artifact(support.types.Examples, transform["transformed_examples"])
    examples.split_names = json.dumps(["train"])
    finer = group([examples], ["group", "label"], tmp_path / "finer")
    bundle = support.run_bridge(tmp_path, finer, transform["transform_graph"], labels=LABELS)
    assert rows_by_group(bundle.dataset("train", batch_by="group")) == whole_groups()


def test_the_plain_recipes_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for block in (HAND_OFF[0], *BATCHING[:-2]):
        exec(block, scope)
        printed = capsys.readouterr().out.splitlines()
        assert printed == [line[2:] for line in block.splitlines() if line.startswith("# ")]


def test_the_kfp_recipe_compiles_and_its_functions_hand_over(tmp_path, monkeypatch):
    recipe = as_module(HAND_OFF[1], tmp_path, monkeypatch, "kfp_recipe")
    kfp.compiler.Compiler().compile(recipe.pipeline, str(tmp_path / "pipeline.yaml"))
    numbers = kfp.dsl.Dataset(uri=str(tmp_path / "numbers"))
    recipe.prepare.python_func(numbers)
    assert recipe.add_up.python_func(numbers) == 2 * sum(range(100))


@pytest.mark.skipif(kfp.__version__.startswith("2.5."), reason="kfp.local is newer than kfp 2.5")
def test_the_retrieval_pipeline_learns_under_kfp_local(tmp_path, monkeypatch):
    monkeypatch.setattr("kfp.local.config.LocalExecutionConfig.instance", None)
    results = retrieval.run_locally(str(tmp_path))
    assert results["ratings"] == 2400
    assert results["recall_at_20"] > 5 * results["recall_at_20_by_chance"]
    assert results["recall_at_k[top_k=20]"] == pytest.approx(results["recall_at_20"])
    assert list(tmp_path.glob("*/evaluate/evaluation/report.html"))

    (prepare,) = tmp_path.glob("*/prepare")
    sizes = {name: len(load_dataset(prepare / name)) for name in ("movies", "train", "test")}
    assert sizes == {"movies": 200, "train": 1920, "test": 480}
    assert load_tensors(prepare / "user_ids").shape == [200]
    artifacts = json.loads((prepare / "executor_output.json").read_text())["artifacts"]
    assert artifacts["test"]["artifacts"][0]["metadata"]["row_count"] == 480

    (folder,) = tmp_path.glob("*/fit/model")
    model = tf.saved_model.load(str(folder))
    titles = model.recommend(["user 13"])
    assert titles.numpy()[0, 0].startswith(b"genre 3,")
