"""What a model's output means. Each kind is one file, and `prediction_for` chooses among them."""

import tensorflow as tf

from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.scoring.predictions.ids import Ids
from tfx_bridge.evaluation.scoring.predictions.logits import Logits
from tfx_bridge.evaluation.scoring.predictions.prediction import Prediction
from tfx_bridge.evaluation.scoring.predictions.probabilities import Probabilities
from tfx_bridge.evaluation.scoring.predictions.ranked_ids import RankedIds
from tfx_bridge.evaluation.scoring.predictions.regression import Regression
from tfx_bridge.evaluation.scoring.predictions.scores import Scores
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.metrics import Need

# The columns that there can be, by a label's `prediction`.
GIVES = {"scores": Scores.gives, "ids": Ids.gives, "ranked_ids": RankedIds.gives}
# These say nothing about what scores are.
NEUTRAL = Need.ORDER | Need.ODDS | Need.OFFSET | Need.NAMES


def prediction_for(
    label: ResolvedLabelTransform,
    needs: Need,
    output: tf.TensorSpec,
    ending: Ending,
    *,
    is_stored: bool,
) -> Prediction:
    """What is known of this very output, its `ending`, overrides what the label says."""
    if label.prediction == "ranked_ids":
        return RankedIds(label, needs, is_stored)
    if label.prediction == "ids":
        is_one_a_row = bool(output.shape.rank) and output.shape[1:].num_elements() == 1
        is_text = output.dtype == tf.string or (output.shape.rank is None and not is_stored)
        return Ids(label, needs, is_stored, is_one_a_row=is_one_a_row, may_give_strings=is_text)
    if label.from_logits and ending is not Ending.PROBABILITIES:
        return Logits(label, needs, is_stored, ending)
    if label.encoding == "one_hot" or needs & ~(Need.SCORES | NEUTRAL):
        return Probabilities(label, needs, is_stored, ending)
    return Regression(label, needs, is_stored, ending)
