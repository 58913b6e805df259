"""`Question`: the one set of labels that both models are held to, whatever their vocabularies."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tfx_bridge.evaluation.scoring.targets import Targets, per_row, resize

_NO_IDS = np.zeros(0, int)


@dataclasses.dataclass(frozen=True)
class Question:
    """The candidate's labels, but for the classes that only the baseline can name.

    Attributes:
        ids: The shared id of each of the candidate's. Later shared ids are the other classes.
        their_ids: Likewise for the baseline's labels, with -1 for none. It is empty if they would
            add nothing.
        buckets: The shared ids that may stand for a class which the baseline names.
        left_out: Those that stand for different words in the two models, and count for neither.
    """

    ids: np.ndarray
    their_ids: np.ndarray = dataclasses.field(default_factory=_NO_IDS.copy)
    buckets: range = range(0)
    left_out: range = range(0)

    def targets(self, own: Targets, read_theirs: Callable[[], Targets]) -> Targets:
        encoding = own.label.encoding
        if encoding == "identity":
            flipped = self.ids[own.values.astype(int).clip(0, 1)]
            return dataclasses.replace(own, values=flipped.astype(own.values.dtype))
        own = own.within(len(self.ids))
        is_known = own.values >= 0 if encoding == "multi_hot" else own.mask != 0
        own = dataclasses.replace(
            own, values=np.where(is_known, mapped(own.values, self.ids), own.values)
        )
        if len(self.their_ids):
            own = self._joined(own, read_theirs())
        if not self.left_out or encoding == "multi_hot":
            return own
        is_left_out = (own.mask != 0) & _is_in(own.values, self.left_out)
        return dataclasses.replace(
            own, mask=own.mask * ~is_left_out, skipped=own.skipped + per_row(is_left_out)
        )

    def _joined(self, own: Targets, theirs: Targets) -> Targets:
        mask = resize(theirs.mask, own.shape)
        other = mapped(resize(theirs.values, own.shape, -1), self.their_ids)
        is_extra = other >= len(self.ids)
        if own.label.encoding == "multi_hot":
            values = np.concatenate([own.values, other], axis=-1)
            skipped = own.skipped - per_row(is_extra)
            return dataclasses.replace(own, values=values, skipped=skipped.clip(0))
        is_regained = is_extra & (mask != 0) & (own.mask == 0)
        is_theirs = is_regained | (is_extra & (mask != 0) & _is_in(own.values, self.buckets))
        return dataclasses.replace(
            own,
            values=np.where(is_theirs, other, own.values),
            mask=np.where(is_regained, mask, own.mask),
            skipped=(own.skipped - per_row(is_regained)).clip(0),
        )


def mapped(ids: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Looks ids up. Those that the table lacks give -1."""
    return np.append(table, -1)[np.where((ids >= 0) & (ids < len(table)), ids, -1)]


def _is_in(ids: np.ndarray, some: range) -> np.ndarray:
    return (ids >= some.start) & (ids < some.stop)
