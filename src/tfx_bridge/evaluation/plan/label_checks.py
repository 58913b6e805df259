"""Checks of a head's labels that read on past the sample, before any inference."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.examples.rows import Rows
from tfx_bridge.examples.source import BLOCK_BYTES, ExampleSource
from tfx_bridge.labels.lists import densify

_BLOCK_ROWS = 1024
_MOST_BLOCKS_SEARCHED = 100
_LEAST_PADDING = 5


def check_for_undeclared_padding(
    head: Head, sample: Targets, source: BlockSource, examples: ExampleSource
) -> list[str]:
    """Refuses sequences in which one id fills one end of the rows. It may be a class's too."""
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
    for filler in (*ends[0].fillers(ends[1]), *ends[1].fillers(ends[0])):
        if sample.values.dtype == object:
            raise BridgeError(
                f"Label {label.key!r} is padded with empty strings. Set ignore_id=-1."
            )
        raise _looks_padded(label.key, filler)
    return [
        f"Label {label.key!r} has {length} positions in every row, no ignore_id or mask_key, and "
        "no sign of padding, so all were scored. Set ignore_id=-1 to say that there is none."
        for length in lengths
    ]


def check_against_padded_inputs(head: Head, targets: Targets, sample: Block) -> None:
    """Refuses a label that has one value wherever some feature of its length is padded."""
    label, values = head.label, targets.values.reshape(len(targets.values), -1)
    is_declared = label.ignore_id is not None or label.mask_key or targets.most_weights > 1
    if is_declared or label.is_a_set or targets.is_ragged or values.dtype == object:
        return
    for name in sample.computed_first.keys() - {label.key, head.output}:
        feature, present = map(np.asarray, densify(sample.computed_first[name]))
        if feature.shape != values.shape or feature.shape[1] < 3 or feature.dtype.kind == "f":
            continue
        is_blank = ~present | (feature == (b"" if feature.dtype == object else 0))
        are_ends = any((np.diff(is_blank * 1) * side >= 0).all() for side in (1, -1))
        if are_ends and len(fillers := np.unique(values[is_blank])) == 1 and not is_blank.all():
            by_chance = np.mean(values[~is_blank] == fillers[0]) ** is_blank.sum()
            if by_chance < 1e-6 and len(set(is_blank.sum(axis=1))) > 2:
                raise _looks_padded(label.key, fillers[0], f" wherever {name!r} is")


def _looks_padded(key: str, filler: float, where: str = "") -> BridgeError:
    return BridgeError(
        f"Label {key!r} looks padded with id {filler:g}{where}, and padding would be scored as if "
        f"it were text. Set ignore_id={filler:g}, or mask_key= if that is a class too. If every "
        "position does count, set ignore_id=-1."
    )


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

    def fillers(self, other_end: "_Ends") -> Iterator[int]:
        """Yields ids that occur only in these runs, or in far longer ones than at the other end."""
        for filler in sorted({filler for filler, _ in self._runs} - {-1}):
            (lengths, rows), theirs = self._of(filler), other_end._of(filler)
            if len(lengths) > 1 and lengths @ rows >= _LEAST_PADDING:
                own, other = (lengths - 1) @ rows, (theirs[0] - 1) @ theirs[1]
                spread = np.sqrt((lengths - 1) ** 2 @ rows + (theirs[0] - 1) ** 2 @ theirs[1])
                is_lopsided = own > max(2 * other, other + 4 * spread, 0.25 * self._runs.total())
                if filler not in self._elsewhere or (is_lopsided and len(lengths) > 2):
                    yield filler

    def _of(self, filler: int) -> np.ndarray:
        """Returns the lengths of an id's runs, and how many rows have each."""
        return np.reshape(self._by_id.get(filler, []), (-1, 2)).T

    @functools.cached_property
    def _by_id(self) -> dict[int, list[tuple[int, int]]]:
        by_id = collections.defaultdict(list)
        for (filler, length), rows in self._runs.items():
            by_id[filler].append((length, rows))
        return by_id


def all_blocks(source: BlockSource, examples: ExampleSource) -> Iterator[Rows]:
    return examples.blocks(min(_BLOCK_ROWS, source.rows_within(4 * BLOCK_BYTES)), BLOCK_BYTES // 4)


def _all_targets(head: Head, source: BlockSource, examples: ExampleSource) -> Iterator[Targets]:
    return (head.targets(source.read(block)) for block in all_blocks(source, examples))
