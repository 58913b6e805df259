"""How TFMA pairs labels, predictions and weights for a metric, done for a whole batch at once."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat.combiners import settings_of
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.examples import Examples


class Pairs(NamedTuple):
    """Each has an axis of examples, and at least one more."""

    label: np.ndarray
    prediction: np.ndarray
    weight: np.ndarray

    def take(self, examples: np.ndarray) -> "Pairs":
        return Pairs(*(each[examples] for each in self))

    def single_weight(self) -> np.ndarray:
        """Returns each example's weight as a float64, where a metric allows only one."""
        weight = by_example(self.weight)
        if not np.allclose(weight, weight[:, :1]):
            raise BridgeError(
                "A metric needs one weight for each example or query, but one has several. Give "
                "all the rows of a query the same weight."
            )
        return weight[:, 0].astype(float)


@dataclasses.dataclass(frozen=True)
class Pairing:
    """The arguments of TFMA's `to_label_prediction_example_weight` that choose and weigh scores.

    With `reads_no_label`, the prediction stands in for the label. `model` is another than the
    examples' own.
    """

    sub_key: Any = None
    aggregation_type: Any = None
    class_weights: dict[int, float] | None = None
    example_weighted: bool = False
    reads_no_label: bool = False
    model: str | None = None

    @staticmethod
    def of(combiner: Any, key: Any, **changes: Any) -> "Pairing":
        """Returns how one of TFMA's combiners pairs, given the key that it writes."""
        settings = vars(settings_of(combiner))
        names = ("aggregation_type", "class_weights", "example_weighted", "reads_no_label")
        return Pairing(**{"sub_key": key.sub_key, **{n: settings[n] for n in names}, **changes})

    def whole(self, batch: Examples) -> Pairs:
        """As with `flatten=False`."""
        if self.class_weights:
            raise BridgeError("This metric takes class_weights only with macro averaging.")
        pairs = self._selected(batch)
        return pairs if batch.is_sequence else Pairs(*map(_squeezed, pairs))

    def flat(self, batch: Examples) -> Pairs:
        """As with `flatten=True`: all three are `[examples, scores]`."""
        if (split := self._split_by_ties(batch)) is not None:
            return split
        label, prediction, weight = self._selected(batch)
        if label.size != prediction.size and label.shape[-1] == 1:
            label = one_hot(label, prediction)
        label, prediction, weight = map(by_example, (label, prediction, weight))
        if label.shape != prediction.shape or weight.shape[1] not in (1, label.shape[1]):
            sizes = ", ".join(str(each.shape[1]) for each in (label, prediction, weight))
            raise BridgeError(f"A row's labels, scores and weights do not pair up: it has {sizes}.")
        weight = np.broadcast_to(weight.astype(float), prediction.shape)
        if self.class_weights:
            factors = [self.class_weights.get(index, 0.0) for index in range(weight.shape[1])]
            weight = weight * np.array(factors)
        return Pairs(label, prediction, weight)

    def _split_by_ties(self, batch: Examples) -> Pairs | None:
        """Gives each score twice, weighed by its chances of being inside `top_k` and outside it."""
        key, scores = self.sub_key, batch.predictions.get(self.model or batch.model)
        if not (key and key.top_k and not key.k and self.aggregation_type is None):
            return None
        if scores is None or key.top_k >= scores.shape[-1]:
            return None
        last = np.partition(scores, -key.top_k, axis=-1)[..., -key.top_k, None]
        above, level = (
            (each).sum(axis=-1, keepdims=True) for each in (scores > last, scores == last)
        )
        if (above + level == key.top_k).all():
            return None
        chance = np.where(scores == last, (key.top_k - above) / level, scores > last)
        chance = by_example(chance if key.class_id is None else chance[..., key.class_id, None])
        plain = dataclasses.replace(self, sub_key=key._replace(top_k=None))
        label, scores, weight = plain.flat(batch)
        return Pairs(
            np.hstack([label, label]),
            np.hstack([scores, np.full(scores.shape, -np.inf)]),
            np.hstack([weight * chance, weight * (1 - chance)]),
        )

    def _selected(self, batch: Examples) -> Pairs:
        model = batch.model if self.model is None else self.model
        if model not in batch.predictions:
            raise BridgeError("The two models must count the same positions to be compared so.")
        prediction = batch.predictions[model]
        label = prediction if self.reads_no_label else batch.label
        is_weighted = self.example_weighted or batch.is_padded
        weight = batch.weight if is_weighted else np.ones((len(batch), 1), np.float32)
        key = self.sub_key or tfma.metrics.SubKey()
        if key.k is not None or key.top_k is not None:
            label, prediction = self._highest(label, prediction)
        if key.class_id is not None and key.k is None:
            label, prediction = _one_class(key.class_id, label, prediction)
        return Pairs(label, prediction, weight)

    def _highest(self, label: np.ndarray, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        key, scores = self.sub_key, prediction.reshape(-1, prediction.shape[-1])
        if prediction.ndim > 3 or (key.k or key.top_k) > scores.shape[1]:
            raise BridgeError(f"{key} does not fit scores of shape {prediction.shape[1:]}.")
        chosen = _best_first(scores, key.k or key.top_k)[:, -1 if key.k else 0 :]
        chosen = chosen.reshape(*prediction.shape[:-1], -1)
        highest = np.take_along_axis(prediction, chosen, -1)
        if not key.k and self.aggregation_type is None:
            others_ruled_out = np.full(prediction.shape, -np.inf)
            np.put_along_axis(others_ruled_out, chosen, highest, -1)
            return label, others_ruled_out
        label = label if label.shape == prediction.shape else one_hot(label, prediction)
        # Each place gets the mean label of all the classes that tie for it.
        levels = (prediction == highest[..., place, None] for place in range(chosen.shape[-1]))
        return np.stack([label.mean(axis=-1, where=each) for each in levels], axis=-1), highest


def _best_first(scores: np.ndarray, count: int) -> np.ndarray:
    """Returns the columns of each row's `count` highest scores."""
    columns = np.argpartition(scores, -count, axis=1)[:, -count:]
    order = np.argsort(np.take_along_axis(scores, columns, axis=1), axis=1)
    return np.take_along_axis(columns, order[:, ::-1], axis=1)


def by_example(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), math.prod(array.shape[1:]))


def row_sums(array: np.ndarray) -> np.ndarray:
    """NumPy is slow to add up rows of one number."""
    return array[:, 0] if array.shape[1] == 1 else array.sum(axis=1)


def one_hot(ids: np.ndarray, like: np.ndarray) -> np.ndarray:
    """As in TFMA, -1 and the id after the last are no class, and lower ids count from the end."""
    depth, ids = like.shape[-1], ids.astype(int)
    if ids.size * depth != like.size or (ids > depth).any() or (ids < -depth - 1).any():
        raise BridgeError(f"The labels are not one id from 0 to {depth - 1} for each position.")
    is_class = ids[..., None] % (depth + 1) == np.arange(depth)
    return is_class.astype(np.float32).reshape(like.shape)


def _one_class(
    class_id: int, label: np.ndarray, prediction: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if not 0 <= class_id < (depth := prediction.shape[-1]):
        raise BridgeError(f"class_id is {class_id}, but the scores are for {depth} classes.")
    if label.ndim == prediction.ndim and label.shape[-1] == depth:
        return label[..., class_id, None], prediction[..., class_id, None]
    ids = label if label.shape[-1] == 1 else by_example(label)[..., None]
    return (ids == class_id).astype(int), prediction[..., class_id, None]


def _squeezed(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), *([size for size in array.shape[1:] if size != 1] or [1]))
