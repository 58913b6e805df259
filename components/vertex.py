"""Trainer and Tuner that run as Vertex AI training jobs, under any orchestrator.

They take the arguments of their local namesakes. The job is described in `custom_config`, with
the keys of `tfx.extensions.google_cloud_ai_platform`.
"""

from collections.abc import Mapping
from typing import Any

from tfx import v1 as tfx

from tfx_bridge.compat.components import ExecutorClassSpec
from tfx_bridge.components import trainer, tuner
from tfx_bridge.errors import BridgeError
from tfx_bridge.executors import vertex

__all__ = ["Trainer", "Tuner"]

_keys = tfx.extensions.google_cloud_ai_platform


class Trainer(trainer.Trainer):
    """Trains in the job that `custom_config[TRAINING_ARGS_KEY]` describes."""

    EXECUTOR_SPEC = ExecutorClassSpec(vertex.TrainerExecutor)

    def __init__(self, *args: Any, custom_config: Any = None, **kwargs: Any) -> None:
        config = _checked(custom_config, _keys.TRAINING_ARGS_KEY)
        super().__init__(*args, custom_config=config, **kwargs)


class Tuner(tuner.Tuner):
    """Searches in the job that `custom_config[TUNING_ARGS_KEY]` describes."""

    EXECUTOR_SPEC = ExecutorClassSpec(vertex.TunerExecutor)

    def __init__(self, *args: Any, custom_config: Any = None, **kwargs: Any) -> None:
        config = _checked(custom_config, _keys.experimental.TUNING_ARGS_KEY)
        super().__init__(*args, custom_config=config, **kwargs)


def _checked(config: Any, job_key: str) -> Any:
    """Returns `config` with Vertex switched on and the job as a CustomJob, if it could run."""
    if isinstance(config, tfx.dsl.experimental.RuntimeParameter):
        return config
    job = config.get(job_key) if isinstance(config, Mapping) else None
    if not isinstance(job, Mapping) or not job.get("project"):
        raise BridgeError(
            f"custom_config[{job_key!r}] must describe the Vertex job: a dict with 'project' and "
            "'job_spec'."
        )
    if not config.get(_keys.VERTEX_REGION_KEY):
        raise BridgeError(f"custom_config[{_keys.VERTEX_REGION_KEY!r}] must name the job's region.")
    if "job_spec" not in job:
        # TFX's Trainer also takes a bare CustomJobSpec, but its Tuner fails on one.
        outer = ("project", "display_name", "labels", "encryption_spec")
        job_spec = {key: value for key, value in job.items() if key not in outer}
        job = {**{key: job[key] for key in outer if key in job}, "job_spec": job_spec}
    pools = job["job_spec"].get("worker_pool_specs")
    if not pools or not all(pool.get("container_spec", {}).get("image_uri") for pool in pools):
        raise BridgeError(
            f"Each of the worker_pool_specs in custom_config[{job_key!r}] needs "
            "container_spec.image_uri, an image built from tfx-bridge's Dockerfile. Otherwise the "
            "job would run TFX's own image, which does not have this package."
        )
    return {**config, job_key: job, _keys.ENABLE_VERTEX_KEY: True}
