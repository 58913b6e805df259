"""The registry behind `InteractiveContext.show`."""

from tests.report.notebooks import new_context
from tfx_bridge.compat.notebook import ArtifactVisualization, ModelEvaluation, get_registry


class Ours(ArtifactVisualization):
    ARTIFACT_TYPE = ModelEvaluation

    def display(self, artifact):
        raise NotImplementedError


def test_the_last_registration_wins_and_a_new_context_registers_the_stock_ones(tmp_path):
    get_registry().register(Ours)
    assert isinstance(get_registry().get_visualization(ModelEvaluation.TYPE_NAME), Ours)
    new_context(tmp_path)
    assert not isinstance(get_registry().get_visualization(ModelEvaluation.TYPE_NAME), Ours)
