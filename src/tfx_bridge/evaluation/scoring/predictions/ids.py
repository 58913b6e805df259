"""Outputs that are one id or string a position, as from a CRF or from generation."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.models.model import Output
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.predictions.prediction import Prediction, Reduction
from tfx_bridge.evaluation.scoring.targets import Targets, resize
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.labels.arguments import MAX_DEPTH, check_depth
from tfx_bridge.metrics.by_class import NO_CLASS
from tfx_bridge.metrics.outcomes import Need

# Past this, a float32 cannot hold every whole number.
_LARGEST_EXACT = 2**24
_MOST_FOUND_CLASSES = 2**16


@dataclasses.dataclass(frozen=True)
class Ids(Prediction):
    """A string that the label does not name is a class all the same, and gets the next free id.

    With `is_one_a_row`, the output is declared so, and a row's several labels are references.
    """

    meaning = "ids"
    gives = Need.CLASSES | Need.TEXT | Need.PAIR | Need.OFFSET | Need.NAMES
    is_one_a_row: bool = False
    may_give_strings: bool = False

    @property
    def reads_classes(self) -> bool:
        """Whether a metric asks which class a position has, and not only whether it is right."""
        return bool(self.needs & (Need.ACTUAL | Need.PREDICTED))

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._table.names

    @property
    def first_local_id(self) -> int | None:
        return (self.label.depth or 0) if self.may_give_strings and self.reads_classes else None

    def check_output(
        self, targets: Targets, spec: tf.TensorSpec, largest_id: Callable[[], int]
    ) -> int | None:
        if spec.shape.rank and spec.shape[1:].is_fully_defined():
            blank = b"" if spec.dtype == tf.string else -1
            self.align(targets, np.full((len(targets.mask), *spec.shape[1:]), blank, type(blank)))
        return None

    def align(self, targets: Targets, output: Output) -> tuple[Targets, Any]:
        is_ragged = np.ma.isMaskedArray(output)
        whole, present = read_ids(self, targets, output)
        whole = np.asarray(whole)
        whole = np.where(present, whole, _blank(whole)) if is_ragged else whole
        present = present & (whole != b"" if whole.dtype == object else whole >= 0)
        if targets.values.dtype != object:
            largest = targets.values[targets.mask != 0].max(initial=0)
            targets = targets.within(self.depth) if self.depth else targets
            check_depth(self.label.key, 0 if self.depth else largest + 1, "its ids would make")
        given, is_given = (self._fitted(targets, each) for each in (whole, present))
        label = targets.values if targets.source is None else targets.source
        columns = self._classes(targets, given, is_given)
        if Need.PAIR in self.needs:
            columns[Need.PAIR] = np.stack([label, given], axis=-1)
        if Need.TEXT in self.needs:
            columns[Need.TEXT] = self._texts(targets, label, whole, present, is_ragged=is_ragged)

        is_counted = targets.mask != 0
        evidence = Evidence.NO_ID.given((is_counted & ~is_given & ~columns[Need.CORRECT]).any())
        evidence |= Evidence.SEVERAL_OUTPUTS.given(whole[:1].size > 1 and not self._is_all_text)
        evidence |= Evidence.SEVERAL_IDS.given(whole[:1].size > 1 or self.is_one_a_row)
        if is_ragged and not self._is_all_text:
            lengths = present.reshape(len(present), -1).sum(axis=1)
            evidence |= Evidence.PAST_THE_LABEL.given((lengths > targets.positions).any())
        if self.label.has_names:
            predicted = columns[Need.PREDICTED][is_counted & is_given & ~columns[Need.CORRECT]]
            is_unnamed = (predicted == NO_CLASS) | (predicted >= self.label.depth)
            evidence |= Evidence.UNNAMED_CLASS.given(is_unnamed.any())
        ids = columns.get(Need.ACTUAL, np.zeros(targets.mask.shape, int))
        flat = {need: c.reshape(ids.size, *c.shape[ids.ndim :]) for need, c in columns.items()}
        return dataclasses.replace(targets, values=ids), (flat, evidence)

    def reduce(self, output: Any, positions: np.ndarray, label: np.ndarray) -> Reduction:
        columns, evidence = output
        return {need: column[positions] for need, column in columns.items()}, evidence

    @property
    def _is_all_text(self) -> bool:
        return Need.TEXT in self.needs and not self.needs & Need.CLASSES

    def _fitted(self, targets: Targets, given: np.ndarray) -> np.ndarray:
        """Returns one value for each position of the label. A sequence may be longer or shorter."""
        label, shape = self.label, targets.mask.shape
        axes, own_axes = ([n for n in each[1:] if n != 1] for each in (given.shape, shape))
        is_flat = len(axes) <= 1
        if axes == own_axes or (is_flat and math.prod(axes) == math.prod(own_axes)):
            return given.reshape(shape)
        if self.is_one_a_row and self._is_all_text:
            return np.broadcast_to(given.reshape(-1, *[1] * len(targets.shape)), shape)
        may_vary = targets.is_ragged or label.ignore_id is not None or label.mask_key
        if is_flat and not self.is_one_a_row and len(shape) == 2 and may_vary:
            return resize(given.reshape(len(given), -1), targets.shape, _blank(given))
        if is_flat and self.is_one_a_row and targets.shape == (0,):
            return np.zeros(shape, given.dtype)
        raise BridgeError(
            f"The model gives ids of shape {given.shape[1:]} a row, but label {label.key!r} has "
            f'positions of shape {targets.shape}. For a ranking, set prediction="ranked_ids".'
        )

    def _classes(self, targets: Targets, given: np.ndarray, is_given: np.ndarray) -> dict:
        actual, predicted, is_counted = targets.values, given, targets.mask != 0
        correct = given == targets.source if given.dtype == object else is_given & (given == actual)
        if actual.dtype == object:
            if not self.reads_classes:
                return {Need.CORRECT: correct}
            actual = self._ids_of(actual, is_counted)
        if given.dtype == object:
            others = self._ids_of(given, is_counted & is_given & ~correct)
            predicted = np.where(correct, actual, others)
        predicted = np.where(is_given & (predicted < MAX_DEPTH), predicted, NO_CLASS)
        if targets.source is None:
            correct = predicted == actual
        return {Need.ACTUAL: actual, Need.PREDICTED: predicted, Need.CORRECT: correct}

    def _ids_of(self, strings: np.ndarray, is_class: np.ndarray) -> np.ndarray:
        if self.reads_classes:
            self._table.add(strings[is_class])
        return self._table.ids_of(strings)

    @functools.cached_property
    def _table(self) -> "_ClassTable":
        return _ClassTable(self.label)

    def _texts(
        self,
        targets: Targets,
        label: np.ndarray,
        whole: np.ndarray,
        present: np.ndarray,
        *,
        is_ragged: bool,
    ) -> np.ndarray:
        """Tokens are joined with spaces. All that the model gives is its text, but for padding."""
        rows, ignored = len(whole), self.label.ignore_id
        label, is_counted, whole, present = (
            each.reshape(rows, -1) for each in (label, targets.mask != 0, whole, present)
        )
        if whole.dtype != object and ignored is not None and ignored >= 0:
            present = present & (whole != ignored)
        elif whole.dtype != object and not is_ragged:
            self._check_ends_with_label(is_counted, present)
        texts = np.full((*label.shape, 2), None)
        for row in np.flatnonzero(is_counted.any(axis=1)):
            places = np.flatnonzero(is_counted[row])
            references = self._words(label[row, places])
            references = references if self.is_one_a_row else [" ".join(references)]
            texts[row, places[: len(references)], 0] = references
            texts[row, places, 1] = " ".join(self._words(whole[row, present[row]]))
        return texts.reshape(*targets.mask.shape, 2)

    def _check_ends_with_label(self, is_counted: np.ndarray, present: np.ndarray) -> None:
        counts = is_counted.sum(axis=1)
        if (present.sum(axis=1) > counts)[counts > 0].any():
            raise BridgeError(
                f"The model gives more ids than label {self.label.key!r} has in a row, and nothing "
                "says which are padding. Pad both with one id from 0 up, and set it as ignore_id; "
                "or give strings. For a tagger, use SequenceAccuracy."
            )

    def _words(self, tokens: np.ndarray) -> list[str]:
        if tokens.dtype == object:
            return list(map(_text, tokens))
        return self.label.names_of(tokens.tolist())


class _ClassTable:
    """The ids of a label's strings, and of the others that this process has met so far."""

    def __init__(self, label: ResolvedLabelTransform) -> None:
        self.names: tuple[str, ...] = label.class_names
        self._found = 0
        self._strings = pd.Index(label.tokens, object)
        self._ids = label.id_offset + np.arange(len(label.tokens))

    def add(self, strings: np.ndarray) -> None:
        new = pd.unique(strings[self._strings.get_indexer(strings) < 0])
        if self._found + len(new) > _MOST_FOUND_CLASSES:
            raise BridgeError(
                f"A metric by class met over {_MOST_FOUND_CLASSES:,} strings that the label does "
                "not name. Give it vocabulary= or class_names=, or use metrics of accuracy or text."
            )
        if len(new):
            self._strings = self._strings.append(pd.Index(new, object))
            self._ids = np.append(self._ids, len(self.names) + np.arange(len(new)))
            self.names, self._found = (*self.names, *map(_text, new)), self._found + len(new)

    def ids_of(self, strings: np.ndarray) -> np.ndarray:
        places = self._strings.get_indexer(strings.ravel())
        return np.append(self._ids, NO_CLASS)[places].reshape(strings.shape)


