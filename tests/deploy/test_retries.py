"""Work that is repeated, or split among workers and merged, counts once."""

import pytest
from tfx import v1 as tfx

from tests.deploy import small_pipeline
from tests.deploy.results import assert_same_bundle, assert_same_metrics, groups, overall_metrics
from tests.deploy.scale_out.nodes import beam_nodes, upstream_nodes

pytestmark = pytest.mark.portable
EVAL_ROWS = 2500
# The runner runs each bundle a second time, as after a lost worker, and keeps one of the results.
REPEATED = ["--direct_runner_bundle_repeat=1", "--direct_num_workers=3"]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retries")
    upstream = upstream_nodes(folder, EVAL_ROWS)
    repeated = [
        node.with_id(f"{node.id}Repeated").with_beam_pipeline_args(REPEATED)
        for node in beam_nodes(upstream)
    ]
    nodes = [*upstream, *beam_nodes(upstream)[1:], *repeated]
    tfx.orchestration.LocalDagRunner().run(small_pipeline.pipeline_of(nodes, folder))
    return lambda node, key: [
        str(next(folder.glob(f"root/{name}/{key}/*"))) for name in (f"{node}Repeated", node)
    ]


def test_the_bridge(outputs):
    assert_same_bundle(*outputs("TransformedExampleBridge", "bundle"))


def test_the_evaluator(outputs):
    repeated, once = outputs("Evaluator", "evaluation")
    assert_same_metrics(repeated, once)
    assert overall_metrics(repeated)["example_count"] == EVAL_ROWS


def test_group_examples(outputs):
    repeated, once = map(groups, outputs("GroupExamples", "examples"))
    assert repeated == once
    assert sum(len(rows) for _, rows in repeated) == EVAL_ROWS
