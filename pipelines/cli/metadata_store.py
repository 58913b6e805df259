"""Read-only questions to an MLMD store in SQLite. Imports no TensorFlow."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tfx_bridge.errors import BridgeError

Artifact = Any
Execution = Any


class Origin(NamedTuple):
    """An artifact, the execution that made it if that is recorded, and its key there."""

    artifact: Artifact
    execution: Execution | None
    key: str | None


class Store:
    """Raises a BridgeError if `path` is not an MLMD store that this version of MLMD can read."""

    def __init__(self, path: Path) -> None:
        _check_is_store(path)
        import ml_metadata as mlmd  # Late, so that --help needs no TFX.

        config = mlmd.proto.ConnectionConfig()
        config.sqlite.filename_uri = str(path.resolve())
        config.sqlite.connection_mode = config.sqlite.READONLY
        try:
            self._store = mlmd.MetadataStore(config)
        except (RuntimeError, mlmd.errors.StatusError) as error:
            raise BridgeError(
                f"ml-metadata {mlmd.__version__} cannot read {path}: {error} "
                "Use the version of TFX that wrote it."
            ) from error

    def artifacts(self, type_name: str, pipeline: str | None = None) -> list[Artifact]:
        """The published artifacts of a type, newest first."""
        found = self._store.get_artifacts_by_type(type_name)
        if pipeline is not None:
            context = self._store.get_context_by_type_and_name("pipeline", pipeline)
            members = self._store.get_artifacts_by_context(context.id) if context else []
            member_ids = {artifact.id for artifact in members}
            found = [artifact for artifact in found if artifact.id in member_ids]
        published = (a for a in found if a.state not in (a.PENDING, a.ABANDONED))
        return sorted(published, key=lambda artifact: artifact.id, reverse=True)

    def latest_blessed_model(self, pipeline: str) -> Artifact | None:
        """The model that the pipeline's resolver would choose as the baseline."""
        blessed = {
            blessing.custom_properties["current_model_id"].int_value
            for blessing in self.artifacts("ModelBlessing", pipeline)
            if blessing.custom_properties["blessed"].int_value
        }
        return next((m for m in self.artifacts("Model", pipeline) if m.id in blessed), None)

    def latest_execution(self, pipeline: str, node: str) -> Execution:
        context = self._store.get_context_by_type_and_name("node", f"{pipeline}.{node}")
        assert context is not None, f"{node} has never run in {pipeline}"
        return max(self._store.get_executions_by_context(context.id), key=lambda e: e.id)

    def inputs(self, execution: Execution) -> dict[str, list[Artifact]]:
        return self._by_key(execution, "INPUT")

    def outputs(self, execution: Execution) -> dict[str, list[Artifact]]:
        return self._by_key(execution, "OUTPUT")

    def origin(self, artifact: Artifact) -> Origin:
        """The first execution to output an artifact made it; later ones took it from the cache."""
        events = self._store.get_events_by_artifact_ids([artifact.id])
        outputs = [event for event in events if _is(event, "OUTPUT")]
        if not outputs:
            return Origin(artifact, None, None)
        first = min(outputs, key=lambda event: event.execution_id)
        (execution,) = self._store.get_executions_by_id([first.execution_id])
        return Origin(artifact, execution, _keys(first)[0])

    def ancestry(self, artifact: Artifact) -> Iterator[Origin]:
        """Yields the artifact and all that it was made from, each once, nearest first."""
        queue, seen = [artifact], {artifact.id}
        for current in queue:
            origin = self.origin(current)
            yield origin
            for parents in self.inputs(origin.execution).values() if origin.execution else ():
                queue += [parent for parent in parents if parent.id not in seen]
                seen.update(parent.id for parent in parents)

    def type_name(self, artifact: Artifact) -> str:
        return self._store.get_artifact_types_by_id([artifact.type_id])[0].name

    def context_names(self, execution: Execution) -> dict[str, str]:
        """Has the keys "pipeline", "pipeline_run" and "node" for an execution that TFX ran."""
        contexts = self._store.get_contexts_by_execution(execution.id)
        types = {kind.id: kind.name for kind in self._store.get_context_types()}
        return {types[context.type_id]: context.name for context in contexts}

    def _by_key(self, execution: Execution, kind: str) -> dict[str, list[Artifact]]:
        by_key: dict[str, list[Artifact]] = {}
        for event in self._store.get_events_by_execution_ids([execution.id]):
            if _is(event, kind):
                for key in _keys(event):
                    artifacts = self._store.get_artifacts_by_id([event.artifact_id])
                    by_key.setdefault(key, []).extend(artifacts)
        return by_key


def properties(node: Artifact | Execution) -> dict[str, Any]:
    """The custom properties that are numbers, strings or booleans."""
    plain = ("int_value", "double_value", "string_value", "bool_value")
    return {
        name: getattr(value, kind)
        for name, value in sorted(node.custom_properties.items())
        if (kind := value.WhichOneof("value")) in plain
    }


def _is(event: Any, kind: str) -> bool:
    """A resolver's events are INTERNAL: it passes artifacts on, and makes none."""
    return event.Type.Name(event.type) in (kind, f"DECLARED_{kind}")


def _keys(event: Any) -> list[str]:
    """One artifact under two keys of an execution has one event, with both keys in its path."""
    return [step.key for step in event.path.steps if step.key] or [""]


def _check_is_store(path: Path) -> None:
    # MLMD itself would retry for a while, and then report a failed CREATE TABLE.
    if not os.path.isfile(path):
        raise BridgeError(f"{path} does not exist: there is no MLMD store there. Check the path.")
    uri = f"{path.resolve().as_uri()}?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            database.execute("SELECT schema_version FROM MLMDEnv")
    except sqlite3.Error as error:
        raise BridgeError(f"{path} is not an MLMD store in SQLite: {error}.") from None
