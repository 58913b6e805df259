"""The confusion matrix at every threshold, for AUC and its kin, on scores of any scale.

Scores are counted by the leading bits of a key that keeps their order. A state with too many
distinct keys drops as few more bits as it must, so the order of merging cannot matter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfx_bridge.compat import combiners as compat
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, Results
from tfx_bridge.evaluation.aggregate.combiners.histograms import check_shares, split_at_each
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.aggregate.groups import FOLDS, Groups
from tfx_bridge.evaluation.aggregate.pairing import Pairing

_MOST_KEYS = 2**15
_KEY_BITS, _FOLD_BITS = 56, (FOLDS - 1).bit_length()
_FOLD_MASK = (1 << _FOLD_BITS) - 1
# So many scores, or batches of them, may always wait, since sorting a few costs as much.
_WAITING_SCORES, _WAITING_BATCHES = 1024, 16


class _Counts(NamedTuple):
    """The weights of positives and of negatives. A key's last bits are its fold."""

    dropped_bits: int
    keys: np.ndarray
    positive: np.ndarray
    negative: np.ndarray

    def keys_without(self, bits: int) -> np.ndarray:
        if not (more := bits - self.dropped_bits):
            return self.keys
        return (self.keys >> more) & ~_FOLD_MASK | self.keys & _FOLD_MASK


class _State(list[_Counts]):
    """Some counts, of which only the first may have been through `_compact`."""

    def __reduce__(self) -> tuple:
        """What goes to another worker is as small as it can be."""
        return _State, ([_compact(self)],)


def _compact(state: Sequence[_Counts]) -> _Counts:
    """Returns ascending, distinct keys, and few enough of them."""
    bits = max(each.dropped_bits for each in state)
    keys = np.concatenate([each.keys_without(bits) for each in state])
    weights = [np.concatenate(each) for each in list(zip(*state, strict=True))[2:]]
    if bits:
        # Most keys now repeat, and hashing them is faster than sorting.
        slots, keys = pd.factorize(keys)
        weights = [np.bincount(slots, each) for each in weights]
    keys = keys[order := keys.argsort()]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    (firsts,) = is_first.nonzero()
    counts = _Counts(
        bits, keys[firsts], *(np.add.reduceat(each[order], firsts) for each in weights)
    )
    if len(firsts) <= _MOST_KEYS:
        return counts
    # Two neighbours become one key once all the bits in which they differ are dropped.
    differing = (counts.keys[1:] ^ counts.keys[:-1]) >> _FOLD_BITS
    bits += int(np.partition(differing, -_MOST_KEYS)[-_MOST_KEYS]).bit_length()
    if bits == counts.dropped_bits:
        return counts
    return _compact([counts._replace(dropped_bits=bits, keys=counts.keys_without(bits))])


class ScoreCurve(Accumulator):
    def __init__(self, key: Any, pairing: Pairing) -> None:
        self._key, self._pairing = key, pairing

    def add(self, batch: Examples, groups: Groups) -> list[_State]:
        label, score, weight = self._pairing.flat(batch)
        check_shares(label)
        groups = groups.spread(np.broadcast_to(score.shape[1], len(score)))
        keys = (_ordered_keys(score.ravel()) << _FOLD_BITS)[groups.members]
        keys |= groups.cells % groups.folds if groups.folds > 1 else 0
        positive, negative = ((weight * s).ravel()[groups.members] for s in (label, 1 - label))
        # Copies, so that a slice that waits does not keep the whole batch alive.
        return [
            _State([_Counts(0, *(each[span].copy() for each in (keys, positive, negative)))])
            for span in groups.spans()
        ]

    def merge(self, first: _State, second: _State) -> _State:
        state = _State(first + second)
        waiting = sum(len(each.keys) for each in state[1:])
        if waiting > max(2 * len(state[0].keys), _WAITING_SCORES) or len(state) > _WAITING_BATCHES:
            return _State([_compact(state)])
        return state

    def results(self, state: _State, leave_out: Sequence[int]) -> list[Results]:
        _, keys, *weights = _compact(state)
        bins, folds = np.zeros(len(keys), int), keys & _FOLD_MASK
        bins[1:] = ((keys[1:] ^ keys[:-1]) > _FOLD_MASK).cumsum()
        cuts, results = range(bins[-1] + 2 if len(bins) else 2), []
        for fold in (None, *leave_out):
            positive, negative = weights if fold is None else (w * (folds != fold) for w in weights)
            counts = split_at_each(bins, positive, negative, len(cuts))
            results.append({self._key: compat.Matrices(cuts, *counts)})
        return results


def _ordered_keys(scores: np.ndarray) -> np.ndarray:
    """A float's bits are finest near 0. Probabilities crowd near 1 too, so that gets a second 0."""
    is_high = scores > 0.5
    bits = (scores.astype(float) - is_high + 0.0).view(np.int64)
    ordered = np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits) >> (64 - _KEY_BITS)
    return ordered + (1 << _KEY_BITS - 1) + (is_high.astype(np.int64) << _KEY_BITS)
