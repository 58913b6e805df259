"""What the resolvers must find in a long history, for a quick test and for the one on MariaDB."""

import uuid

import ml_metadata as mlmd
import pytest
from tfx import v1 as tfx

from tfx_bridge.components import TransformedExampleBridge


def check_resolvers(config, executions, root):
    """`config` is a store that `benchmarks.resolver.fill` has given so many executions."""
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
