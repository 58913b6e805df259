"""Scores a block of records: every model once, in steps that fit the byte budget."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.inputs.feature_source import Features, FeatureSource
from tfx_bridge.evaluation.score.inputs.predictors import Predictor
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.evaluation.score.slicing import Slicer, Slices
from tfx_bridge.evaluation.score.targets import Targets, read_targets
from tfx_bridge.labels.reading import densify
from tfx_bridge.metrics import Need
from tfx_bridge.metrics.outcomes import Outcomes

# Dense scores are also copied: without their padding, as probabilities, and for each slice.
_DENSE_COPIES = 4
_COMPUTED = tfma.constants.TRANSFORMED_FEATURES_KEY


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    is_baseline: bool
    source: FeatureSource
    predictor: Predictor
    heads: Sequence[Head]


@dataclasses.dataclass(frozen=True)
class Extracted:
    """What TFMA's extractors found for a block, when it is they that run the models."""

    scores: dict[str, dict[str, np.ndarray]]  # By model name, then output.
    weights: dict[tuple[str, str], np.ndarray]  # By model name and head name.
    rows: Sequence[dict[str, Any]]  # Each row's own extracts.


@dataclasses.dataclass(frozen=True)
class Scorer:
    """The first model is the candidate, whose features decide the slices."""

    models: Sequence[Model]
    slicer: Slicer
    max_batch_bytes: int
    keeps_features: bool

    @functools.cached_property
    def keeps_scores(self) -> bool:
        heads = (head for model in self.models for head in model.heads)
        return any(head.prediction.needs & (Need.SCORES | Need.LOGITS) for head in heads)

    def score(
        self, records: Sequence[bytes], extracted: Extracted | None = None
    ) -> Iterator[tuple[ScoredRows, Slices]]:
        """Yields the whole block at once, or each step if its dense scores must be let go."""
        sources = {id(model.source): model.source for model in self.models}
        features = {key: source.read(records) for key, source in sources.items()}
        runs = [_Run(model, features[id(model.source)], extracted) for model in self.models]
        columns = self.slicer.columns(runs[0].features.for_slices)
        row_extracts: Sequence[dict[str, Any]] = ()
        if self.keeps_features:
            row_extracts = extracted.rows if extracted else self._row_extracts(records, runs)

        parts: list[ScoredRows] = []
        first = start = 0
        while start < len(records):
            rows = slice(start, min(start + self._step_rows(runs), len(records)))
            parts.append(
                ScoredRows({run.model.name: run.step(rows) for run in runs}, row_extracts[rows])
            )
            start = rows.stop
            if self.keeps_scores or start == len(records):
                slices = self.slicer.slices(columns, range(first, start))
                if extracted:
                    slices = _with_extracted_slices(slices, extracted.rows[first:start])
                yield ScoredRows.concatenate(parts), slices
                parts, first = [], start

    def _step_rows(self, runs: Sequence["_Run"]) -> int:
        """One row at first: a signature need not declare the shape of its output."""
        sizes = [run.row_bytes for run in runs]
        if not all(sizes):
            return 1
        row_bytes = _DENSE_COPIES * sum(sizes) if self.keeps_scores else max(sizes)
        return max(1, self.max_batch_bytes // row_bytes)

    def _row_extracts(self, records: Sequence[bytes], runs: Sequence["_Run"]) -> list[dict]:
        stored = _row_dicts(runs[0].features.stored, len(records))
        computed = {run.model.name: _row_dicts(run.features.computed, len(records)) for run in runs}
        rows = []
        for row, record in enumerate(records):
            by_model = {name: each[row] for name, each in computed.items()}
            own = by_model if len(runs) > 1 else by_model[runs[0].model.name]
            rows.append({tfma.INPUT_KEY: record, tfma.FEATURES_KEY: stored[row], _COMPUTED: own})
        return rows


class _Run:
    """One model's pass over one block."""

    def __init__(self, model: Model, features: Features, extracted: Extracted | None) -> None:
        self.model = model
        self.features = features
        self.row_bytes = 0
        self._inputs = (
            extracted.scores[model.name] if extracted else model.predictor.inputs(features)
        )
        weights = extracted.weights if extracted else {}
        self._targets = [
            self._read_targets(h, weights.get((model.name, h.name))) for h in model.heads
        ]

    def step(self, rows: slice) -> dict[str, Outcomes]:
        outputs = self.model.predictor.predict({k: v[rows] for k, v in self._inputs.items()})
        # Later rows may be longer than these, up to the block's longest label.
        longest = max(math.prod(each.shape) if each.is_ragged else 0 for each in self._targets)
        row_bytes = sum(
            output.itemsize
            * max(math.prod(output.shape[1:]), longest * math.prod(output.shape[2:][-1:]))
            for output in outputs.values()
        )
        self.row_bytes = max(self.row_bytes, row_bytes, 1)
        return {
            head.name: head.outcomes(targets.rows(rows), outputs[head.output])
            for head, targets in zip(self.model.heads, self._targets, strict=True)
        }

    def _read_targets(self, head: Head, weights: np.ndarray | None) -> Targets:
        features = self.features.for_labels
        if weights is not None:
            return read_targets(head.label, features, None).with_weights(
                weights, str(head.weight_key)
            )
        if head.weight_key is not None and head.weight_key not in features:
            raise BridgeError(f"No feature or extractor gives the weight {head.weight_key!r}.")
        return read_targets(head.label, features, head.weight_key)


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