def read_ids(prediction: Prediction, targets: Targets, output: Output) -> tuple[Output, np.ndarray]:
    """Returns an output as an array of int64 ids or a tensor of strings, and where it has any."""
    label, present = prediction.label, np.broadcast_to(~np.ma.getmask(output), output.shape)
    is_text = tf.as_dtype(output.dtype) == tf.string
    given = output if isinstance(output, tf.Tensor) else np.asarray(output)
    what = f"The output for label {label.key!r}"
    if tuple(given.shape[:1]) != targets.mask.shape[:1]:
        raise BridgeError(f"{what} has the shape {given.shape}, for {len(targets.mask)} rows.")
    if not label.has_names and is_text != (targets.source is not None):
        raise BridgeError(
            f"{what} holds {'strings' if is_text else 'numbers'}, and the label does not. Set "
            "vocabulary= or class_names= to link the two, or name another with output_name=."
        )
    if is_text:
        return tf.convert_to_tensor(given, tf.string), present
    if given.dtype.kind == "f":
        is_whole = (given == np.round(given)) & (np.abs(given) <= _LARGEST_EXACT)
        if not is_whole.all():
            raise BridgeError(
                f"{what} holds {given[~is_whole][0]:g}, which is no id, or too large for a float. "
                "If these are scores, leave prediction= out, or name the ids with output_name=."
            )
    return given.astype(np.int64, copy=False), present


def _blank(like: np.ndarray) -> Any:
    return {"O": b"", "b": False}.get(like.dtype.kind, NO_CLASS)


def _text(token: bytes) -> str:
    return token.decode("utf-8", "backslashreplace")
