"""Show which examples, transform graph and statistics a model came from."""

import argparse
import os
from pathlib import Path
from typing import Any

from tfx_bridge.compat.imports import require_extra
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.demos.output_folder import OutputFolder
from tfx_bridge.pipelines.cli.local_path import local_path
from tfx_bridge.pipelines.cli.metadata_store import Artifact, Origin, Store, properties
from tfx_bridge.pipelines.cli.output.formatting import add_json_flag, as_json, as_table
from tfx_bridge.pipelines.cli.output.terminal import ExitCode, chatter_to


def add_arguments(parser: argparse.ArgumentParser) -> None:
    store = "an MLMD SQLite file, or a demo's output folder (default: %(default)s)"
    parser.add_argument(
        "store", type=local_path, nargs="?", default="demo-output", metavar="STORE", help=store
    )
    model = "a Model artifact's id or URI, or the path of a pushed model (default: the newest)"
    parser.add_argument("--model", metavar="ID_OR_PATH", help=model)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    require_extra("tfx", "tfx-bridge lineage")
    path = OutputFolder(args.store).metadata if args.store.is_dir() else args.store
    with chatter_to(None):
        store = Store(path)
        model = _find_model(store, path, args.model)
        described, *ancestors = (_describe(store, origin) for origin in store.ancestry(model))
    fields = {"id": "id", "type": "type", "made by": "node", "as": "output", "uri": "uri"}
    rows = ([entry[field] for field in fields.values()] for entry in (described, *ancestors))
    result = {"model": described, "came_from": ancestors}
    print(as_json(result) if args.json else as_table([list(fields), *rows]))
    return ExitCode.SUCCESS


def _find_model(store: Store, path: Path, wanted: str | None) -> Artifact:
    models = store.artifacts("Model")
    if not models:
        raise BridgeError(f"{path} records no model. Run a pipeline with a Trainer first.")
    if wanted is None:
        return models[0]
    for model in models:
        if wanted == str(model.id) or _is_within(wanted, model.uri):
            return model
    for pushed in store.artifacts("PushedModel"):
        places = (pushed.uri, properties(pushed).get("pushed_destination"))
        pusher = store.origin(pushed).execution
        if pusher and any(place and _is_within(wanted, place) for place in places):
            return store.inputs(pusher).get("model", [pushed])[0]
    ids = ", ".join(str(model.id) for model in models[:10])
    raise BridgeError(f"{path} records no model {wanted!r}. Its newest models have the ids {ids}.")


def _is_within(path: str, folder: str) -> bool:
    return bool(folder) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _describe(store: Store, origin: Origin) -> dict[str, Any]:
    artifact, execution, key = origin
    contexts = store.context_names(execution) if execution else {}
    pipeline = contexts.get("pipeline")
    inputs = store.inputs(execution) if execution else {}
    return {
        "id": artifact.id,
        "type": store.type_name(artifact),
        "uri": artifact.uri,
        "pipeline": pipeline,
        "run": contexts.get("pipeline_run"),
        "node": contexts.get("node", "").removeprefix(f"{pipeline}.") or None,
        "output": key,
        "inputs": {name: [parent.id for parent in parents] for name, parents in inputs.items()},
        "properties": properties(artifact),
    }
