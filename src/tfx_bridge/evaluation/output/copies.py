"""Tells each task how many copies of its rows other tasks draw for, which `RowDraws` must know.

Only digests are shuffled for that, and a task sends each once, however many copies it has.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import GlobalWindows

from tfx_bridge.evaluation.scoring.slicing import split_by
from tfx_bridge.fan_in import KEYED

_ENTRY = np.dtype([("digest", "u8"), ("task", "i8"), ("copies", "i8")])
_ROWS_A_KEY, _MOST_HELD = 2**18, 2**20


@beam.ptransform_fn
def with_earlier_copies(tasks: Any, digests_of: Callable[[Any], np.ndarray], rows: int) -> Any:
    """Returns pairs of a task and, by `digest`, the `copies` in the tasks that come before it."""
    named = tasks | "Name" >> beam.Map(lambda t: (secrets.randbits(63), t)).with_output_types(KEYED)
    earlier = (
        named
        | "Count"
        >> beam.ParDo(_Count(digests_of, 1 + rows // _ROWS_A_KEY)).with_output_types(KEYED)
        | "GroupDigests" >> beam.GroupByKey()
        | "Offset" >> beam.FlatMapTuple(_earlier).with_output_types(KEYED)
    )
    return (
        (named, earlier)
        | "Join" >> beam.CoGroupByKey()
        | "Pair" >> beam.FlatMapTuple(lambda _, both: [(t, _entries(both[1])) for t in both[0]])
    )


class _Count(beam.DoFn):
    def __init__(self, digests_of: Callable[[Any], np.ndarray], keys: int) -> None:
        self._digests_of, self._keys = digests_of, keys

    def start_bundle(self) -> None:
        self._held = bytearray()

    def process(self, named: Any) -> Iterator[Any]:
        digests, copies = np.unique(self._digests_of(named[1]), return_counts=True)
        entries = np.empty(len(digests), _ENTRY)
        entries["digest"], entries["task"], entries["copies"] = digests, named[0], copies
        self._held += entries.tobytes()
        if len(self._held) > _MOST_HELD * _ENTRY.itemsize:
            yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> Iterator[tuple[int, bytes]]:
        entries, self._held = np.frombuffer(self._held, _ENTRY), bytearray()
        return _keyed(entries, (entries["digest"] % np.uint64(self._keys)).astype(int))


def _earlier(key: Any, pieces: Any) -> Iterator[Any]:
    entries = _entries(pieces)
    before = np.cumsum(entries["copies"]) - entries["copies"]
    entries["copies"] = before - before[np.searchsorted(entries["digest"], entries["digest"])]
    entries = entries[entries["copies"] > 0]
    return _keyed(entries, entries["task"])


def _keyed(entries: np.ndarray, keys: np.ndarray) -> Iterator[tuple[int, bytes]]:
    return ((int(key), entries[members].tobytes()) for key, members in split_by(keys))


def _entries(pieces: Iterable[bytes]) -> np.ndarray:
    """Returns them by ascending digest."""
    entries = np.frombuffer(b"".join(pieces), _ENTRY)
    return entries[np.argsort(entries["digest"])]
