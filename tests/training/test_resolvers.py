"""Finding the right Transform run and the right bundle, across runs and pipelines."""

import pytest
from ml_metadata.proto import metadata_store_pb2

from tests.training import grpc_store, long_history
from tests.training.calls import calls
from tests.training.long_history import fill
from tests.training.support import USER_CODE, Workspace, importer, types
from tfx_bridge import Bundle, LabelTransform
from tfx_bridge.components import Trainer, TransformedExampleBridge, latest_bundle, latest_execution
from tfx_bridge.errors import BridgeError

KEYS = ("transformed_examples", "transform_graph", "post_transform_stats")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Pipeline "a" runs Transform twice, then from the cache twice, then fails."""
    workspace = Workspace(tmp_path_factory.mktemp("history"))
    nodes = workspace.transform_nodes(disable_statistics=True)
    workspace.run("a.old", [*nodes[:2], nodes[2].with_id("Prepare")])
    for shift in (1.0, 2.0, 2.0, 1.0):
        workspace.run("a", workspace.transform_nodes(config={"shift": shift}))
    with pytest.raises(RuntimeError, match="this Transform run fails"):
        workspace.run("a", workspace.transform_nodes(config={"fail": True}))
    assert workspace.states("a", "Transform") == ["COMPLETE"] * 2 + ["CACHED"] * 2 + ["FAILED"]
    return workspace


def resolve(workspace, name, node):
    workspace.run(name, [node])
    return {key: a.uri for key, a in workspace.artifacts(name, node.id).items()}


def latest_transform(**arguments):
    return TransformedExampleBridge.from_latest_transform(**arguments)[0]


@pytest.mark.portable
def test_another_pipeline_bridges_run_2_and_a_third_trains_on_it(history):
    resolver, bridge = TransformedExampleBridge.from_latest_transform(LabelTransform("label"))
    history.run("b", [resolver, bridge])
    run_2, inputs = (
        history.artifacts("a", "Transform", run=1),
        history.artifacts("b", bridge.id, "INPUT"),
    )
    assert {key: inputs[key].id for key in KEYS} == {key: run_2[key].id for key in KEYS}

    # Later, from a Transform without statistics.
    history.run("c", TransformedExampleBridge.from_latest_transform(node_id="Prepare"))
    older, newer = (history.artifacts(name, bridge.id)["bundle"].uri for name in "bc")
    assert [check.made for check in Bundle.load(newer).checks] == [True, True, False]
    assert resolve(history, "newest", latest_bundle()) == {"bundle": newer}

    found = latest_bundle(pipeline_name="b")
    trainer = Trainer(bundle=found.outputs["bundle"], run_fn=f"{USER_CODE}.run_fn")
    history.run("d", [found, trainer])
    assert calls["run_fn"][-1].bundle.uri == older


@pytest.mark.parametrize(
    ("scope", "source"),
    [
        ({"pipeline_name": "a"}, ("a", "Transform", "OUTPUT", 1)),
        ({"pipeline_name": "a.old"}, ("a.old", "Prepare")),
        ({"pipeline_name": "a.old", "node_id": "Prepare"}, ("a.old", "Prepare")),
    ],
)
@pytest.mark.parametrize("asked_about", [0, 100])
def test_narrowing_never_mixes_runs(history, monkeypatch, scope, source, asked_about):
    monkeypatch.setattr(latest_execution, "_EXECUTIONS_ASKED_ABOUT", asked_about)
    expected = {
        k: a.uri
        for k, a in history.artifacts(*source).items()
        if k.endswith(("_stats", "_graph", "_examples"))
    }
    assert resolve(history, "narrow", latest_transform(**scope)) == expected


def test_an_imported_graph_is_not_a_transform_run(history):
    old_graph = history.artifacts("a.old", "Prepare")["transform_graph"].uri
    history.run("imports", [importer("Graph", f"{old_graph}/", types.TransformGraph)])
    run_2 = history.artifacts("a", "Transform", run=1)["transform_graph"].uri
    assert resolve(history, "e", latest_transform())["transform_graph"] == run_2


def test_a_run_with_a_deleted_output_is_passed_over(history):
    examples = history.artifacts("a", "Transform", run=1)["transformed_examples"]
    examples.state = metadata_store_pb2.Artifact.DELETED
    history.store.put_artifacts([examples])
    try:
        found = resolve(history, "f", latest_transform())
    finally:
        examples.state = metadata_store_pb2.Artifact.LIVE
        history.store.put_artifacts([examples])
    run_1 = history.artifacts("a", "Transform", run=0)
    assert [found[key] for key in KEYS] == [run_1[key].uri for key in KEYS]


def test_examples_of_one_run_with_the_graph_of_another(history):
    examples = history.artifacts("a", "Transform", run=0)["transformed_examples"].uri
    graph = history.artifacts("a", "Transform", run=1)["transform_graph"].uri
    nodes = [importer("E", examples, types.Examples), importer("G", graph, types.TransformGraph)]
    bridge = TransformedExampleBridge(*(node.outputs["result"] for node in nodes))
    with pytest.raises(BridgeError, match=f"{examples}.*{graph}.* do not belong together"):
        history.run("mixed", [*nodes, bridge])


@pytest.mark.portable
def test_finding_nothing_stops_the_run(history, workspace):
    with pytest.raises(BridgeError, match="no completed TransformedExampleBridge execution"):
        workspace.run("empty", [latest_bundle()])
    with pytest.raises(BridgeError, match=r"node 'Prepare' in pipeline 'a'.*\('a', 'Transform'\)"):
        history.run("typo", [latest_transform(pipeline_name="a", node_id="Prepare")])


def test_finding_nothing_can_be_allowed(workspace):
    resolver, bridge = TransformedExampleBridge.from_latest_transform(optional=True)
    examples, found = workspace.transform_nodes()[0], latest_bundle(optional=True)
    trainer = Trainer(
        examples=examples.outputs["result"],
        bundle=found.outputs["bundle"],
        run_fn=f"{USER_CODE}.run_fn",
    )
    workspace.run("optional", [resolver, bridge, examples, found, trainer])
    assert workspace.artifacts("optional", bridge.id) == {}
    assert [call.bundle for call in calls["run_fn"]] == [None]


def test_a_newest_run_that_did_not_materialize(workspace):
    workspace.run("a", workspace.transform_nodes(materialize=False, disable_statistics=True))
    with pytest.raises(BridgeError, match="materialize=False"):
        workspace.run("b", TransformedExampleBridge.from_latest_transform())


@pytest.mark.portable
def test_a_history_too_long_for_one_message(workspace):
    fill(workspace.store, executions=330, padding=600)
    with grpc_store.served(workspace.config, most_bytes=20_000) as config:
        long_history.check_that_one_call_is_too_large(config)
        long_history.check_resolvers(config, 330, workspace.root)


def test_a_store_that_fails_is_not_taken_for_an_empty_one(workspace):
    fill(workspace.store, executions=1, padding=30_000)
    with (
        grpc_store.served(workspace.config, most_bytes=20_000) as workspace.config,
        pytest.raises(BridgeError, match="failed to list its Transform executions"),
    ):
        workspace.run("reader", [latest_transform(optional=True)])
