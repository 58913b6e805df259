"""The recipe over three spans. In the last, fares are in cents and a category has a new name."""

import json
from pathlib import Path

import pandas as pd
import pytest
from tfx import v1 as tfx

from tests.deploy import small_pipeline
from tests.deploy.kfp_cluster import Cluster
from tests.docs_code import python_blocks
from tests.evaluation import support
from tests.evaluation.drift import trips
from tfx_bridge import load_metrics
from tfx_bridge.bundle import history
from tfx_bridge.components import Trainer, TransformedExampleBridge
from tfx_bridge.kubeflow import to_kfp_pipeline
from tfx_bridge.report import Evaluation

SPANS = {1: {}, 2: {}, 3: {"cents": True, "card": "credit"}}


def files_of(span):
    for seed, split in enumerate(("train", "eval"), 2 * span):
        frame = pd.DataFrame(trips.trips(600, seed, **SPANS[span]))[["fare", "payment", "tip"]]
        yield f"data/span-{span}/{split}.csv", frame.to_csv(index=False).encode()


def recipe(bucket):
    spans, gate = (
        block.replace("gs://bucket", bucket)
        for block in python_blocks("docs/recipes/continuous-training.md")
    )
    exec(spans, page := {})
    examples = page["example_gen"].outputs["examples"]
    statistics = tfx.components.StatisticsGen(examples)
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    transform = tfx.components.Transform(
        examples,
        schema.outputs["schema"],
        preprocessing_fn=f"{trips.__name__}.plain_fn",
        disable_analyzer_cache=True,
    )
    bridge = TransformedExampleBridge.from_transform(transform, label_transform=trips.LABEL)
    trainer = Trainer(run_fn=f"{trips.__name__}.run_fn", bundle=bridge.outputs["bundle"])
    metric = support.no_worse("MacroF1")
    metric.threshold.change_threshold.absolute.value = -0.05
    page |= {"bridge": bridge, "trainer": trainer, "eval_config": support.config(metric)}
    exec(gate, page)
    named = map(page.get, ("example_gen", "production", "evaluator", "pusher"))
    return [*named, statistics, schema, transform, bridge, trainer]


def check(uris, serving):
    evaluations = list(map(Evaluation.load, uris))
    assert [each.blessed for each in evaluations] == [True, True, False]
    assert [each.drift().drifted.sum() for each in evaluations] == [0, 0, 2]
    assert ["clearly worse" in each.reason for each in evaluations] == [False, False, True]
    last = evaluations[-1]
    assert last.reason.startswith("drift of fare from the baseline's training data is 0.9")
    assert f"macro_f1 was {evaluations[1].overall()['macro_f1']:.4g}" in last.reason
    assert "since its training: fare (0.9" in last.reason and ", payment (0." in last.reason
    assert [run["span"] for run in history.of_latest_version(serving)] == [2, 1]
    runs = [each.content["run"] for each in evaluations]
    assert [(r["pipeline"], r["span"], r["split"]) for r in runs] == [
        ("small", n, "eval") for n in SPANS
    ]
    assert len({run["run"] for run in runs}) == 3
    assert f"<title>Not blessed · small · run {runs[2]['run']} · span 3 · split eval" in last.html()
    frame = load_metrics(uris[::-1])
    assert frame.drop_duplicates("run").span.tolist() == [1, 2, 3]


def test_under_the_local_runner(tmp_path, capsys):
    for span in SPANS:
        for name, content in files_of(span):
            Path(tmp_path, name).parent.mkdir(parents=True, exist_ok=True)
            Path(tmp_path, name).write_bytes(content)
        pipeline = small_pipeline.pipeline_of(recipe(str(tmp_path)), tmp_path)
        tfx.orchestration.LocalDagRunner().run(pipeline)
    uris = sorted(tmp_path.glob("root/Evaluator/evaluation/*"), key=lambda path: int(path.name))
    check(uris, str(tmp_path / "serving"))
    page = {"evaluation_uri": uris[-1], "pipeline_root": tmp_path / "root"}
    exec(*python_blocks("docs/reference/drift.md"), page)
    exec(python_blocks("docs/reference/history.md")[1], page)
    assert "payment" in capsys.readouterr().out and len(page["overall"]) == 3


def test_on_kubeflow(tmp_path, cloud_storage):
    cluster, uris = Cluster(tmp_path, cloud_storage), []
    nodes = tfx.dsl.Pipeline("small", "", components=recipe("gs://bucket"), enable_cache=True)
    pipeline = to_kfp_pipeline(nodes, image="image")
    for span in SPANS:
        for name, content in files_of(span):
            cloud_storage.put(f"bucket/{name}", content)
        uris.append(cluster.run(pipeline, "gs://bucket/root")["evaluator"]["evaluation"]["uri"])
    check(uris, "gs://bucket/serving")
    run = json.loads(cluster.read(f"{uris[0]}/results.json"))["run"]["run"]
    assert uris[0].startswith(f"gs://bucket/root/small/{run}/evaluator/")

    # The change was meant, so one run lets it pass.
    blessing = cluster.run(pipeline, "gs://bucket/root", max_drift=1.0)["evaluator"]["blessing"]
    assert (
        blessing["metadata"]["blessed"] == 1 and "clearly worse" in blessing["metadata"]["reason"]
    )
    assert [run["span"] for run in history.of_latest_version("gs://bucket/serving")] == [3, 2, 1]


@pytest.mark.portable
def test_a_resolver_gives_the_baselines_blessing(tmp_path):
    rows = support.write_examples(tmp_path / "rows", support.rows_of(y=[0, 1], p=[0.1, 0.9]))
    model = support.echo_model(tmp_path / "model", p=[])
    for _ in range(3):
        splits = {"split_names": '["eval"]'}
        examples = tfx.dsl.Importer(
            rows.uri, support.TYPES.Examples, properties=splits, output_key="examples"
        )
        trainer = tfx.dsl.Importer(model.uri, support.TYPES.Model, output_key="model")
        config = support.config(support.metric("AUC", at_least=0.5), label_key="y")
        page = {"example_gen": examples.with_id("a"), "trainer": trainer, "eval_config": config}
        exec(python_blocks("docs/reference/history.md")[0], page)
        nodes = [examples, trainer, page["resolver"], page["evaluator"]]
        tfx.orchestration.LocalDagRunner().run(small_pipeline.pipeline_of(nodes, tmp_path))
    found = map(Evaluation.load, tmp_path.glob("root/Evaluator/evaluation/*"))
    assert sorted(len(each.content["history"]) for each in found) == [0, 1, 2]
