"""`EntityF1`: how many of the spans that tags mark are found whole, and with the right type."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.metrics.metric import Direction, Level, Metric, part_name
from tfx_bridge.metrics.outcomes import Need, Outcomes

_TAG = re.compile(r"([BIESLU])(?:[-_](.+))?", re.DOTALL)
_NO_TAG, _OUTSIDE, _BEGIN, _INSIDE, _END, _SINGLE = range(6)
_ROLES = {"B": _BEGIN, "I": _INSIDE, "E": _END, "L": _END, "S": _SINGLE, "U": _SINGLE}
_PREFIXES = {"BIO": "BI", "BIOES": "BIES", "BILOU": "BILU"}
_OTHER_NAMES = {"IOB2": "BIO", "IOBES": "BIOES"}
_MODES = ("lenient", "strict")
_MEASURES = ("f1", "precision", "recall")
# In a state, beside the types: that some position counted.
_ALL = ""

# By type, the weights of the true entities, of the predicted ones, and of those that are both.
Totals = dict[str, np.ndarray]


class _Tags(NamedTuple):
    """Each id's role and type. The last entry of both is for any other id."""

    roles: np.ndarray
    kinds: np.ndarray
    types: list[str]
    prefixes: set[str]


@dataclasses.dataclass(frozen=True)
class EntityF1(Metric[Totals]):
    """F1 over all entities. Its parts are "precision", "recall", and "PER/f1" and the like.

    Args:
        scheme: "BIO", "BIOES" or "BILOU". By default, the one that the class names use.
        mode: "lenient" takes any run of one type for an entity, as CoNLL's scorer does. "strict"
            takes only those that begin and end as the scheme says.
    """

    name, direction, level = "entity_f1", Direction.HIGHER_IS_BETTER, Level.ROW
    needs = Need.CLASSES | Need.NAMES
    scheme: str | None = None
    mode: str = "lenient"

    def __post_init__(self) -> None:
        if self.scheme not in (None, *_PREFIXES, *_OTHER_NAMES):
            raise unknown_name("scheme", str(self.scheme), "schemes", _PREFIXES)
        if self.mode not in _MODES:
            raise unknown_name("mode", str(self.mode), "modes", _MODES)

    def check_classes(self, class_names: Sequence[str]) -> None:
        used = _read_tags(tuple(class_names)).prefixes
        if not used:
            raise BridgeError(
                "No class is named like a tag. Give the label class_names=, as in "
                '["O", "B-PER", "I-PER"], or a vocabulary of tags.'
            )
        if self.scheme and not used <= set(self._prefixes):
            raise BridgeError(
                f"The tags start with {sorted(used)}, which {self.scheme} does not all have. "
                "Correct scheme, or leave it out."
            )

    def part_names(self, class_names: Sequence[str]) -> list[str]:
        types = _read_tags(tuple(class_names)).types
        return [*_MEASURES[1:], *(part_name(each, name) for each in types for name in _MEASURES)]

    def empty(self) -> Totals:
        return {}

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> Totals:
        """An entity weighs what its first position does."""
        counts, tags = weights != 0, _read_tags(outcomes.class_names)
        row, weights = outcomes.row[counts], weights[counts]
        actual, predicted = (
            np.minimum(ids[counts], len(tags.roles) - 1)
            for ids in (outcomes.actual, outcomes.predicted)
        )
        for wrong in actual[(tags.roles[actual] == _NO_TAG) & (actual >= 0)][:1]:
            name = (*outcomes.class_names, "an id past the class names")[wrong]
            raise BridgeError(
                f"EntityF1 met the label {name!r}, which is no tag such as O or B-PER. Correct "
                "class_names, or leave such positions out with ignore_id or mask_key."
            )
        in_one_row = row[1:] == row[:-1]
        true, found = (self._lengths(tags, ids, in_one_row) for ids in (actual, predicted))
        is_hit = (true > 0) & (true == found) & (tags.kinds[actual] == tags.kinds[predicted])
        sums = [
            np.bincount(tags.kinds[ids[firsts]], weights[firsts], len(tags.types))
            for ids, firsts in ((actual, true > 0), (predicted, found > 0), (actual, is_hit))
        ]
        by_type = zip(tags.types, np.stack(sums, axis=1), strict=True)
        totals = {name: own for name, own in by_type if own.any()}
        return totals | {_ALL: np.sum(sums, axis=1)} if len(weights) else {}

    def merge(self, first: Totals, second: Totals) -> Totals:
        return first | {name: own + first.get(name, 0) for name, own in second.items()}

    def compute(self, state: Totals) -> float:
        return _measures(state[_ALL])["f1"] if state else float("nan")

    def parts(self, state: Totals) -> dict[str, float]:
        measured = ((each, _measures(own)) for each, own in state.items())
        parts = {part_name(each, name): own[name] for each, own in measured for name in _MEASURES}
        return {name: value for name, value in parts.items() if name != "f1"}

    @property
    def _prefixes(self) -> str:
        return _PREFIXES[_OTHER_NAMES.get(str(self.scheme), str(self.scheme))]

    def _lengths(self, tags: _Tags, ids: np.ndarray, in_one_row: np.ndarray) -> np.ndarray:
        """Returns the length of the entity that starts at each position, or 0."""
        roles, kinds = tags.roles[ids], tags.kinds[ids]
        is_open, goes_on = ((roles == each) | (roles == _INSIDE) for each in (_BEGIN, _END))
        joined = np.zeros(len(ids) + 1, bool)
        joined[1:-1] = in_one_row & is_open[:-1] & goes_on[1:] & (kinds[1:] == kinds[:-1])
        firsts, lasts = (np.flatnonzero((roles > _OUTSIDE) & ~j) for j in (joined[:-1], joined[1:]))
        is_entity = np.ones(len(firsts), bool)
        if self.mode == "strict":
            is_entity = (roles[firsts] == _BEGIN) | (roles[firsts] == _SINGLE)
            if not set(self._prefixes if self.scheme else tags.prefixes) <= {"B", "I"}:
                is_entity &= roles[lasts] >= _END
        lengths = np.zeros(len(ids), int)
        lengths[firsts] = (lasts + 1 - firsts) * is_entity
        return lengths


@functools.lru_cache(maxsize=16)
def _read_tags(class_names: tuple[str, ...]) -> _Tags:
    roles, kinds = np.zeros((2, len(class_names) + 1), np.int32)
    types: dict[str, int] = {}
    prefixes = set()
    for index, name in enumerate(class_names):
        if match := _TAG.fullmatch(name):
            roles[index] = _ROLES[match[1]]
            kinds[index] = types.setdefault(match[2] or "_", len(types))
            prefixes.add(match[1])
        elif name == "O":
            roles[index] = _OUTSIDE
    return _Tags(roles, kinds, list(types), prefixes)


def _measures(totals: np.ndarray) -> dict[str, float]:
    """As in seqeval, a share of no entities is 0."""
    true, found, hits = totals.tolist()
    among = ((true + found) / 2, found, true)
    return {name: hits / n if n else 0.0 for name, n in zip(_MEASURES, among, strict=True)}
