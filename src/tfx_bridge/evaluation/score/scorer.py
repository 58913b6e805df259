"""Scores a block of records: every model once, in steps that fit the byte budget."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.score.inputs.feature_source import Features
from tfx_bridge.evaluation.score.predictions.streamed import ALL_SCORES
from tfx_bridge.evaluation.score.runs import Extracted, Model, Run
from tfx_bridge.evaluation.score.scored_rows import Scored, ScoredRows
from tfx_bridge.evaluation.score.slicing import Coded, Slicer, Slices
from tfx_bridge.labels.lists import densify

# Dense scores are also copied: without their padding, as probabilities, and for each slice.
_DENSE_COPIES = 4
# While it is added up, a score takes about this many times its own size.
TALLY_COPIES = 16
# A position's labels and outcomes take about 100 bytes.
MOST_POSITIONS = 2**16
_COMPUTED = tfma.constants.TRANSFORMED_FEATURES_KEY


@dataclasses.dataclass(frozen=True)
class Scorer:
    """The first model is the candidate, whose features decide the slices."""

    models: Sequence[Model]
    slicer: Slicer
    max_batch_bytes: int
    keeps_features: bool
    query_features: Collection[str] = ()

    @functools.cached_property
    def keeps_scores(self) -> bool:
        heads = (head for model in self.models for head in model.heads)
        return any(head.prediction.needs & ALL_SCORES for head in heads)

    def score(
        self, records: Sequence[bytes], extracted: Extracted | None = None
    ) -> Iterator[Scored]:
        """Yields the whole block at once, or in parts if it has many scores or positions."""
        runs = self._runs(records, extracted)
        shapes = np.hstack([run.row_shapes for run in runs])
        order = np.arange(len(records))
        if shapes.size:
            # Padding would change what a model sees, so only rows of one shape share a call.
            _, groups = np.unique(shapes, axis=0, return_inverse=True)
            order = np.argsort(groups.ravel(), kind="stable")
            if (np.diff(order) != 1).any():
                records, shapes = [records[row] for row in order.tolist()], shapes[order]
                runs = self._runs(records, extracted)
        ends = np.append(1 + np.flatnonzero(np.diff(shapes, axis=0).any(axis=1)), len(records))
        features = runs[0].features.for_slices
        columns = {name: Coded.of_tensor(features[name]) for name in self.slicer.features}
        for_queries = {n: _query_column(n, features, extracted) for n in self.query_features}
        row_extracts: Sequence[dict[str, Any]] = ()
        if self.keeps_features:
            by_model = {run.model.name: run.features for run in runs}
            row_extracts = extracted.rows if extracted else row_extracts_of(by_model)

        held_rows = max(1, MOST_POSITIONS // max(run.positions for run in runs))
        most_rows = min(held_rows, self._rows_a_call(max(map(len, records))))
        parts: list[ScoredRows] = []
        first = start = 0
        while start < len(records):
            end = int(ends[np.searchsorted(ends, start, "right")])
            rows = slice(start, min(start + self._step_rows(runs, most_rows), end))
            parts.append(_step(runs, rows, row_extracts[rows]))
            start = rows.stop
            held_bytes = (start - first) * sum(run.row_bytes for run in runs) * self.keeps_scores
            is_full = (
                start - first >= held_rows or held_bytes * TALLY_COPIES >= self.max_batch_bytes
            )
            if is_full or start == len(records):
                slices = self.slicer.slices(columns, range(first, start))
                if extracted:
                    slices = _with_extracted_slices(slices, extracted.rows[first:start])
                own = {name: column[first:start] for name, column in for_queries.items()}
                batch = dataclasses.replace(ScoredRows.concatenate(parts), features=own)
                yield Scored(batch, slices, order[first:start])
                parts, first = [], start

    def _runs(self, records: Sequence[bytes], extracted: Extracted | None) -> list[Run]:
        sources = {id(model.source): model.source for model in self.models}
        features = {key: source.read(records) for key, source in sources.items()}
        return [Run(model, features[id(model.source)], extracted) for model in self.models]

    def _rows_a_call(self, record_bytes: int) -> int:
        footprints = (model.predictor.footprint for model in self.models)
        return min(each.rows_within(self.max_batch_bytes, record_bytes) for each in footprints)

    def _step_rows(self, runs: Sequence[Run], most: int) -> int:
        """One row at first: a signature need not declare the shape of its output."""
        sizes, rows = [run.row_bytes for run in runs], 1
        if all(sizes):
            row_bytes = _DENSE_COPIES * sum(sizes) if self.keeps_scores else max(sizes)
            rows = min(most, self.max_batch_bytes // row_bytes)
        unit = max(model.predictor.batch_size or 1 for model in self.models)
        return max(1, rows // unit) * unit


def _step(runs: Sequence[Run], rows: slice, extracts: Sequence[dict[str, Any]]) -> ScoredRows:
    scored = ScoredRows({run.model.name: {} for run in runs}, extracts)
    for run in runs:
        for name, outcomes, evidence in run.step(rows):
            scored.outcomes[run.model.name][name] = outcomes
            scored.evidence[run.model.name, name] = evidence
    return scored


def _query_column(
    name: str, features: Mapping[str, Any], extracted: Extracted | None
) -> np.ndarray:
    """An extractor may add the feature, or change it."""
    rows = [row.get(tfma.FEATURES_KEY) or {} for row in extracted.rows] if extracted else []
    if name in features and not any(name in row for row in rows):
        values, present = map(np.asarray, densify(features[name]))
        if values.size == len(values) and present.all():
            return values.reshape(-1, 1)
    elif all(row.get(name) is not None and np.size(row[name]) == 1 for row in rows):
        values = np.stack([np.ravel(row[name]) for row in rows])
        return values.astype(object) if values.dtype.kind in "SU" else values
    raise BridgeError(f"Metrics with a query_key need one value of {name!r} in every row.")


def row_extracts_of(by_model: Mapping[str, Features]) -> list[dict[str, Any]]:
    """Returns TFMA's extracts of each row, given each model's features, the candidate's first."""
    first = next(iter(by_model.values()))
    records = first.records.numpy().tolist()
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


def _with_extracted_slices(slices: Slices, rows: Sequence[dict[str, Any]]) -> Slices:
    members = collections.defaultdict(
        set, {key: set(each.tolist()) for key, each in slices.items()}
    )
    for row, extracts in enumerate(rows):
        for key in extracts[tfma.SLICE_KEY_TYPES_KEY]:
            members[tuple(key)].add(row)
    return {key: np.array(sorted(each)) for key, each in members.items()}
