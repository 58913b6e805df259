"""What probabilities, logits and values share: one score for each class or target."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.models.model import Output
from tfx_bridge.evaluation.scoring.predictions.prediction import Prediction
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.metrics import Need
from tfx_bridge.metrics.reductions import Reduced, reduce_scores

# Narrower integers are what quantized models give their scores in.
ID_TYPES = (tf.int32, tf.int64, tf.uint32, tf.uint64)
_IF_IDS = (
    'If it gives one id a position, set prediction="ids" in the LabelTransform; for a list with '
    'the best first, prediction="ranked_ids". Scores must be floats.'
)


class Scores(Prediction):
    gives = ~(Need.TEXT | Need.PAIR)

    def check_output(
        self, targets: Targets, spec: tf.TensorSpec, largest_id: Callable[[], int]
    ) -> int | None:
        self._check_type(spec.dtype)
        try:
            return self._check_shape(targets, spec.shape, largest_id)
        except BridgeError as error:
            if spec.dtype in ID_TYPES:
                raise BridgeError(f"{error} The output holds integers. {_IF_IDS}") from None
            raise

    def _check_type(self, dtype: tf.DType, values: np.ndarray | None = None) -> None:
        """A binary or multi-hot model may well give its decisions, and a regression its counts."""
        are_ids = self.label.encoding == "one_hot"
        if dtype in ID_TYPES and self.label.encoding == "multi_hot" and values is not None:
            are_ids = not np.isin(values, (0, 1)).all()
        if dtype == tf.string or (dtype in ID_TYPES and are_ids):
            what = "strings" if dtype == tf.string else "integers"
            raise BridgeError(f"The output for label {self.label.key!r} holds {what}. {_IF_IDS}")

    def _check_shape(
        self, targets: Targets, shape: tf.TensorShape, largest_id: Callable[[], int]
    ) -> int | None:
        if shape.rank is None or (shape.rank > 1 and shape[-1] is None):
            width = targets.values.shape[-1] if self.label.encoding == "identity" else self.depth
        else:
            width = self._width(targets, tuple(size or 1 for size in shape[1:]), largest_id)
            if shape[1:].is_fully_defined():
                scores = np.broadcast_to(np.float32(0), (len(targets.mask), *shape[1:]))
                targets.align(scores, width)
        if width and self.label.encoding != "identity":
            targets.within(width)
        return width

    def align(self, targets: Targets, output: Output) -> tuple[Targets, np.ndarray]:
        output = np.asarray(output)
        self._check_type(tf.as_dtype(output.dtype), output)
        if output.dtype not in (np.float32, np.float64):
            output = output.astype(np.float64 if output.itemsize > 2 else np.float32)
        width = self._width(targets, output.shape[1:], lambda: targets.values.max(initial=0))
        if self.label.encoding != "identity":
            targets = targets.within(width)
        targets, output = targets.align(output, width)
        if self.label.encoding == "identity" and self.is_exclusive(width):
            # In labels that are already one-hot, padding is a row of zeros.
            targets = dataclasses.replace(targets, mask=targets.mask * targets.values.any(axis=-1))
        if Need.EXCLUSIVE in self.needs and self.label.encoding != "one_hot" and width == 1:
            raise BridgeError(
                f"A Categorical metric needs a score for each class, but label "
                f"{self.label.key!r} has one score a position. Use the Binary metric."
            )
        if Need.UNIT_RANGE in self.needs and self.label.encoding == "identity":
            self._check_labels_are_shares(targets.values[targets.mask != 0])
        return targets, output.reshape(-1, width)

    def _check_labels_are_shares(self, labels: np.ndarray) -> None:
        if (outside := labels[(labels < 0) | (labels > 1)]).size:
            raise BridgeError(
                f"A metric needs labels from 0 to 1, but label {self.label.key!r} has the value "
                f"{outside[0]:g}. Code a binary label as 0 and 1, for instance in Transform; set "
                "ignore_id if this is padding; or use regression metrics."
            )

    def is_exclusive(self, width: int) -> bool:
        """Whether a position's scores are one distribution over classes."""
        is_asked = width > 1 and bool(self.needs & (Need.EXCLUSIVE | Need.ONE_CLASS))
        return is_asked or self.label.encoding == "one_hot"

    def _class_columns(
        self, output: np.ndarray, positions: np.ndarray, label: np.ndarray, *, from_logits: bool
    ) -> Reduced:
        """Binary and already one-hot labels are restated as ids, with a score for each class."""
        if self.label.encoding != "one_hot":
            if not self.needs & Need.ONE_CLASS:
                return Reduced({}, np.zeros(0))
            if output.shape[1] == 1:
                negative = np.zeros_like(output) if from_logits else 1 - output
                output, label = np.hstack([negative, output]), np.hstack([1 - label, label])
            is_one_hot = np.isin(label, (0, 1)).all() and (label.sum(axis=1) == 1).all()
            # As in Keras, a top-k accuracy takes a soft label's likeliest class.
            if not is_one_hot and self.needs & Need.ONE_CLASS != Need.OUTSCORED_BY | Need.TIED:
                raise BridgeError(
                    f"A metric needs one class a position, but label {self.label.key!r} is neither "
                    "binary nor one-hot. Code a binary label as 0 and 1, use regression metrics, "
                    "or store ids and set the encoding."
                )
            label = label.argmax(axis=1)
        columns, total = reduce_scores(
            output, positions, label, self.needs, from_logits=from_logits
        )
        # A score of minus infinity rules a class out, and still has its place in the order.
        self.finite(np.maximum(total, 0))
        return Reduced(columns, total)

    def _width(
        self, targets: Targets, shape: tuple[int, ...], largest_id: Callable[[], int]
    ) -> int:
        """Returns how many scores a position has, given the shape of one row's output."""
        if self.label.encoding == "identity":
            return targets.values.shape[-1]
        width = shape[-1] if shape else 1
        if len(shape) == 1 and targets.shape:
            width = self._width_in_flat_scores(width, targets)
        if width == 1 and self.label.encoding == "one_hot" and self.depth != 1:
            raise BridgeError(
                f"The model gives one score where label {self.label.key!r} needs one for each "
                'class. For a binary or regression model set encoding="identity"; for one that '
                'gives class ids, prediction="ids".'
            )
        if self.depth not in (None, width):
            raise BridgeError(
                f"Label {self.label.key!r} has depth {self.depth} and ids up to {largest_id()}, "
                f"but the model gives {width} classes. Correct depth, id_offset or "
                "num_oov_buckets, or size the model's last layer with bundle.num_classes."
            )
        return width

    def _width_in_flat_scores(self, size: int, targets: Targets) -> int:
        """A feature that holds predictions is always flat. A model's output rarely is."""
        positions = math.prod(targets.shape)
        if targets.is_ragged:
            return self.depth if self.depth and self.is_stored and size % self.depth == 0 else size
        if size % positions == 0 and (self.is_stored or self.depth == size // positions):
            return size // positions
        return size
