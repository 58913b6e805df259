"""Finds the outputs of the newest completed execution in MLMD, without `filter_query`."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ml_metadata import proto

from tfx_bridge.compat import metadata

_OUTPUT = proto.Event.OUTPUT
_COMPLETE = proto.Execution.COMPLETE
_DELETED = (proto.Artifact.MARKED_FOR_DELETION, proto.Artifact.DELETED)
_EXECUTIONS_ASKED_ABOUT = 100
# InteractiveContext uses the second.
_NODE_CONTEXT_TYPES = ("node", "component_run")


@dataclasses.dataclass(frozen=True)
class Scope:
    """Which executions to consider. An empty name matches all."""

    pipeline_name: str = ""
    node_id: str = ""

    def __str__(self) -> str:
        node = f" of node {self.node_id!r}" if self.node_id else ""
        return node + (f" in pipeline {self.pipeline_name!r}" if self.pipeline_name else "")

    def select(self, store: Any, executions: Iterator[Any]) -> Iterator[Any]:
        """Yields the executions that are in this scope."""
        # Asking about each execution is quicker if a recent one matches, and listing the scope's
        # executions is quicker if none does.
        for execution in itertools.islice(executions, _EXECUTIONS_ASKED_ABOUT):
            if self._includes(store, execution):
                yield execution
        listed = self._execution_ids(store) if self.pipeline_name or self.node_id else None
        if listed is None or listed:
            likely = (e for e in executions if listed is None or e.id in listed)
            yield from (execution for execution in likely if self._includes(store, execution))

    def _includes(self, store: Any, execution: Any) -> bool:
        pipeline_name, node_id = producer(store, execution)
        return self.pipeline_name in ("", pipeline_name) and self.node_id in ("", node_id)

    def _execution_ids(self, store: Any) -> set[int]:
        """Returns the executions of the scope, and perhaps of nodes with similar names."""
        if self.node_id:
            contexts = [
                context
                for kind in _NODE_CONTEXT_TYPES
                for context in metadata.contexts_of_type(store, kind)
                if context.name.startswith(self.pipeline_name)
                and context.name.endswith(f".{self.node_id}")
            ]
        else:
            contexts = [store.get_context_by_type_and_name("pipeline", self.pipeline_name)]
        listings = (metadata.executions_in_context(store, c.id) for c in filter(None, contexts))
        return {execution.id for listing in listings for execution in listing}


def latest_outputs(
    store: Any, type_name: str, output_key: str, scope: Scope
) -> dict[str, list[Any]] | None:
    """Returns all outputs, by key, of the newest execution that made such an artifact.

    A cached execution only repeats an older one's outputs, and importers and resolvers make
    nothing, so none of them counts.
    """
    for execution in scope.select(store, completed_executions(store, type_name, output_key)):
        outputs = _outputs(store, execution)
        if not any(a.state in _DELETED for artifacts in outputs.values() for a in artifacts):
            return outputs
    return None


def completed_executions(store: Any, type_name: str, output_key: str) -> Iterator[Any]:
    """Yields the executions that made an artifact of this type under this key, newest first."""
    for page in metadata.pages_of_artifacts(store, type_name):
        pieces = metadata.in_pieces(store.get_events_by_artifact_ids, [each.id for each in page])
        events = [
            e for piece in pieces for e in piece if e.type == _OUTPUT and _key(e) == output_key
        ]
        # An artifact's maker comes before the cached executions, which may be thousands.
        events.sort(key=lambda event: (-event.artifact_id, event.execution_id))
        ids = list(dict.fromkeys(event.execution_id for event in events))
        places = {execution_id: place for place, execution_id in enumerate(ids)}
        for executions in metadata.in_pieces(store.get_executions_by_id, ids):
            complete = (e for e in executions if e.last_known_state == _COMPLETE)
            yield from sorted(complete, key=lambda execution: places[execution.id])


def producer(store: Any, execution: Any) -> tuple[str, str]:
    """Returns the pipeline name and the node id of an execution."""
    if "component_id" in execution.properties:  # As InteractiveContext records it.
        properties = execution.properties
        return properties["pipeline_name"].string_value, properties["component_id"].string_value
    names = [context.name for context in store.get_contexts_by_execution(execution.id)]
    # A node's context is named "<pipeline>.<node id>".
    for pipeline in names:
        for name in names:
            if name.startswith(f"{pipeline}."):
                return pipeline, name.removeprefix(f"{pipeline}.")
    return "", ""


def _outputs(store: Any, execution: Any) -> dict[str, list[Any]]:
    events: Sequence[Any] = store.get_events_by_execution_ids([execution.id])
    keys = {event.artifact_id: _key(event) for event in events if event.type == _OUTPUT}
    outputs = collections.defaultdict(list)
    for artifact in sorted(store.get_artifacts_by_id(keys), key=lambda artifact: artifact.id):
        outputs[keys[artifact.id]].append(artifact)
    return dict(outputs)


def _key(event: Any) -> str:
    return str(event.path.steps[0].key) if event.path.steps else ""
