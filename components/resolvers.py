"""Resolvers that take all their outputs from one completed execution, in any pipeline."""

import abc
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from ml_metadata import errors
from tfx import v1 as tfx

from tfx_bridge.artifacts.bundle import TransformBundle
from tfx_bridge.compat import components as compat
from tfx_bridge.components import latest_execution
from tfx_bridge.errors import BridgeError

_types = tfx.types.standard_artifacts
_EXECUTIONS_DESCRIBED = 100


def latest_bundle(
    *, pipeline_name: str | None = None, node_id: str | None = None, optional: bool = False
) -> tfx.dsl.Resolver:
    """Returns a resolver node whose output `bundle` is the newest that any Bridge has made.

    Args:
        pipeline_name: Considers only this pipeline's bundles.
        node_id: Considers only the bundles of Bridges with this id.
        optional: If there is no such bundle, leaves the output empty. Otherwise the run stops
            with an error.
    """
    outputs = {"bundle": TransformBundle}
    node = _resolver(LatestBundleStrategy, outputs, pipeline_name, node_id, optional)
    return node.with_id("LatestBundle")


def latest_transform(
    *, pipeline_name: str | None, node_id: str | None, optional: bool
) -> tfx.dsl.Resolver:
    """Returns the resolver node of `TransformedExampleBridge.from_latest_transform`."""
    outputs = {
        "transformed_examples": _types.Examples,
        "transform_graph": _types.TransformGraph,
        "post_transform_stats": _types.ExampleStatistics,
        "pre_transform_stats": _types.ExampleStatistics,
    }
    node = _resolver(LatestTransformStrategy, outputs, pipeline_name, node_id, optional)
    return node.with_id("LatestTransform")


class _NamesAlternative(abc.ABCMeta):
    """The Vertex AI compiler refuses a custom strategy with a message that prints its class."""

    def __str__(cls) -> str:
        return (
            f"{cls.__name__}, which needs a local metadata store. On Vertex AI, wire the "
            "producer's output directly, or bring the artifact in by its URI with tfx.dsl.Importer"
        )


class _LatestExecutionStrategy(tfx.dsl.experimental.ResolverStrategy, metaclass=_NamesAlternative):
    """Recognizes a component's executions by one output, so that its subclasses count too."""

    component: str
    type_name: str
    output_key: str

    def __init__(self, pipeline_name: str = "", node_id: str = "", optional: int = 0) -> None:
        self._scope = latest_execution.Scope(pipeline_name, node_id)
        self._optional = optional

    def resolve_artifacts(
        self, store: Any, input_dict: dict[str, list[Any]]
    ) -> dict[str, list[Any]]:
        try:
            return self._resolve(store, input_dict)
        except errors.StatusError as error:
            raise compat.FatalResolutionError(
                f"The metadata store failed to list its {self.component} executions: {error}. "
                "Check the server, and run the pipeline again."
            ) from error

    def _resolve(self, store: Any, keys: Iterable[str]) -> dict[str, list[Any]]:
        outputs = latest_execution.latest_outputs(
            store, self.type_name, self.output_key, self._scope
        )
        if outputs is not None:
            self._check(outputs)
        elif not self._optional:
            raise self._nothing_found(store)
        return {
            key: [_deserialize(store, artifact) for artifact in (outputs or {}).get(key, [])]
            for key in keys
        }

    def _check(self, outputs: dict[str, list[Any]]) -> None:
        """Raises a FatalResolutionError if the execution's outputs are of no use."""

    def _nothing_found(self, store: Any) -> Exception:
        others = latest_execution.completed_executions(store, self.type_name, self.output_key)
        producers = {
            latest_execution.producer(store, execution)
            for execution in itertools.islice(others, _EXECUTIONS_DESCRIBED)
        }
        hint = f" Its recent ones, as (pipeline_name, node_id): {sorted(producers)}."
        return compat.FatalResolutionError(
            f"The metadata store has no completed {self.component} execution{self._scope} whose "
            f"outputs are live.{hint if producers else ''} Run one first, with the same "
            "metadata_connection_config, or set optional=True."
        )


class LatestBundleStrategy(_LatestExecutionStrategy):
    component = "TransformedExampleBridge"
    type_name = TransformBundle.TYPE_NAME
    output_key = "bundle"


class LatestTransformStrategy(_LatestExecutionStrategy):
    component = "Transform"
    type_name = _types.TransformGraph.TYPE_NAME
    output_key = "transform_graph"

    def _check(self, outputs: dict[str, list[Any]]) -> None:
        # Falling back on an older run would silently train on stale data.
        if "transformed_examples" not in outputs:
            raise compat.FatalResolutionError(
                f"The newest Transform execution ({outputs[self.output_key][0].uri}) has no "
                "transformed_examples, because it has materialize=False. Set materialize=True, "
                "or choose another Transform with pipeline_name= and node_id=."
            )


def _resolver(
    strategy: type,
    outputs: Mapping[str, type],
    pipeline_name: str | None,
    node_id: str | None,
    optional: bool,
) -> tfx.dsl.Resolver:
    names = {"pipeline_name": pipeline_name, "node_id": node_id}
    for argument, name in names.items():
        if name is not None and not (isinstance(name, str) and name):
            raise BridgeError(f"{argument} must be a non-empty string or None, not {name!r}.")
    config = {argument: name for argument, name in names.items() if name}
    # The strategy queries the store itself. Naming a producer that does not exist keeps TFX from
    # first loading every artifact of these types.
    channels = {
        key: tfx.dsl.Channel(type=artifact_type, producer_component_id="_none")
        for key, artifact_type in outputs.items()
    }
    return tfx.dsl.Resolver(strategy, {**config, "optional": int(optional)}, **channels)


def _deserialize(store: Any, artifact: Any) -> Any:
    (artifact_type,) = store.get_artifact_types_by_id([artifact.type_id])
    return compat.deserialize_artifact(artifact_type, artifact)
