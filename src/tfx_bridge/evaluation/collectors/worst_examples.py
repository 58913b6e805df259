"""The rows that a model does worst on, and those that got most worse since the baseline."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfx_bridge.evaluation.collectors import json_values
from tfx_bridge.evaluation.collectors.collector import Collector
from tfx_bridge.evaluation.collectors.head_results import ByReading, merged, results_of
from tfx_bridge.evaluation.collectors.row_results import RowResults
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.rows import Records, Rows
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.examples.table_rows import TableRows
from tfx_bridge.labels import LabelTransform
from tfx_bridge.metrics import Need
from tfx_bridge.storage.formats import WORST_EXAMPLES, Json

_FIELD = "worst_examples"
# Most rows are soon pushed out by worse ones, so a small record is parsed only at the end.
_LONGEST_KEPT_WHOLE = 4096
_BLOCK_ROWS = 4096


class _Row(NamedTuple):
    ranked_by: float
    origin: int
    row_loss: float
    features: bytes | Json | None  # A table's are read at the end, since a run reads only some.
    shown: Json
    baseline: Json | None


class _WorstRows:
    """Both lists of one output, under one reading. Of equally bad rows, the first is kept."""

    def __init__(self, most: int, format: ExampleFormat, measure: str) -> None:
        self._most, self._format, self._measure = most, format, measure
        self._lists: dict[str, list[_Row]] = {"rank": [], "change_rank": []}
        self._has_sequences = False

    def add(
        self,
        origins: np.ndarray,
        read: Rows,
        new: RowResults,
        old: RowResults | None,
        rivals: "_WorstRows",
    ) -> None:
        """Adds the rows that would make it onto the lists of `rivals`."""
        self._has_sequences |= bool(new.sizes.max(initial=0) > 1)
        ranked_by = {"rank": new.row_loss}
        if old is not None:
            with np.errstate(invalid="ignore"):
                ranked_by["change_rank"] = new.row_loss - old.row_loss
        for name, values in ranked_by.items():
            entering = self._entering(rivals._lists[name], values, origins)
            rows = [self._row(at, values[at], origins[at], read, new, old) for at in entering]
            self._extend(name, rows)

    def __add__(self, other: "_WorstRows") -> "_WorstRows":
        self._has_sequences |= other._has_sequences
        for name, more in other._lists.items():
            self._extend(name, more)
        return self

    def fields(self) -> Json:
        """A row that is on both lists is given once. `_locate` finishes this."""
        found: dict[tuple[int, int], tuple[_Row, Json]] = {}
        for name, rows in self._lists.items():
            copies: collections.Counter[int] = collections.Counter()
            for rank, row in enumerate(rows, 1):
                key = row.origin, copies[row.origin]
                found.setdefault(key, (row, dict.fromkeys(self._lists)))[1][name] = rank
                copies[row.origin] += 1
        examples = [
            {"origin": key, **ranks, **self._described(row)}
            for key, (row, ranks) in sorted(found.items(), key=lambda f: (-f[1][0].row_loss, f[0]))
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

    def _row(
        self,
        at: int,
        value: float,
        origin: int,
        read: Rows,
        new: RowResults,
        old: RowResults | None,
    ) -> _Row:
        record = read.records[at] if isinstance(read, Records) else None
        features = record if len(record or b"") <= _LONGEST_KEPT_WHOLE else self._features(record)
        baseline = old.shown(at) if old is not None and old.sizes[at] else None
        return _Row(
            float(value), int(origin), float(new.row_loss[at]), features, new.shown(at), baseline
        )

    def _features(self, kept: bytes | Json | None) -> Json | None:
        return json_values.features(self._format.row(kept)) if isinstance(kept, bytes) else kept

    def _described(self, row: _Row) -> Json:
        return {**row.shown, "baseline": row.baseline, "features": self._features(row.features)}


class WorstExamples(Collector):
    """They are written to a file of their own, since they hold users' data."""

    def __init__(self, models: Sequence[EvaluatedModel], job: Job) -> None:
        super().__init__(models, job)
        self._most, self._format = job.options.worst_examples, job.examples.format
        # What this process has merged so far. A row that it would push out is not copied at all.
        self._so_far: ByReading = {}

    @staticmethod
    def is_wanted(job: Job) -> bool:
        return job.options.worst_examples > 0

    @staticmethod
    def needs(label: LabelTransform) -> Need:
        return Need.NOTHING if label.prediction == "scores" else Need.PAIR

    def state_of(self, batch: ScoredBatch) -> ByReading:
        assert batch.rows is not None
        origins = batch.rows.origins if len(batch.rows.origins) else _content_origins(batch.rows)
        baseline = next((model for model in self.models if model.is_baseline), None)
        state: ByReading = {}
        for model in (model for model in self.models if model is not baseline):
            for index, head in enumerate(model.heads):
                own = results_of(batch, model, head)
                theirs = results_of(batch, baseline, baseline.heads[index]) if baseline else ()
                old = {type(each): each for each in theirs}
                kept = state[model.name, head.name] = {}
                # Two models are held to one measure, if they have any in common.
                for new in [each for each in own if type(each) in old] or own:
                    rivals = self._so_far.get((model.name, head.name), {}).get(type(new))
                    kept[type(new)] = rows = _WorstRows(self._most, self._format, new.measure)
                    rows.add(origins, batch.rows, new, old.get(type(new)), rivals or rows)
        return state

    def merge(self, first: ByReading, second: ByReading) -> ByReading:
        self._so_far = merged(first, second)
        return self._so_far

    def fields(self, state: ByReading) -> Json:
        none = _WorstRows(0, self._format, "")
        outputs = [
            {"model": model, "output": output, **next(iter(each.values()), none).fields()}
            for (model, output), each in sorted(state.items())
        ]
        return {_FIELD: outputs}

    def publish(self, details: Json, job: Job) -> None:
        outputs = details.pop(_FIELD)
        _locate([each for output in outputs for each in output["examples"]], job.examples)
        WORST_EXAMPLES.write(job.output_uri, {"outputs": outputs})
        details["notes"] += [
            f"There are no worst examples{f' for {output!r}' if output else ''}, since the scores "
            "cannot be held against the labels. If they are logits, set from_logits."
            for output in (each["output"] for each in outputs if not each["measure"])
        ]


