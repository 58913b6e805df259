"""Bridge, Evaluator and GroupExamples on Flink, beside the same nodes in one process.

scripts/check-scale-out runs this with the job server that it needs.
"""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
from tfx import v1 as tfx

from tests.deploy import small_pipeline
from tests.deploy.results import assert_same_bundle, assert_same_metrics, groups, overall_metrics
from tests.deploy.scale_out.nodes import (
    WORST_EXAMPLES,
    beam_nodes,
    evaluator,
    searching,
    upstream_nodes,
)
from tfx_bridge.report import Evaluation

EVAL_ROWS = 20_000
# It makes the workers import the module, which they can do only if it was shipped to them.
USER_MODULE = """
import apache_beam as beam
import tensorflow_model_analysis as tfma

from tfx_bridge.metrics import Count

class Rows(Count):
    name = "users_rows"

    def from_batch(self, outcomes, weights):
        print("user metric:", __file__, flush=True)
        return outcomes.num_rows

def announce(extracts):
    print("user module:", __file__, flush=True)
    return extracts

def custom_extractors(eval_shared_model, eval_config, tensor_adapter_config):
    extractors = tfma.default_extractors(
        eval_shared_model=eval_shared_model,
        eval_config=eval_config,
        tensor_adapter_config=tensor_adapter_config,
    )
    return [tfma.extractors.Extractor("Announce", beam.Map(announce)), *extractors]
"""


def on_flink(node, folder):
    """Gives the node two worker processes, which log under `folder`/workers/ID."""
    launcher = folder / f"worker-{node.id}"
    command = shlex.join([sys.executable, str(Path(__file__).with_name("worker.py"))])
    logs = shlex.quote(str(folder / "workers" / node.id))
    launcher.write_text(f'#!/bin/sh\nWORKERS_FOLDER={logs} exec {command} "$@"\n')
    launcher.chmod(0o755)
    return node.with_id(f"{node.id}OnFlink").with_beam_pipeline_args(
        [
            "--runner=PortableRunner",
            "--job_endpoint=localhost:8099",
            "--parallelism=2",
            "--sdk_worker_parallelism=2",
            "--environment_type=PROCESS",
            f"--environment_option=process_command={launcher}",
            # Otherwise Flink starts new workers for every stage.
            "--environment_cache_millis=600000",
            # Otherwise workers are dealt out as tasks start, and both halves of a stage can get
            # the same one. A balanced worker takes one bundle at a time, so stages cannot overlap.
            "--load_balance_bundles",
            "--execution_mode_for_batch=BATCH_FORCED",
        ]
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scale-out")
    upstream = upstream_nodes(folder, EVAL_ROWS)
    module_file = folder / "code/users_extractors.py"
    module_file.parent.mkdir()
    module_file.write_text(USER_MODULE)
    own = {"module": module_file.stem, "class_name": "Rows"}
    with_module = evaluator(upstream, own, module_file=str(module_file), example_splits=["train"])
    remote = [on_flink(n, folder) for n in (*beam_nodes(upstream), with_module.with_id("Custom"))]
    importer, search = searching(folder)
    nodes = [
        *upstream,
        *beam_nodes(upstream)[1:],
        *remote,
        importer,
        search(),
        on_flink(search(), folder),
    ]
    tfx.orchestration.LocalDagRunner().run(small_pipeline.pipeline_of(nodes, folder))
    return folder


def outputs(folder, node, key):
    """The output on Flink, then the one from a single process."""
    return [str(next(folder.glob(f"root/{name}/{key}/*"))) for name in (f"{node}OnFlink", node)]


def worker_logs(folder, node):
    return [log.read_text() for log in folder.glob(f"workers/{node}/*/log")]


def test_the_bridge_gives_the_same_bundle(folder):
    assert_same_bundle(*outputs(folder, "TransformedExampleBridge", "bundle"))


def test_the_evaluator_gives_the_same_metrics(folder):
    on_cluster, alone = outputs(folder, "Evaluator", "evaluation")
    assert_same_metrics(on_cluster, alone)
    assert overall_metrics(on_cluster)["example_count"] == EVAL_ROWS


def test_with_no_label_transform_it_gives_the_same_auc_intervals_and_ranking(folder):
    on_cluster, alone = outputs(folder, "DropIn", "evaluation")
    assert_same_metrics(on_cluster, alone)
    metrics = overall_metrics(on_cluster)
    assert (metrics["total_queries"], metrics["total_documents"]) == (20, EVAL_ROWS)
    assert 0 < metrics["ndcg"] < 1
    assert 0.4 < metrics["auc"] < 0.6


@pytest.mark.parametrize("node", ["Evaluator", "DropIn"])
def test_the_worst_examples_and_the_curves_are_the_same(folder, node):
    on_cluster, alone = map(Evaluation.load, outputs(folder, node, "evaluation"))
    found, expected = on_cluster.worst_examples(), alone.worst_examples()
    assert len(found) == WORST_EXAMPLES
    assert found[["file", "place"]].equals(expected[["file", "place"]])
    assert list(found.loss) == pytest.approx(list(expected.loss))
    charts, expected_charts = (each.content["charts"] for each in (on_cluster, alone))
    # A score's last digit depends on its place in a batch, and so does a bin's mean score.
    for bin in (each for chart in expected_charts for each in chart["calibration"]):
        bin["confidence"] = pytest.approx(bin["confidence"], rel=1e-7)
    assert charts == expected_charts
    assert bool(charts) == (node == "DropIn")


def test_the_weak_slices_and_the_quantiles_are_the_same(folder):
    on_cluster, alone = outputs(folder, "Search", "evaluation")
    assert_same_metrics(on_cluster, alone)
    found, expected = (Evaluation.load(each).weak_slices() for each in (on_cluster, alone))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9)
    assert list(found.kind) == ["weak", "weak", "regressed"]
    assert found.slice[0] == "fare ≥ 20 and payment = card"
    assert len(Evaluation.load(on_cluster).content["slices"]) == 6


def test_both_workers_do_inference_from_one_input_file(folder):
    assert len(list(folder.glob("root/CsvExampleGen/examples/*/Split-eval/*"))) == 1
    rows = [
        sum(map(int, re.findall(r"scored rows: (\d+)", log)))
        for log in worker_logs(folder, "Evaluator")
    ]
    print("Rows scored by each worker:", rows)
    assert len(rows) == 2
    assert min(rows) > EVAL_ROWS / 10
    assert sum(rows) >= EVAL_ROWS


def test_group_examples_gives_the_same_groups(folder):
    on_cluster, alone = (groups(uri) for uri in outputs(folder, "GroupExamples", "examples"))
    assert on_cluster == alone
    assert [key for key, _ in on_cluster] == list(range(20))
    assert sum(len(rows) for _, rows in on_cluster) == EVAL_ROWS


@pytest.mark.parametrize("node", ["TransformedExampleBridge", "Evaluator", "GroupExamples"])
def test_workers_run_the_copy_of_this_package_that_was_shipped_to_them(folder, node):
    logs = worker_logs(folder, node)
    assert len(logs) == 2
    assert all(f"package: {folder}/workers/{node}/" in log for log in logs)


def test_workers_run_the_users_module_that_was_shipped_to_them(folder):
    logs = worker_logs(folder, "Custom")
    assert any(f"user module: {folder}/workers/Custom/" in log for log in logs)
    assert any(f"user metric: {folder}/workers/Custom/" in log for log in logs)
    (evaluation,) = folder.glob("root/CustomOnFlink/evaluation/*")
    metrics = overall_metrics(str(evaluation))
    assert metrics["example_count"] == metrics["users_rows"] == 500
