"""What a model's output means. Each kind is one file, and `prediction_for` chooses among them."""

from tfx_bridge.evaluation.score.inputs.graph_facts import Ending
from tfx_bridge.evaluation.score.predictions.logits import Logits
from tfx_bridge.evaluation.score.predictions.prediction import Prediction
from tfx_bridge.evaluation.score.predictions.probabilities import Probabilities
from tfx_bridge.evaluation.score.predictions.values import Values
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.metrics import Need


def prediction_for(
    label: ResolvedLabelTransform, needs: Need, ending: Ending, *, is_stored: bool
) -> Prediction:
    """What is known of this very output, its `ending`, overrides what the label says."""
    if label.from_logits and ending is not Ending.PROBABILITIES:
        return Logits(label, needs, is_stored, ending)
    if label.encoding == "one_hot" or needs & ~Need.SCORES:
        return Probabilities(label, needs, is_stored, ending)
    return Values(label, needs, is_stored, ending)
