"""Teaches `InteractiveContext.show` to display bundles and evaluations."""

from typing import Any

from tfx_bridge.artifacts.bundle import TransformBundle
from tfx_bridge.bundle import Bundle
from tfx_bridge.compat.notebook import ArtifactVisualization, ModelEvaluation, get_registry
from tfx_bridge.report.evaluation import Evaluation


class _BundleVisualization(ArtifactVisualization):
    ARTIFACT_TYPE = TransformBundle

    def display(self, artifact: Any) -> None:
        _display(Bundle.load(artifact))


class _EvaluationVisualization(ArtifactVisualization):
    ARTIFACT_TYPE = ModelEvaluation

    def display(self, artifact: Any) -> None:
        _display(Evaluation.load(artifact))


def register_visualizations() -> None:
    """Call this after creating an `InteractiveContext`, which puts TFMA's widget back."""
    get_registry().register(_BundleVisualization)
    get_registry().register(_EvaluationVisualization)


def _display(item: Any) -> None:
    from IPython.display import display

    display(item)
