"""The container command that TFX gives a task on Vertex AI."""

from tfx.orchestration.kubeflow.v2.container.kubeflow_v2_run_executor import (
    _parse_flags as parse_flags,
    main as run_executor,
)
