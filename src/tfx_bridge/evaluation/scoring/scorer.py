"""Scores a block of rows: every model once, in steps that fit the byte budget."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat.models import pools_large_buffers
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block, Extracted
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel, ModelPass
from tfx_bridge.evaluation.scoring.predictions.streamed import ALL_SCORES
from tfx_bridge.evaluation.scoring.slicing import Slicer, Slices
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.evaluation.search.bins import Bins
from tfx_bridge.evaluation.search.scan import Scanned
from tfx_bridge.examples.rows import Rows
from tfx_bridge.labels.arguments import MAX_DEPTH
from tfx_bridge.labels.lists import densify

# Dense scores are also copied: without their padding, as probabilities, and for each slice.
_DENSE_COPIES = 4
# While it is added up, a score takes about this many times its own size.
_COPIES_WHILE_ADDING = 16
# A call has a fixed cost, which so many rows make small. The budget may grow this far for them.
_ROWS_A_CALL, _MOST_CALL_BYTES = 16, 144 * 2**20
# A position's labels and outcomes take about 100 bytes.
MOST_POSITIONS = 2**18
_COMPUTED = tfma.constants.TRANSFORMED_FEATURES_KEY


@dataclasses.dataclass(frozen=True)
class Scorer:
    """The first model is the candidate. `features` are the columns that batches carry.

    With `may_grow`, the user has set no budget, so a call may take more than `max_batch_bytes`.
    """

    models: Sequence[EvaluatedModel]
    slicer: Slicer
    max_batch_bytes: int
    features: Collection[str] = ()
    keeps_extracts: bool = False
    may_grow: bool = False
    searched: Sequence[Bins] = ()

    @functools.cached_property
    def keeps_scores(self) -> bool:
        heads = (head for model in self.models for head in model.heads)
        return any(head.prediction.needs & ALL_SCORES for head in heads)

    def with_bins(self, scanned: Scanned) -> "Scorer":
        slicer = Slicer(self.slicer.specs, {**self.slicer.buckets, **scanned.quantiles})
        return dataclasses.replace(self, slicer=slicer, searched=scanned.searched)

    def read(self, rows: Rows, extracted: Extracted | None = None) -> list[Block]:
        """Returns the rows as each model reads them."""
        sources = {id(model.source): model.source for model in self.models}
        blocks = {key: source.read(rows, extracted) for key, source in sources.items()}
        return [blocks[id(model.source)] for model in self.models]

    def score(self, read: Sequence[Block]) -> Iterator[ScoredBatch]:
        """Yields the whole block at once, or in pieces if it has many scores or positions."""
        rows, extracted, passes = read[0].rows, read[0].extracted, self._passes(read)
        shapes = np.hstack([each.row_shapes for each in passes])
        if (shapes != shapes[0]).any():
            # Padding would change what a model sees, so only rows of one shape share a call.
            _, groups = np.unique(shapes, axis=0, return_inverse=True)
            order = np.argsort(groups.ravel(), kind="stable")
            if (np.diff(order) != 1).any():
                rows, shapes = rows[order], shapes[order]
                passes = self._passes(self.read(rows, extracted))
        ends = np.append(1 + np.flatnonzero(np.diff(shapes, axis=0).any(axis=1)), len(rows))
        blocks = {each.evaluated.name: each.block for each in passes}
        coded = self.slicer.coded([*blocks.values()])
        features = {name: _query_column(name, passes[0].block) for name in self.features}
        extracts: Sequence[dict[str, Any]] = ()
        if self.keeps_extracts:
            extracts = extracted.rows if extracted else _row_extracts(blocks)

        for span, batch in self._in_steps(passes, ends, int(rows.sizes.max())):
            slices = self.slicer.slices(coded, range(span.start, span.stop))
            yield dataclasses.replace(
                batch,
                features={name: column[span] for name, column in features.items()},
                row_extracts=extracts[span],
                slices=_with_extracted(slices, extracted.rows[span]) if extracted else slices,
                rows=rows[span],
                blocks=blocks,
                start=span.start,
                searched=self.searched,
            )

    def _passes(self, read: Sequence[Block]) -> list[ModelPass]:
        return list(map(ModelPass, self.models, read, shared_targets(self.models, read)))

    def _in_steps(
        self, passes: Sequence[ModelPass], ends: np.ndarray, record_bytes: int
    ) -> Iterator[tuple[slice, ScoredBatch]]:
        """No step goes past one of `ends`. Steps are joined until they fill the budget."""
        held_rows = max(1, MOST_POSITIONS // max(each.positions for each in passes))
        steps: list[ScoredBatch] = []
        first = start = 0
        while start < ends[-1]:
            end = int(ends[np.searchsorted(ends, start, "right")])
            rows = slice(start, min(start + self._step_rows(passes, held_rows, record_bytes), end))
            steps.append(_step(passes, rows))
            start = rows.stop
            held_bytes = (start - first) * sum(p.row_bytes for p in passes) * self.keeps_scores
            is_full = held_bytes * _COPIES_WHILE_ADDING >= self.max_batch_bytes
            if is_full or start - first >= held_rows or start == ends[-1]:
                yield slice(first, start), ScoredBatch.concatenate(steps)
                steps, first = [], start

    def _step_rows(self, passes: Sequence[ModelPass], most: int, record_bytes: int) -> int:
        """One row at first, where a model does not declare the shape of its output."""
        sizes, rows = [each.row_bytes for each in passes], 1
        if all(sizes):
            row_bytes = _DENSE_COPIES * sum(sizes) if self.keeps_scores else max(sizes)
            budget = self._call_bytes(max(each.whole_score_bytes for each in passes))
            limits = (m.model.footprint.rows_within(budget, record_bytes) for m in self.models)
            rows = min(most, budget // row_bytes, *limits)
        unit = max(each.model.batch_size or 1 for each in self.models)
        return max(1, rows // unit) * unit

    def _call_bytes(self, score_bytes: int) -> int:
        """A larger call pays only if its buffers are reused, and its scores are reduced at once."""
        is_reduced = not self.keeps_scores and score_bytes <= self.max_batch_bytes
        if self.may_grow and is_reduced and pools_large_buffers():
            return max(self.max_batch_bytes, min(_ROWS_A_CALL * score_bytes, _MOST_CALL_BYTES))
        return self.max_batch_bytes


def shared_targets(
    models: Sequence[EvaluatedModel], blocks: Sequence[Block]
) -> list[list[Targets]]:
    """Returns each model's labels and weights, by head. They are the same for both."""
    own = [
        _targets(head, blocks[0], functools.partial(other.targets, blocks[-1]))
        for head, other in zip(models[0].heads, models[-1].heads, strict=True)
    ]
    if models[0].source is models[-1].source:
        return [own] * len(models)
    # Another graph may pad its sequences to another length.
    return [own, [dataclasses.replace(t, is_ragged=t.is_ragged or _is_padded(t)) for t in own]]


