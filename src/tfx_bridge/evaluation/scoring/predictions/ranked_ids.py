"""Outputs that are a list of ids or strings for each row, best first, as from retrieval."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.models.model import Output
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.predictions.ids import read_ids
from tfx_bridge.evaluation.scoring.predictions.prediction import Prediction, Reduction
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.metrics.outcomes import Columns, Need

_COMPARED_AT_ONCE = 2**20
_ITEMS_SHOWN = 10


class RankedIds(Prediction):
    """A row is one position, and all the values of its label are its true items.

    For the worst examples, `Need.PAIR` holds a row's first true items and first returned ones.
    """

    meaning = "ranked_ids"
    gives = Need.CORRECT | Need.OUTSCORED_BY | Need.RANK | Need.PLACES | Need.TIED | Need.OFFSET

    @functools.cached_property
    def label_as_read(self) -> ResolvedLabelTransform:
        return dataclasses.replace(self.label, encoding="one_hot")

    def check_output(
        self, targets: Targets, spec: tf.TensorSpec, largest_id: Callable[[], int]
    ) -> int | None:
        sizes = spec.shape[1:].as_list() if spec.shape.rank else []
        blank = b"" if spec.dtype == tf.string else -1
        if spec.shape.rank:
            shape = len(targets.mask), *(size or 1 for size in sizes)
            self.align(targets, np.full(shape, blank, type(blank)))
        return sizes[-1] if sizes else None

    def align(self, targets: Targets, output: Output) -> tuple[Targets, Columns]:
        ranked, present = read_ids(self, targets, output)
        if any(size != 1 for size in ranked.shape[1:-1]):
            raise BridgeError(
                f"The model gives ids of shape {ranked.shape[1:]} a row, but ranked_ids are one "
                f"list a row. Check the output for label {self.label.key!r}."
            )
        if self.label.has_names:
            targets = targets.within(self.label.depth or 0)
        items, given = targets.values, ranked
        if isinstance(ranked, tf.Tensor):
            # As text, since the strings in one out-of-vocabulary bucket are different items.
            strings = targets.source
            if strings is None:
                strings = self._entries[items.clip(0, self.label.depth)]
            items, ranked = _numbered(strings, ranked)
        items, mask, weights, ranked, present = (
            each.reshape(len(ranked), each[:1].size)
            for each in (items, targets.mask, targets.example_weight, ranked, present)
        )
        is_item = (mask != 0) & ~_repeats(targets, mask != 0)
        counts = np.maximum(is_item.sum(axis=1), 1)
        by_row = dataclasses.replace(
            targets,
            values=is_item.sum(axis=1),
            mask=mask.sum(axis=1, where=is_item, dtype=float) / counts,
            example_weight=weights.sum(axis=1, where=is_item, dtype=float) / counts,
            positions=np.minimum(targets.positions, 1),
        )
        columns = {Need.PLACES: _places(items, is_item, ranked, present)}
        if Need.PAIR in self.needs:
            true = targets.values if targets.source is None else targets.source
            first = np.asarray(given[..., :_ITEMS_SHOWN])
            columns[Need.PAIR] = np.stack([_first(true, is_item), _first(first, present)], axis=1)
        return by_row, columns

    def reduce(self, output: Columns, positions: np.ndarray, label: np.ndarray) -> Reduction:
        columns = {need: column[positions] for need, column in output.items()}
        rank = np.fmin.reduce(columns[Need.PLACES], axis=1, initial=np.inf)
        columns |= {Need.RANK: rank, Need.OUTSCORED_BY: rank - 1, Need.CORRECT: rank == 1}
        return columns | {Need.TIED: np.zeros(len(rank), int)}, Evidence.NOTHING

    @functools.cached_property
    def _entries(self) -> np.ndarray:
        """By id. An id with no entry equals no string."""
        label = self.label
        entries = np.full(max(label.vocabulary_depth, label.depth or 0) + 1, None)
        entries[label.id_offset :][: len(label.tokens)] = label.tokens
        return entries


def _first(lists: np.ndarray, is_there: np.ndarray) -> np.ndarray:
    """Returns the first items of each row, padded with -1."""
    lists = lists.reshape(len(lists), lists[:1].size)
    is_there = is_there[:, : lists.shape[1]]
    first = np.full((len(lists), _ITEMS_SHOWN), -1, lists.dtype)
    if is_there.all():
        first[:, : lists.shape[1]] = lists[:, :_ITEMS_SHOWN]
        return first
    slots = is_there.cumsum(axis=1) - 1
    is_kept = is_there & (slots < _ITEMS_SHOWN)
    first[np.nonzero(is_kept)[0], slots[is_kept]] = lists[is_kept]
    return first


def _numbered(items: np.ndarray, ranked: tf.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Gives equal strings equal numbers. An item of None, and a string that is no item, differ."""
    numbers, strings = pd.factorize(items.ravel())
    found = np.full(ranked.shape, -2)
    if len(strings):
        entries = tf.lookup.KeyValueTensorInitializer(strings, np.arange(len(strings)), tf.string)
        found = tf.lookup.StaticHashTable(entries, -2, experimental_is_anonymous=True)[ranked]
    return numbers.reshape(items.shape), np.asarray(found)


def _repeats(targets: Targets, counts: np.ndarray) -> np.ndarray:
    """Marks the items that their row has already listed."""
    repeats = np.zeros(counts.shape, bool)
    if counts.shape[1] > 1:
        items = (targets.values if targets.source is None else targets.source).reshape(counts.shape)
        listed = pd.DataFrame({"row": np.nonzero(counts)[0], "item": items[counts]})
        repeats[counts] = listed.duplicated()
    return repeats


def _places(
    items: np.ndarray, is_item: np.ndarray, ranked: np.ndarray, present: np.ndarray
) -> np.ndarray:
    """Returns `Need.PLACES`. An id that is returned twice has its first place."""
    places = np.where(is_item, np.inf, np.nan)
    rows, slots = np.nonzero(is_item & present.any(axis=1, keepdims=True))
    size = max(1, _COMPARED_AT_ONCE // max(1, ranked.shape[1]))
    for start in range(0, len(rows), size):
        row, slot = rows[start : start + size], slots[start : start + size]
        is_it = (ranked[row] == items[row, slot, None]) & present[row]
        places[row, slot] = np.where(is_it.any(axis=1), 1 + is_it.argmax(axis=1), np.inf)
    return places
