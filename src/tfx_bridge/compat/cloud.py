"""What TFX's Vertex AI compiler can express, and its executors that start cloud training jobs."""

from typing import Any

from tfx.dsl.components.common import resolver
from tfx.extensions.google_cloud_ai_platform.trainer.executor import (
    GenericExecutor as CloudTrainerExecutor,
)
from tfx.extensions.google_cloud_ai_platform.tuner.executor import Executor as CloudTunerExecutor
from tfx.types import Artifact


def has_vertex_schema(artifact_type: type[Artifact]) -> bool:
    """Whether Vertex knows the type. TFX queries for any other one as `tfx.Artifact`."""
    # This needs kfp, which training jobs do without.
    from tfx.orchestration.kubeflow.v2 import compiler_utils

    return compiler_utils.get_artifact_title(artifact_type) != "tfx.Artifact"


def resolver_strategy(node: resolver.Resolver) -> tuple[type, dict[str, Any]]:
    """Returns a Resolver node's strategy class and its configuration."""
    properties = node.exec_properties
    return properties[resolver.RESOLVER_STRATEGY_CLASS], properties[resolver.RESOLVER_CONFIG] or {}