def _targets(head: Head, block: Block, read_theirs: Callable[[], Targets]) -> Targets:
    if block.extracted and head.name in (name for _, name in block.extracted.weights):
        head = dataclasses.replace(head, weight_key=None)
    targets = head.targets(block)
    if head.read_as is None and head.question is None:
        return targets
    targets = head.question.targets(targets, read_theirs) if head.question else targets
    if head.label.on_unknown == "error" and targets.skipped.any():
        # Neither model knows some label. Reading them all strictly gives the error.
        strict = dataclasses.replace(head, read_as=head.label_read("error")).targets(block)
        strict.within(len(head.question.ids) if head.question else MAX_DEPTH)
    return dataclasses.replace(targets, label=head.prediction.label_as_read)


def _is_padded(targets: Targets) -> bool:
    label = targets.label
    return len(targets.shape) == 1 and (label.ignore_id is not None or label.mask_key is not None)


def _step(passes: Sequence[ModelPass], rows: slice) -> ScoredBatch:
    batch = ScoredBatch({each.evaluated.name: {} for each in passes})
    for each in passes:
        for name, outcomes, evidence in each.step(rows):
            batch.outcomes[each.evaluated.name][name] = outcomes
            batch.evidence[each.evaluated.name, name] = evidence
    return batch


def _query_column(name: str, block: Block) -> np.ndarray:
    """An extractor may add the feature, or change it."""
    features, extracted = block.for_slices, block.extracted
    rows = [row.get(tfma.FEATURES_KEY) or {} for row in extracted.rows] if extracted else []
    if name in features and not any(name in row for row in rows):
        values, present = map(np.asarray, densify(features[name]))
        if values.size == len(values) and present.all():
            return values.reshape(-1, 1)
    elif all(row.get(name) is not None and np.size(row[name]) == 1 for row in rows):
        values = np.stack([np.ravel(row[name]) for row in rows])
        return values.astype(object) if values.dtype.kind in "SU" else values
    raise BridgeError(f"A query_key or an interval_key needs one value of {name!r} in every row.")


def _row_extracts(by_model: Mapping[str, Block]) -> list[dict[str, Any]]:
    """Returns TFMA's extracts of each row, given each model's features, the candidate's first."""
    first = next(iter(by_model.values()))
    records = first.rows.serialized().numpy().tolist()
    stored = _row_dicts(first.stored, len(records))
    computed = {name: _row_dicts(each.computed, len(records)) for name, each in by_model.items()}
    rows = []
    for row, record in enumerate(records):
        own: Any = {name: each[row] for name, each in computed.items()}
        own = own if len(own) > 1 else own.popitem()[1]
        rows.append({tfma.INPUT_KEY: record, tfma.FEATURES_KEY: stored[row], _COMPUTED: own})
    return rows


def _row_dicts(features: Mapping[str, Any], rows: int) -> list[dict[str, np.ndarray]]:
    dense = {name: [np.asarray(t) for t in densify(value)] for name, value in features.items()}
    return [
        {
            name: values[row : row + 1][present[row : row + 1]]
            for name, (values, present) in dense.items()
        }
        for row in range(rows)
    ]


def _with_extracted(slices: Slices, rows: Sequence[dict[str, Any]]) -> Slices:
    members = collections.defaultdict(
        set, {key: set(each.tolist()) for key, each in slices.items()}
    )
    for row, extracts in enumerate(rows):
        for key in extracts[tfma.SLICE_KEY_TYPES_KEY]:
            members[tuple(key)].add(row)
    return {key: np.array(sorted(each)) for key, each in members.items()}
