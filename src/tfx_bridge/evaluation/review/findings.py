"""Keeps charts and worst rows for each reading of an output, until some row rules that out."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tfx_bridge.evaluation.review.answers import Answers
from tfx_bridge.evaluation.review.worst import WORST, Rows, WorstRows, stand_in_origins
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.storage.formats import Json

# By model name and output name: the readings that a batch allows, the most telling first.
Readings = Mapping[tuple[str, str], Sequence[Answers]]


@dataclasses.dataclass
class Findings:
    """Both hold, for each model and output, a state for each class of `Answers` that is left."""

    charts: dict[tuple[str, str], dict[type, Any]] = dataclasses.field(default_factory=dict)
    worst: dict[tuple[str, str], dict[type, Any]] = dataclasses.field(default_factory=dict)

    def merge(self, other: "Findings") -> None:
        for own, more in ((self.charts, other.charts), (self.worst, other.worst)):
            for head, states in more.items():
                own[head] = _in_both(own[head], states) if head in own else states


@dataclasses.dataclass(frozen=True)
class Review:
    """`read` takes a batch, and whether it is for more than the charts."""

    read: Callable[[Any, bool], Readings]
    baseline: str | None
    worst_examples: int
    format: ExampleFormat

    def of_block(
        self, findings: Findings, records: Sequence[bytes], origins: Sequence[int] | None
    ) -> Callable[[Any, np.ndarray], None]:
        """Returns a function that adds a batch to `findings`, given its places in the block."""
        known = np.zeros(0, np.int64)
        if self.worst_examples:
            known = np.array(origins, np.int64) if origins else stand_in_origins(records)

        def look_at(batch: Any, places: np.ndarray) -> None:
            readings = self.read(batch, bool(self.worst_examples))
            charts = {head: {type(a): a.chart() for a in each} for head, each in readings.items()}
            findings.merge(Findings(charts))
            if self.worst_examples:
                rows = Rows(known[places], lambda row: records[places[row]])
                self._add_worst(findings, readings, rows)

        return look_at

    def fields(self, findings: Findings) -> Json:
        """Returns fields of details.json, from the first reading that every row allowed."""
        charts, worst = [], []
        for (model, output), states in sorted(findings.charts.items()):
            if (chart := next(iter(states.values()), None)) and (fields := chart.fields()):
                charts.append({"model": model, "output": output, **fields})
        for (model, output), states in sorted(findings.worst.items()):
            rows = next(iter(states.values()), WorstRows(0, self.format, ""))
            worst.append({"model": model, "output": output, **rows.fields()})
        return {"charts": charts} | ({WORST: worst} if self.worst_examples else {})

    def _add_worst(self, findings: Findings, readings: Readings, rows: Rows) -> None:
        for (model, output), own in readings.items():
            if model == self.baseline:
                continue
            baseline = () if self.baseline is None else readings.get((self.baseline, output), ())
            old = {type(each): each for each in baseline}
            # Two models are held to one measure, if they have any in common.
            new = {type(a): a for a in own if type(a) in old} or {type(a): a for a in own}
            if (model, output) not in findings.worst:
                findings.worst[model, output] = {
                    kind: WorstRows(self.worst_examples, self.format, kind.measure) for kind in new
                }
            states = findings.worst[model, output]
            for kind in list(states):
                if kind in new:
                    states[kind].add(rows, new[kind], old.get(kind))
                else:
                    del states[kind]


def _in_both(first: dict[type, Any], second: dict[type, Any]) -> dict[type, Any]:
    """A reading may have no chart."""
    pairs = {kind: (state, second[kind]) for kind, state in first.items() if kind in second}
    return {kind: a and b and a + b for kind, (a, b) in pairs.items()}
