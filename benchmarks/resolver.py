"""`from_latest_transform` in a SQLite store of 10,000 executions, all of them Transform's."""

import tempfile
import time

from benchmarks.harness import measure, print_table

EXECUTIONS = 10_000
# Only the very first execution belongs to the pipeline "oldest".
SCOPES = {
    "Not narrowed": {},
    "A pipeline with 9,999 executions": {"pipeline_name": "daily"},
    "A pipeline whose only execution is the oldest": {"pipeline_name": "oldest"},
    "A node whose only execution is the oldest": {"node_id": "First"},
    "A pipeline that does not exist": {"pipeline_name": "absent", "optional": True},
}


def fill(store, executions=EXECUTIONS, padding=0):
    """Records executions as TFX does. One in ten fails, and one in ten comes from the cache.

    Each artifact has a property of `padding` bytes.
    """
    from ml_metadata.proto import metadata_store_pb2 as mlmd
    from tfx import v1 as tfx

    types = tfx.types.standard_artifacts
    outputs = {
        "transform_graph": types.TransformGraph,
        "transformed_examples": types.Examples,
        "post_transform_stats": types.ExampleStatistics,
        "pre_transform_stats": types.ExampleStatistics,
    }
    type_ids = {key: store.put_artifact_type(t().artifact_type) for key, t in outputs.items()}
    transform = store.put_execution_type(mlmd.ExecutionType(name="Transform"))
    kinds = ("pipeline", "node", "pipeline_run")
    context_types = [store.put_context_type(mlmd.ContextType(name=kind)) for kind in kinds]
    made, padded = {}, {"padding": mlmd.Value(string_value="x" * padding)} if padding else {}
    for index in range(executions):
        state = {8: "FAILED", 9: "CACHED"}.get(index % 10, "COMPLETE")
        execution = mlmd.Execution(type_id=transform, last_known_state=state)
        for name in ("module_path", "custom_config", "splits_config"):
            execution.custom_properties[name].string_value = "x" * 100
        if state == "COMPLETE":
            made = {
                key: mlmd.Artifact(
                    type_id=type_id, uri=f"{key}/{index}", state="LIVE", custom_properties=padded
                )
                for key, type_id in type_ids.items()
            }
        events = [
            (artifact, mlmd.Event(type="OUTPUT", path={"steps": [{"key": key}, {"index": 0}]}))
            for key, artifact in made.items()
            if state != "FAILED"
        ]
        pipeline, node = ("daily", "Transform") if index else ("oldest", "First")
        contexts = [
            mlmd.Context(type_id=type_id, name=name)
            for type_id, name in zip(
                context_types, (pipeline, f"{pipeline}.{node}", f"run {index}"), strict=True
            )
        ]
        _, ids, _ = store.put_execution(
            execution, events, contexts, reuse_context_if_already_exist=True
        )
        for (artifact, _), artifact_id in zip(events, ids, strict=True):
            artifact.id = artifact_id


def resolve_each(folder):
    import ml_metadata
    from tfx import v1 as tfx

    from tfx_bridge.components import TransformedExampleBridge

    config = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{folder}/store")
    store = ml_metadata.MetadataStore(config)
    fill(store)

    def resolve(name, scope):
        resolver, _ = TransformedExampleBridge.from_latest_transform(**scope)
        pipeline = tfx.dsl.Pipeline(name, folder, config, components=[resolver])
        start = time.perf_counter()
        tfx.orchestration.LocalDagRunner().run(pipeline)
        seconds = time.perf_counter() - start
        context = store.get_context_by_type_and_name("pipeline", name)
        uris = {a.uri.split("/")[1] for a in store.get_artifacts_by_context(context.id)}
        return seconds, ", ".join(sorted(uris)) or "none"

    return lambda: [
        (title, *resolve(f"reader-{index}", scope))
        for index, (title, scope) in enumerate(SCOPES.items())
    ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(resolve_each, folder=folder).result
    print_table(["Narrowed to", "Seconds for the whole node", "Execution found"], rows)


if __name__ == "__main__":
    main()
