"""What the resolvers must find in a long history, for a quick test and for the one on MariaDB."""

import uuid

import ml_metadata as mlmd
import pytest
from ml_metadata.proto import metadata_store_pb2 as pb2
from tfx import v1 as tfx

from tfx_bridge.components import TransformedExampleBridge

EXECUTIONS = 10_000


def fill(store, executions=EXECUTIONS, padding=0):
    """Records executions as TFX does. One in ten fails, and one in ten comes from the cache.

    Each artifact has a property of `padding` bytes.
    """
    types = tfx.types.standard_artifacts
    outputs = {
        "transform_graph": types.TransformGraph,
        "transformed_examples": types.Examples,
        "post_transform_stats": types.ExampleStatistics,
        "pre_transform_stats": types.ExampleStatistics,
    }
    type_ids = {key: store.put_artifact_type(t().artifact_type) for key, t in outputs.items()}
    transform = store.put_execution_type(pb2.ExecutionType(name="Transform"))
    kinds = ("pipeline", "node", "pipeline_run")
    context_types = [store.put_context_type(pb2.ContextType(name=kind)) for kind in kinds]
    made, padded = {}, {"padding": pb2.Value(string_value="x" * padding)} if padding else {}
    for index in range(executions):
        state = {8: "FAILED", 9: "CACHED"}.get(index % 10, "COMPLETE")
        execution = pb2.Execution(type_id=transform, last_known_state=state)
        for name in ("module_path", "custom_config", "splits_config"):
            execution.custom_properties[name].string_value = "x" * 100
        if state == "COMPLETE":
            made = {
                key: pb2.Artifact(
                    type_id=type_id, uri=f"{key}/{index}", state="LIVE", custom_properties=padded
                )
                for key, type_id in type_ids.items()
            }
        events = [
            (artifact, pb2.Event(type="OUTPUT", path={"steps": [{"key": key}, {"index": 0}]}))
            for key, artifact in made.items()
            if state != "FAILED"
        ]
        pipeline, node = ("daily", "Transform") if index else ("oldest", "First")
        contexts = [
            pb2.Context(type_id=type_id, name=name)
            for type_id, name in zip(
                context_types, (pipeline, f"{pipeline}.{node}", f"run {index}"), strict=True
            )
        ]
        _, ids, _ = store.put_execution(
            execution, events, contexts, reuse_context_if_already_exist=True
        )
        for (artifact, _), artifact_id in zip(events, ids, strict=True):
            artifact.id = artifact_id


def check_resolvers(config, executions, root):
    """`config` is a store that `fill` has given so many executions."""
    # The last two failed and came from the cache.
    newest = {str(executions - 3)}
    cases = [
        ({}, newest),
        ({"pipeline_name": "daily"}, newest),
        ({"node_id": "Transform"}, newest),
        ({"pipeline_name": "oldest"}, {"0"}),
        ({"node_id": "First"}, {"0"}),
        ({"pipeline_name": "absent", "optional": True}, set()),
    ]
    store = mlmd.MetadataStore(config)
    for scope, expected in cases:
        resolver, _ = TransformedExampleBridge.from_latest_transform(**scope)
        name = uuid.uuid4().hex
        tfx.orchestration.LocalDagRunner().run(
            tfx.dsl.Pipeline(name, str(root), config, components=[resolver])
        )
        context = store.get_context_by_type_and_name("pipeline", name)
        found = store.get_artifacts_by_context(context.id)
        assert {artifact.uri.split("/")[1] for artifact in found} == expected
        assert len(found) == 4 * len(expected)


def check_that_one_call_is_too_large(config):
    with pytest.raises(mlmd.errors.ResourceExhaustedError):
        mlmd.MetadataStore(config).get_artifacts_by_type("TransformGraph")
