"""The rows that a model does worst on, and those that got most worse since the baseline."""

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfx_bridge.evaluation.review import plain
from tfx_bridge.evaluation.review.answers import Answers
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.hashing import hashes
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.storage.formats import Json

# The field of details.json that is moved to a file of its own.
WORST = "worst_examples"
# Most rows are soon pushed out by worse ones, so a small record is parsed only at the end.
_LONGEST_KEPT_WHOLE = 4096
_BLOCK_ROWS = 4096


class Rows(NamedTuple):
    """A batch's origins, and a function that gives a row's record."""

    origins: np.ndarray
    record: Callable[[int], bytes]


class _Row(NamedTuple):
    ranked_by: float
    origin: int
    badness: float
    features: bytes | Json
    shown: Json
    baseline: Json | None


class WorstRows:
    """Both lists of one output, under one reading. Of equally bad rows, the first is kept."""

    def __init__(self, most: int, format: ExampleFormat, measure: str) -> None:
        self._most, self._format, self._measure = most, format, measure
        self._lists: dict[str, list[_Row]] = {"rank": [], "change_rank": []}
        self._has_sequences = False

    def add(self, rows: Rows, new: Answers, old: Answers | None) -> None:
        self._has_sequences |= bool(new.sizes.max(initial=0) > 1)
        ranked_by = {"rank": new.badness}
        if old is not None:
            with np.errstate(invalid="ignore"):
                ranked_by["change_rank"] = new.badness - old.badness
        for name, values in ranked_by.items():
            entering = self._entering(self._lists[name], values, rows.origins)
            self._extend(name, [self._row(at, values[at], rows, new, old) for at in entering])

    def __add__(self, other: "WorstRows") -> "WorstRows":
        self._has_sequences |= other._has_sequences
        for name, more in other._lists.items():
            self._extend(name, more)
        return self

    def fields(self) -> Json:
        """A row that is on both lists is given once. `locate` finishes this."""
        found: dict[tuple[int, int], tuple[_Row, Json]] = {}
        for name, rows in self._lists.items():
            copies: collections.Counter[int] = collections.Counter()
            for rank, row in enumerate(rows, 1):
                key = row.origin, copies[row.origin]
                found.setdefault(key, (row, dict.fromkeys(self._lists)))[1][name] = rank
                copies[row.origin] += 1
        examples = [
            {"origin": key, **ranks, **self._described(row)}
            for key, (row, ranks) in sorted(found.items(), key=lambda f: (-f[1][0].badness, f[0]))
        ]
        return {"measure": self._measure, "is_sequence": self._has_sequences, "examples": examples}

    def _entering(self, kept: Sequence[_Row], values: np.ndarray, origins: np.ndarray) -> list[int]:
        is_worse = values > 0
        if len(kept) == self._most:
            least, last = kept[-1].ranked_by, kept[-1].origin
            is_worse = (values > least) | ((values == least) & (origins < last))
        found = np.flatnonzero(is_worse)
        if len(found) > self._most:
            found = found[values[found] >= np.partition(values[found], -self._most)[-self._most]]
        return found[np.lexsort((origins[found], -values[found]))[: self._most]].tolist()

    def _extend(self, name: str, more: list[_Row]) -> None:
        if more:
            rows = sorted(self._lists[name] + more, key=lambda row: (-row.ranked_by, row.origin))
            self._lists[name] = rows[: self._most]

    def _row(self, at: int, value: float, rows: Rows, new: Answers, old: Answers | None) -> _Row:
        record = rows.record(at)
        features = record if len(record) <= _LONGEST_KEPT_WHOLE else self._features(record)
        baseline = old.shown(at) if old is not None and old.sizes[at] else None
        origin, badness = int(rows.origins[at]), float(new.badness[at])
        return _Row(float(value), origin, badness, features, new.shown(at), baseline)

    def _features(self, kept: bytes | Json) -> Json:
        return plain.features(self._format.row(kept)) if isinstance(kept, bytes) else kept

    def _described(self, row: _Row) -> Json:
        return {**row.shown, "baseline": row.baseline, "features": self._features(row.features)}


def stand_in_origins(records: Sequence[bytes]) -> np.ndarray:
    """For records whose origins TFMA's extractors have lost: negative, and made of their bytes."""
    return ~(hashes(np.array(records, object)) >> np.uint64(1)).astype(np.int64)


def locate(details: Json, source: ExampleSource) -> None:
    """Gives each worst example in `details` its file and place, and notes an output with none."""
    examples = [each for output in details.get(WORST, ()) for each in output["examples"]]
    lost = {each["origin"][0] for each in examples if each["origin"][0] < 0}
    found = dict(_search(lost, source)) if lost else {}
    for each in examples:
        origin, copy = each.pop("origin")
        origin = origin if origin >= 0 else found.get((origin, copy))
        each["file"], each["place"] = (
            (None, None) if origin is None else source.file_and_place(origin)
        )
    for output in (each["output"] for each in details.get(WORST, ()) if not each["measure"]):
        details["notes"].append(
            f"There are no worst examples{f' for {output!r}' if output else ''}, since the scores "
            "cannot be held against the labels. If they are logits, set from_logits."
        )


def _search(lost: set[int], source: ExampleSource) -> Iterator[tuple[tuple[int, int], int]]:
    copies: collections.Counter[int] = collections.Counter()
    for records, origins in source.pieces(_BLOCK_ROWS):
        for stand_in, origin in zip(stand_in_origins(records).tolist(), origins, strict=True):
            if stand_in in lost:
                yield (stand_in, copies[stand_in]), origin
                copies[stand_in] += 1
