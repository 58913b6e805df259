"""The registry through which `InteractiveContext.show` displays an artifact."""

from tfx.orchestration.experimental.interactive.visualizations import (
    ArtifactVisualization,
    get_registry,
)
from tfx.v1.types import standard_artifacts

ModelEvaluation = standard_artifacts.ModelEvaluation
