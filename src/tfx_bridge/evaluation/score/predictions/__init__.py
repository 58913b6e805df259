"""What a model's output means. Each kind is one file, and `prediction_for` chooses among them."""

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.score.predictions.logits import Logits
from tfx_bridge.evaluation.score.predictions.prediction import Prediction
from tfx_bridge.evaluation.score.predictions.probabilities import Probabilities
from tfx_bridge.evaluation.score.predictions.values import Values
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.metrics import Need


def prediction_for(
    label: ResolvedLabelTransform, needs: Need, *, metric_says_logits: bool, is_stored: bool
) -> Prediction:
    if metric_says_logits and label.from_logits is False:
        raise BridgeError(
            f"A metric has from_logits=true, but label {label.key!r} has from_logits=False."
        )
    if label.from_logits or metric_says_logits:
        return Logits(label, needs, is_stored)
    if Need.LOGITS in needs:
        raise BridgeError(
            f"A metric needs logits. If the model gives them, set from_logits=True on label "
            f"{label.key!r}."
        )
    if label.encoding == "one_hot" or needs & ~Need.SCORES:
        return Probabilities(label, needs, is_stored)
    return Values(label, needs, is_stored)
