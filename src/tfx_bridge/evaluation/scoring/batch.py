"""`ScoredBatch`: all that an accumulator sees of some rows."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.slicing import Slices
from tfx_bridge.evaluation.search.bins import Bins
from tfx_bridge.examples.rows import Rows
from tfx_bridge.metrics.outcomes import Outcomes


@dataclasses.dataclass(frozen=True)
class ScoredBatch:
    """Every head's outcomes on the same rows. The fields from `evidence` on do not follow `take`.

    Attributes:
        outcomes: By model name, then head name. A model's only head has the name "".
        features: The columns that some accumulator asks for, with one value a row.
        row_extracts: TFMA's extracts of each row, if a TFMA metric asks for features.
        query_rows: 0, or the number of adjacent rows that make one query.
        evidence: By model name and head name.
        rows: The rows as they were read.
        blocks, start: The block that they are part of, by model name, and where in it they start.
        searched: The features in which to look for weak slices.
    """

    outcomes: dict[str, dict[str, Outcomes]]
    features: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    row_extracts: Sequence[dict[str, Any]] = ()
    query_rows: int = 0
    evidence: dict[tuple[str, str], Evidence] = dataclasses.field(default_factory=dict)
    slices: Slices = dataclasses.field(default_factory=dict)
    rows: Rows | None = None
    blocks: dict[str, Block] = dataclasses.field(default_factory=dict)
    start: int = 0
    searched: Sequence[Bins] = ()

    @functools.cached_property
    def shared(self) -> dict[Any, Any]:
        """What one accumulator has made of the batch, and others would make again."""
        return {}

    @property
    def num_rows(self) -> int:
        return self.head(next(iter(self.outcomes)), "").num_rows

    def head(self, model_name: str, output_name: str) -> Outcomes:
        """Metrics that name no output, such as ExampleCount, get the first one."""
        outputs = self.outcomes[model_name]
        return outputs.get(output_name) or next(iter(outputs.values()))

    def take(self, rows: np.ndarray) -> "ScoredBatch":
        return ScoredBatch(
            self._map(lambda *head: self.head(*head).take(rows)),
            {name: column[rows] for name, column in self.features.items()},
            [self.row_extracts[row] for row in rows] if self.row_extracts else (),
        )

    @staticmethod
    def concatenate(batches: Sequence["ScoredBatch"]) -> "ScoredBatch":
        first = batches[0]
        if len(batches) == 1:
            return first
        return ScoredBatch(
            first._map(lambda *head: Outcomes.concatenate([b.head(*head) for b in batches])),
            {name: np.concatenate([b.features[name] for b in batches]) for name in first.features},
            [row for batch in batches for row in batch.row_extracts],
            evidence={
                head: functools.reduce(operator.or_, (batch.evidence[head] for batch in batches))
                for head in first.evidence
            },
        )

    def _map(self, make: Callable[[str, str], Outcomes]) -> dict[str, dict[str, Outcomes]]:
        return {m: {name: make(m, name) for name in heads} for m, heads in self.outcomes.items()}
