"""A head: turns one output's scores and its labels into `Outcomes`, refusing unfit scores."""

import dataclasses
import math

import numpy as np
from scipy import special

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.inputs.scaling import Scaling
from tfx_bridge.evaluation.metrics.rewriting import Needs
from tfx_bridge.evaluation.outcomes import Outcomes
from tfx_bridge.evaluation.reduction import reduce_scores
from tfx_bridge.evaluation.targets import Targets
from tfx_bridge.labels import ResolvedLabelTransform

# Loose enough for a softmax in half precision.
_SUM_TOLERANCE = 0.02
_DENSE_COLUMNS = {"scores", "logits"}


@dataclasses.dataclass(frozen=True)
class Head:
    """One output of one model.

    Attributes:
        name: Its output name in the results: "" for a model's only label.
        output: The name of the model's output or, if `is_stored`, of the feature that holds it.
        id_map: Takes ids in the examples to this model's ids, where its vocabulary differs.
    """

    name: str
    label: ResolvedLabelTransform
    needs: Needs
    output: str
    weight_key: str | None
    is_stored: bool = False
    scaling: Scaling | None = None
    id_map: np.ndarray | None = None

    @property
    def from_logits(self) -> bool:
        return bool(self.label.from_logits) or self.needs.logits

    @property
    def depth(self) -> int | None:
        """The class count, unless only the model can tell."""
        return None if self.label.depth_is_lower_bound else self.label.depth

    def width(self, targets: Targets, output_shape: tuple[int, ...]) -> int:
        """Returns how many scores a position has, given the shape of one row's output."""
        if self.label.encoding == "identity":
            return targets.values.shape[-1]
        width = output_shape[-1] if output_shape else 1
        if len(output_shape) == 1 and targets.shape:
            width = self._width_in_flat_scores(width, targets)
        if width == 1 and self.label.encoding == "one_hot" and self.depth != 1:
            raise BridgeError(
                f"The model gives one score where label {self.label.key!r} needs one for each "
                'class. For a binary or regression model set encoding="identity"; a model that '
                "gives class ids must give their scores."
            )
        return width

    def check_width(self, width: int, largest_id: int) -> None:
        if self.label.encoding != "identity" and self.depth not in (None, width):
            raise BridgeError(
                f"Label {self.label.key!r} has depth {self.depth} and ids up to {largest_id}, but "
                f"the model gives {width} classes. Correct depth, id_offset or num_oov_buckets, "
                "or size the model's last layer with bundle.num_classes."
            )

    def outcomes(self, targets: Targets, scores: np.ndarray) -> Outcomes:
        if scores.dtype.kind in "OSU":
            raise BridgeError(f"Output {self.output!r} holds strings. Name the output with scores.")
        if scores.dtype not in (np.float32, np.float64):
            scores = scores.astype(np.float32)
        width = self.width(targets, scores.shape[1:])
        if self.label.encoding != "identity":
            self.check_width(width, targets.values.max(initial=0))
            targets = targets.within(width)
        targets, scores = targets.align(scores, width)

        mask = targets.mask
        if self.label.encoding == "identity" and self._is_exclusive(width):
            # In labels that are already one-hot, padding is a row of zeros.
            mask = mask * targets.values.any(axis=-1)
        is_counted = mask != 0
        positions = np.flatnonzero(is_counted)
        label = targets.values[is_counted]
        if self.id_map is not None:
            label = np.where(label < 0, label, self.id_map[label])
        scores = scores.reshape(-1, width)

        columns = self._class_columns(scores, positions, label)
        if self.label.encoding != "one_hot" or "scores" in self.needs.columns:
            columns.update(self._dense_columns(scores[positions]))
        if self.scaling:
            label, columns["scores"] = map(self.scaling.undo, (label, columns["scores"]))
        if "scores" not in self.needs.columns:
            columns.pop("scores", None)
        counted = is_counted.reshape(len(mask), -1).sum(axis=1)
        skipped_positions = 0 if self.label.encoding == "multi_hot" else targets.skipped
        return Outcomes(
            counted=counted,
            masked=np.maximum(targets.positions - counted - skipped_positions, 0),
            skipped=targets.skipped,
            mask=mask[is_counted].astype(float),
            example_weight=targets.example_weight[is_counted].astype(float),
            label=label,
            columns=columns,
        )

    def _width_in_flat_scores(self, size: int, targets: Targets) -> int:
        """A feature that holds predictions is always flat. A model's output rarely is."""
        positions = math.prod(targets.shape)
        if targets.is_ragged:
            is_flat = self.is_stored and self.depth and size % self.depth == 0
            return self.depth if self.depth and is_flat else size
        if size % positions == 0 and (self.is_stored or self.depth == size // positions):
            return size // positions
        return size

    def _is_exclusive(self, width: int) -> bool:
        """Whether a position's scores are one distribution over classes."""
        if self.label.encoding == "one_hot":
            return True
        return width > 1 and (self.needs.categorical or bool(self.needs.columns - _DENSE_COLUMNS))

    def _class_columns(
        self, scores: np.ndarray, positions: np.ndarray, label: np.ndarray
    ) -> dict[str, np.ndarray]:
        if self.label.encoding != "one_hot":
            if self.needs.categorical and scores.shape[1] == 1:
                raise BridgeError(
                    f"A Categorical metric needs a score for each class, but label "
                    f"{self.label.key!r} has one score a position. Use the Binary metric."
                )
            if not self.needs.columns - _DENSE_COLUMNS:
                return {}
            scores, label = self._as_classes(scores[positions], label)
            positions = np.arange(len(scores))
        columns = reduce_scores(
            scores, positions, label, from_logits=self.from_logits, extras=self.needs.columns
        )
        total = columns.pop("total")
        self._check_finite(total)
        if not self.from_logits:
            self._check_distribution(scores[positions[:8]], total)
        return columns

    def _as_classes(self, scores: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Restates binary or already one-hot labels as class ids, with a score for each class."""
        if scores.shape[1] == 1:
            negative = np.zeros_like(scores) if self.from_logits else 1 - scores
            scores, label = np.hstack([negative, scores]), np.hstack([1 - label, label])
        if not (np.isin(label, (0, 1)).all() and (label.sum(axis=1) == 1).all()):
            raise BridgeError(
                f"A metric needs one class a position, but label {self.label.key!r} is neither "
                "binary nor one-hot. Use regression metrics, or store ids and set the encoding."
            )
        return scores, label.argmax(axis=1)

    def _dense_columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        is_exclusive = self._is_exclusive(scores.shape[1])
        if self.from_logits:
            squashed = special.softmax(scores, axis=1) if is_exclusive else special.expit(scores)
            self._check_finite(squashed)
            return {"scores": squashed, **({"logits": scores} if self.needs.logits else {})}
        self._check_finite(scores)
        if is_exclusive:
            self._check_distribution(scores[:8], scores.sum(axis=1))
        elif self.needs.probabilities and self.label.from_logits is None:
            outside = scores[(scores < 0) | (scores > 1)]
            if outside.size:
                raise self._not_probabilities(f"one is {outside[0]:.4g}")
        return {"scores": scores}

    def _check_finite(self, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise BridgeError(
                f"The model gives NaN or infinite scores for label {self.label.key!r}. Its "
                "training may have diverged, or a feature may be NaN."
            )

    def _check_distribution(self, first_scores: np.ndarray, totals: np.ndarray) -> None:
        is_declared = self.label.from_logits is False
        if is_declared and not self.needs.columns & {"loss", "confidence"}:
            return
        if (first_scores < 0).any():
            raise self._not_probabilities(f"one is {first_scores.min():.4g}")
        off = totals[totals <= 0 if is_declared else np.abs(totals - 1) > _SUM_TOLERANCE]
        if off.size:
            raise self._not_probabilities(f"one position's sum to {off[0]:.4g}")

    def _not_probabilities(self, evidence: str) -> BridgeError:
        return BridgeError(
            f"The scores for label {self.label.key!r} are not probabilities: {evidence}. If they "
            "are logits, set from_logits=True in the LabelTransform; to take them as they are, "
            "set from_logits=False."
        )
