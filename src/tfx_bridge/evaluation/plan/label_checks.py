"""Checks of a head's labels that read on past the sample, before any inference."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.examples.source import BLOCK_BYTES, ExampleSource

_BLOCK_ROWS = 1024
_MOST_BLOCKS_SEARCHED = 100
_LEAST_PADDING = 5


def check_for_undeclared_padding(
    head: Head, sample: Targets, source: BlockSource, examples: ExampleSource
) -> list[str]:
    """Refuses sequences in which one id only ever fills the end, or only the start, of rows.

    Padding with an id that is also a class cannot be seen, so sequences of one length get a note.
    """
    label = head.label
    is_declared = label.ignore_id is not None or label.mask_key is not None
    if is_declared or label.encoding != "one_hot" or len(sample.shape) != 1:
        return []
    if sample.values.dtype == object and label.prediction == "ranked_ids":
        return []
    lengths: set[int] = set()
    ends = [_Ends(), _Ends()]
    for targets in itertools.chain([sample], _all_targets(head, source, examples)):
        lengths.update(targets.positions[targets.positions > 0].tolist())
        weights = targets.example_weight[targets.positions > 0]
        weights_mask = ((weights == 0).any(axis=1) & (weights > 0).any(axis=1)).any()
        if len(lengths) > 1 or lengths == {1} or weights_mask:
            return []
        if targets is not sample and lengths:
            values = targets.values != b"" if targets.values.dtype == object else targets.values
            ids = np.where(targets.mask != 0, values, -1)[targets.positions > 0]
            ids = ids[:, : max(lengths)]
            ends[0].add(ids)
            ends[1].add(ids[:, ::-1])
    for filler in (filler for each in ends for filler in each.fillers()):
        if sample.values.dtype == object:
            raise BridgeError(
                f"Label {label.key!r} is padded with empty strings. Set ignore_id=-1."
            )
        raise BridgeError(
            f"Label {label.key!r} looks padded with id {filler}, and padding would be scored "
            f"as if it were text. Set ignore_id={filler} or mask_key=. If every position "
            "does count, set ignore_id=-1."
        )
    return [
        f"Label {label.key!r} has {length} positions in every row and no ignore_id or mask_key, so "
        "any padding was scored. If there is none, set ignore_id=-1 to say so."
        for length in lengths
    ]


def largest_id(head: Head, source: BlockSource, examples: ExampleSource) -> int:
    """For the error about a depth that differs from the model's."""
    unweighted = dataclasses.replace(head, weight_key=None)
    blocks = itertools.islice(_all_targets(unweighted, source, examples), _MOST_BLOCKS_SEARCHED)
    return max(targets.values.max(initial=0) for targets in blocks)


class _Ends:
    """The runs of one id that end rows, and the ids that occur anywhere else."""

    def __init__(self) -> None:
        self._runs: collections.Counter[tuple[int, int]] = collections.Counter()
        self._elsewhere = {-1}

    def add(self, ids: np.ndarray) -> None:
        in_run = np.logical_and.accumulate(ids[:, ::-1] == ids[:, -1:], axis=1)[:, ::-1]
        self._elsewhere.update(np.unique(ids[~in_run]).tolist())
        partial = ~in_run.all(axis=1)
        last, lengths = ids[partial, -1:].ravel(), in_run[partial].sum(axis=1)
        self._runs.update(zip(last.tolist(), lengths.tolist(), strict=True))

    def fillers(self) -> Iterator[int]:
        by_id = collections.defaultdict(list)
        for (filler, length), rows in sorted(self._runs.items()):
            by_id[filler].append(length * rows)
        for filler, positions in by_id.items():
            is_varied = len(positions) > 1 and sum(positions) >= _LEAST_PADDING
            if is_varied and filler not in self._elsewhere:
                yield filler


def _all_targets(head: Head, source: BlockSource, examples: ExampleSource) -> Iterator[Targets]:
    rows = min(_BLOCK_ROWS, source.rows_within(4 * BLOCK_BYTES))
    return (head.targets(source.read(block)) for block in examples.blocks(rows, BLOCK_BYTES // 4))