def _content_origins(rows: Rows) -> np.ndarray:
    """For records whose origins TFMA's extractors have lost: negative, and made of their bytes."""
    return ~(rows.digests() >> np.uint64(1)).astype(np.int64)


def _locate(examples: Sequence[Json], source: ExampleSource) -> None:
    """Gives each example its file and place, and its features if they are a table's."""
    unread = {each["origin"][0] for each in examples if each["features"] is None}
    features = {
        origin: json_values.features(rows.row(at))
        for rows in (source.rows_at(unread) if unread else ())
        if isinstance(rows, TableRows)
        for at, origin in enumerate(rows.origins.tolist())
    }
    lost = {each["origin"][0] for each in examples if each["origin"][0] < 0}
    found = dict(_search(lost, source)) if lost else {}
    for each in examples:
        origin, copy = each.pop("origin")
        each["features"] = features.get(origin, each["features"])
        origin = origin if origin >= 0 else found.get((origin, copy))
        each["file"], each["place"] = (
            (None, None) if origin is None else source.file_and_place(origin)
        )


def _search(lost: set[int], source: ExampleSource) -> Iterator[tuple[tuple[int, int], int]]:
    copies: collections.Counter[int] = collections.Counter()
    for rows in source.record_blocks(_BLOCK_ROWS):
        for made, origin in np.stack([_content_origins(rows), rows.origins], axis=1).tolist():
            if made in lost:
                yield (made, copies[made]), origin
                copies[made] += 1
