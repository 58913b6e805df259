"""Scores of rival classes that are never held whole: hidden states, or an output on a GPU."""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.models.last_layer import deferred, on_device, tiles
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred, Summary
from tfx_bridge.evaluation.models.model import Output
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.predictions.logits import Logits, LogitsBesideProbabilities
from tfx_bridge.evaluation.scoring.predictions.prediction import Prediction, Reduction
from tfx_bridge.evaluation.scoring.predictions.probabilities import EXACT
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.evaluation.scoring.translation import Translation
from tfx_bridge.metrics import reductions
from tfx_bridge.metrics.outcomes import Columns, Need

ALL_SCORES = Need.SCORES | Need.LOGITS | Need.ORDER | Need.ODDS
# A softmax gives 0 from about -87 down, and may tie logits that are this many last digits apart.
_LOWEST_LOG_PROBABILITY, _SOFTMAX_ROUNDING = -80, 32
# Further down the order, close scores are common, and they decide no place in a top k.
_TOP_PLACES = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Streamed(Prediction):
    """Gives what `whole` would. A position that its summary cannot settle is passed to `whole`."""

    gives = ~(Need.TEXT | Need.PAIR | ALL_SCORES)

    whole: Prediction
    translation: Translation | None

    @staticmethod
    def of(whole: Prediction, translation: Translation | None = None) -> "Streamed":
        return Streamed(**vars(whole), whole=whole, translation=translation)

    @property
    def meaning(self) -> str:  # type: ignore[override]
        return self.whole.meaning

    def check_output(
        self, targets: Targets, spec: tf.TensorSpec, largest_id: Callable[[], int]
    ) -> int | None:
        return self.whole.check_output(targets, spec, largest_id)

    def align(
        self, targets: Targets, output: Output | Deferred
    ) -> tuple[Targets, Deferred | np.ndarray]:
        if not isinstance(output, Deferred):
            return self.whole.align(targets, output)
        shape = (
            *output.shape[:-1],
            self.translation.depth if self.translation else output.shape[-1],
        )
        targets, _ = self.whole.align(targets, np.broadcast_to(np.float32(0), shape))
        return targets, output.by_position()

    def reduce(
        self, output: Deferred | np.ndarray, positions: np.ndarray, label: np.ndarray
    ) -> Reduction:
        if not isinstance(output, Deferred):
            return self.whole.reduce(output, positions, label)
        _, evidence = self._in_full(output, positions[:1], label[:1])
        are_probabilities = self._are_probabilities(output, evidence)
        # Logits show all that they can once one lies outside 0 to 1, and nearly always do at once.
        are_logits = Evidence.OUTSIDE_UNIT_RANGE in evidence and self._takes_logits
        can_stream = (are_probabilities or are_logits) and Need.UNIFORM_LOSS not in self.needs
        if not (can_stream and len(positions)):
            return self._in_full(output, positions, label)

        is_clipped = are_probabilities or isinstance(self.whole, LogitsBesideProbabilities)
        is_rounded = is_clipped or bool(output.layer and output.layer.activation)
        slack = is_rounded * _SOFTMAX_ROUNDING * np.finfo(output.states.dtype.as_numpy_dtype).eps
        own = self.translation.own_ids[label].clip(0) if self.translation else label
        if output.layer and not deferred.has_gpu():
            summary = tiles.summarize(output, positions, own, slack, self._exact_places)
        else:
            are_given = are_probabilities and not output.layer
            summary = on_device.summarize(output, positions, own, slack, are_given=are_given)
        if self.translation:
            summary = summary._replace(predicted=self.translation.shared_ids[summary.predicted])
        with np.errstate(all="ignore"):
            loss = summary.best - summary.true + np.log(summary.total)
            columns = self._columns(summary, loss, label, is_clipped)
        in_doubt = np.flatnonzero(self._is_in_doubt(summary, loss, is_clipped))
        if in_doubt.size:
            settled, more = self._in_full(output, positions[in_doubt], label[in_doubt])
            evidence |= more
            for need, column in columns.items():
                column[in_doubt] = settled[need]
        return columns, evidence

    @property
    def _takes_logits(self) -> bool:
        """What is not declared as logits may still be, where only the order is read."""
        reads_values = self.needs & (EXACT | Need.UNIT_RANGE)
        is_unknown = self.ending is not Ending.PROBABILITIES
        return isinstance(self.whole, Logits) or (is_unknown and not reads_values)

    @property
    def _exact_places(self) -> float:
        if self.needs & reductions.GIVES_PLACES:
            return np.inf
        return _TOP_PLACES if self.needs & reductions.COUNTS_RIVALS else 0

    def _are_probabilities(self, output: Deferred, first: Evidence) -> bool:
        if output.layer:
            return output.layer.activation == "Softmax"
        return not isinstance(self.whole, Logits) and Evidence.NOT_A_DISTRIBUTION not in first

    def _columns(
        self, summary: Summary, loss: np.ndarray, label: np.ndarray, is_clipped: bool
    ) -> Columns:
        columns = {
            Need.PREDICTED: summary.predicted,
            Need.CONFIDENCE: 1 / summary.total,
            Need.LOSS: reductions.clipped_loss(np.exp(-loss)) if is_clipped else loss,
        }
        if self.needs & reductions.COUNTS_RIVALS:
            columns[Need.OUTSCORED_BY] = summary.above
        if Need.TIED in self.needs:
            columns[Need.TIED] = np.zeros_like(summary.above)
        if self.needs & reductions.GIVES_PLACES:
            columns[Need.RANK] = 1 + summary.above
        return reductions.with_labels(columns, label.copy(), self.needs)

    def _is_in_doubt(self, summary: Summary, loss: np.ndarray, is_clipped: bool) -> np.ndarray:
        """Finds bad scores, and the ties and near ties that an outcome depends on."""
        in_doubt = ~np.isfinite(loss) | summary.is_contested
        if self._exact_places:
            in_doubt |= (summary.close > 0) & (summary.above < self._exact_places)
            in_doubt |= is_clipped & (loss > -_LOWEST_LOG_PROBABILITY)
        return in_doubt

    def _in_full(self, output: Deferred, positions: np.ndarray, label: np.ndarray) -> Reduction:
        parts, evidence = [], Evidence.NOTHING
        for cut in output.cuts(len(positions)):
            scores = output.scores(positions[cut])
            if self.translation:
                scores = self.translation.of_scores(scores, are_logits=self.meaning == "logits")
            columns, seen = self.whole.reduce(scores, np.arange(len(scores)), label[cut])
            parts.append(columns)
            evidence |= seen
        return {need: np.concatenate([each[need] for each in parts]) for need in parts[0]}, evidence
