"""What we rely on in TFX's Vertex compiler and cloud executors."""

import inspect

from tfx import v1 as tfx
from tfx.v1.types.standard_artifacts import Model

from tfx_bridge import TransformBundle
from tfx_bridge.compat import cloud


def test_only_standard_types_have_a_vertex_schema():
    assert cloud.has_vertex_schema(Model)
    assert not cloud.has_vertex_schema(TransformBundle)


def test_a_resolver_tells_its_strategy_and_configuration():
    strategy = tfx.dsl.experimental.LatestArtifactStrategy
    config = {"desired_num_of_artifacts": 2}
    node = tfx.dsl.Resolver(strategy, config, model=tfx.dsl.Channel(type=Model))
    assert cloud.resolver_strategy(node) == (strategy, config)


def test_the_cloud_trainer_asks_which_executor_the_job_runs():
    assert "self._GetExecutorClass()" in inspect.getsource(cloud.CloudTrainerExecutor.Do)


def test_the_cloud_executors_are_those_of_the_public_components():
    extension = tfx.extensions.google_cloud_ai_platform
    assert extension.Trainer.EXECUTOR_SPEC.executor_class is cloud.CloudTrainerExecutor
    assert extension.Tuner.EXECUTOR_SPEC.executor_class is cloud.CloudTunerExecutor
