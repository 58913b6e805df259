"""The element that metrics receive: every head's outcomes on the same rows."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfx_bridge.evaluation.outcomes import Outcomes

EXTRACTS_KEY = "tfx_bridge_scored_rows"


@dataclasses.dataclass(frozen=True)
class ScoredRows:
    """Outcomes by model name, then output name. A model's only label has the output name "".

    Attributes:
        row_extracts: For each row, TFMA's extracts of its record and features. Empty unless a
            metric on the dense path asks for features.
    """

    outcomes: dict[str, dict[str, Outcomes]]
    row_extracts: Sequence[dict[str, Any]] = ()

    @property
    def num_rows(self) -> int:
        return self.head(next(iter(self.outcomes)), "").num_rows

    def head(self, model_name: str, output_name: str) -> Outcomes:
        """Metrics that name no output, such as ExampleCount, get the first one."""
        outputs = self.outcomes[model_name]
        return outputs.get(output_name) or next(iter(outputs.values()))

    def take(self, rows: np.ndarray) -> "ScoredRows":
        outcomes = {
            model: {output: each.take(rows) for output, each in outputs.items()}
            for model, outputs in self.outcomes.items()
        }
        extracts = [self.row_extracts[row] for row in rows] if self.row_extracts else ()
        return ScoredRows(outcomes, extracts)

    @staticmethod
    def concatenate(parts: Sequence["ScoredRows"]) -> "ScoredRows":
        if len(parts) == 1:
            return parts[0]
        outcomes = {
            model: {
                output: Outcomes.concatenate([part.outcomes[model][output] for part in parts])
                for output in outputs
            }
            for model, outputs in parts[0].outcomes.items()
        }
        return ScoredRows(outcomes, [row for part in parts for row in part.row_extracts])
