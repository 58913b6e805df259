"""A user's metric in a whole run: packaged, compared, resampled, grouped and reported."""

import re
import sys
from pathlib import Path

import pytest
from pytest import approx

from tests.docs_code import python_blocks
from tests.evaluation import user_code, user_metrics
from tests.evaluation.support import (
    TYPES,
    Result,
    confident,
    config,
    echo_model,
    evaluate,
    evaluate_scores,
    metric,
    rows_of,
    write_examples,
)
from tests.training.support import Workspace, importer
from tfx_bridge import LabelTransform, load_metrics
from tfx_bridge.errors import BridgeError

TARGET = LabelTransform("y", encoding="identity")


def test_the_recipe_ships_its_module_file_and_gates_on_it(tmp_path, monkeypatch):
    mean, wiring, other, checks = python_blocks("docs/recipes/writing-a-metric.md")
    exec("\n".join([mean, other, checks]), {})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_metrics.py").write_text(mean)
    scores = [*confident([0, 0], 2, p=0.85), *confident([0, 0], 2, p=0.7)]
    write_examples(tmp_path / "rows", rows_of(y=[0, 1, 0, 1], scores=scores))
    echo_model(tmp_path / "model", scores=[2])
    examples = importer("Rows", tmp_path / "rows", TYPES.Examples, split_names='["eval"]')
    model = importer("Model", tmp_path / "model", TYPES.Model)
    page = {
        "examples": examples.outputs["result"],
        "model": model.outputs["result"],
        "labels": LabelTransform("y"),
    }
    exec(wiring, page)
    workspace = Workspace(tmp_path)
    workspace.run("recipe", [examples, model, page["evaluator"]])

    outputs = workspace.artifacts("recipe", "Evaluator")
    result = Result(outputs["evaluation"].uri, outputs["blessing"])
    assert (result["confident_mistakes"], result.blessed) == (0.25, False)
    assert not Path(sys.modules.pop("my_metrics").__file__).is_relative_to(tmp_path)


def test_it_has_a_change_an_interval_and_its_declared_direction_in_the_report(tmp_path):
    metrics = config(metric("SparseErrorCount", module=user_metrics.__name__, within=1))
    metrics.options.compute_confidence_intervals.value = True
    metrics.options.confidence_intervals.method = "POISSON_BOOTSTRAP"
    rows = rows_of(y=[0.0] * 40, new=[0.0, 0.0, 0.0, 5.0] * 10, old=[0.0, 5.0] * 20)
    result = evaluate(
        tmp_path,
        metrics,
        TARGET,
        examples=write_examples(tmp_path / "rows", rows),
        model=echo_model(tmp_path / "new", new=[1]),
        baseline_model=echo_model(tmp_path / "old", old=[1]),
    )
    (row,) = load_metrics(result.uri).query("not is_baseline").itertuples()
    assert (row.value, row.change) == (0.75, 0.25)
    assert row.lower < row.upper
    assert 0 < row.change_lower < 0.25 < row.change_upper
    page = Path(result.uri, "report.html").read_text()
    assert re.findall(r'class="[^"]*\b(better|worse)\b[^"]*">\s*\+0.2500', page) == ["better"]


def test_a_metric_by_query_gets_each_querys_rows_from_all_files(tmp_path):
    metrics = config("ExampleCount")
    by_query = metric("FirstIsRelevant", module=user_metrics.__name__)
    metrics.metrics_specs.add(metrics=[by_query], query_key="query")
    scores, columns = (
        [0.9, 0.5, 0.2, 0.8, 0.1, 0.3],
        {"y": [0, 0, 1, 1, 0, 1], "query": list("aaabbc")},
    )
    result = evaluate_scores(tmp_path, metrics, TARGET, scores, shards=2, **columns)
    assert result.slices()[()] == approx({"example_count": 6, "first_is_relevant": 2 / 3})


def test_queries_and_gains_that_only_an_extractor_gives(tmp_path):
    rows = rows_of(y=[1, 0, 0, 1], size=[1, 2, 3, 4], scores=[0.9, 0.2, 0.1, 0.8])
    metrics = config()
    ndcg = metric("NDCG", gain_key="is_big", top_k_list=[1])
    metrics.metrics_specs.add(metrics=[ndcg, metric("QueryStatistics")], query_key="session")
    inputs = {
        "examples": write_examples(tmp_path / "rows", rows),
        "model": echo_model(tmp_path / "other", scores=[1]),
        "properties": {"module_path": user_code.__name__},
    }
    label = LabelTransform("y", encoding="identity")
    values = evaluate(tmp_path, metrics, label, **inputs).slices()[()]
    assert (values["total_queries"], values["ndcg topK:1"]) == (2, 0.5)
    metrics.metrics_specs[1].query_key = "sesion"
    with pytest.raises(BridgeError, match="one value of 'sesion' in every row"):
        evaluate(tmp_path, metrics, label, **inputs)
