"""Watches every batch for signs that stock's numbers, which are kept, are not what was meant."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np

from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.drop_in.scorer import transformed_by_model
from tfx_bridge.evaluation.plan.eval_config import slicing_specs_of
from tfx_bridge.evaluation.plan.metrics import stock_classes
from tfx_bridge.evaluation.score.predictions.evidence import Evidence, evidence_in
from tfx_bridge.evaluation.score.slicing import slice_features
from tfx_bridge.evaluation.tally.batch import Batch
from tfx_bridge.evaluation.tally.reading import Pairs, Reading, by_example
from tfx_bridge.metrics import Need
from tfx_bridge.storage.formats import Json

_TAKE_ONE_HOT = (
    stock_classes.READ_THE_ORDER | stock_classes.READ_A_DISTRIBUTION
) - stock_classes.TAKE_IDS


class _Seen(NamedTuple):
    """The order of the batches cannot matter to any of this."""

    rows: int = 0
    notes: frozenset[str] = frozenset()
    present: frozenset[str] = frozenset()
    absent: frozenset[str] = frozenset()
    # The heads that gave a score outside 0 to 1.
    outside: frozenset[tuple[str, str]] = frozenset()


@dataclasses.dataclass
class _Readers:
    """The metrics of one head, by what they take its scores and labels for."""

    probabilities: set[str] = dataclasses.field(default_factory=set)
    distributions: set[str] = dataclasses.field(default_factory=set)
    logits: set[str] = dataclasses.field(default_factory=set)
    one_hot_labels: set[str] = dataclasses.field(default_factory=set)
    pooling: set[str] = dataclasses.field(default_factory=set)

    def add(self, metric: Any, spec: Any) -> None:
        needs, name = stock_classes.needs_of(metric, "identity"), metric.class_name
        if Need.LOGITS in needs:
            self.logits.add(name)
        elif Need.DISTRIBUTION in needs:
            self.distributions.add(name)
        elif Need.UNIT_RANGE in needs and not stock_classes.cuts_logits(metric):
            self.probabilities.add(name)
        if stock_classes.ancestry(metric) & _TAKE_ONE_HOT and not stock_classes.is_by_class(spec):
            self.one_hot_labels.add(name)
        if stock_classes.pools_classes(metric, spec):
            self.pooling.add(name)


class Doubts(beam.CombineFn):
    """Combines batches into the fields of details.json."""

    def __init__(self, config: Any) -> None:
        self._config = config
        self._heads: dict[tuple[str, str], _Readers] = collections.defaultdict(_Readers)
        for head, metric, spec in stock_classes.by_head(config):
            self._heads[head].add(metric, spec)
        specs = config.model_specs
        weights = (
            k for s in specs for k in (s.example_weight_key, *s.example_weight_keys.values())
        )
        self._weights = set(filter(None, weights))
        self._sliced = {name for s in slicing_specs_of(config) for name in slice_features(s)}
        metrics = [metric for spec in config.metrics_specs for metric in spec.metrics]
        # TFMA's own scales a row's scores in place, and so changes what other metrics are given.
        self._is_rescaled = len(metrics) > 1 and any(
            m.class_name == "CategoricalCrossEntropy" and not metric_arguments(m).get("from_logits")
            for m in metrics
        )

    def create_accumulator(self) -> _Seen:
        return _Seen()

    def add_input(self, seen: _Seen, batch: Batch) -> _Seen:
        present = frozenset(batch.features).union(*transformed_by_model(batch, self._config))
        notes, outside = set[str](), set()
        for head, readers in self._heads.items():
            try:
                pairs = Reading(self._config, *head, example_weighted=True).stored(batch)
            except ValueError:
                continue  # It is for a metric that reads them to object.
            if pairs.prediction.ndim > 1 and pairs.prediction.dtype.kind == "f":
                evidence = self._evidence(pairs.prediction)
                outside |= {head} if Evidence.OUTSIDE_UNIT_RANGE in evidence else set()
                notes.update(_on_scores(head, readers, evidence))
                notes.update(_on_labels(readers, pairs) if pairs.label.ndim > 1 else ())
        absent = frozenset(self._weights - present)
        new = _Seen(batch.num_rows, frozenset(notes), present, absent, frozenset(outside))
        return self.merge_accumulators([seen, new])

    def merge_accumulators(self, accumulators: Iterable[_Seen]) -> _Seen:
        rows, *sets = zip(_Seen(), *accumulators, strict=True)
        return _Seen(sum(rows), *(frozenset().union(*each) for each in sets))

    def extract_output(self, seen: _Seen) -> Json:
        for name in seen.present & seen.absent:
            raise BridgeError(f"Only some rows have the example weight {name!r}. Give it to all.")
        notes = sorted(seen.notes)
        for head, readers in self._heads.items():
            if readers.logits and head not in seen.outside:
                notes.append(
                    f"{_whose(head)} are all from 0 to 1, yet from_logits is set on "
                    f"{_listed(readers.logits)}. If they are probabilities, unset it."
                )
        for name in sorted(self._weights - seen.present):
            notes.append(f"No row has the example weight {name!r}, so every row weighs 1.")
        for name in sorted(self._sliced - seen.present):
            notes.append(f"No row has the feature {name!r}, so there is no slice on it.")
        return {"engine": "bridge", "rows": seen.rows, "notes": notes}

    def _evidence(self, scores: np.ndarray) -> Evidence:
        scores = scores.reshape(-1, scores.shape[-1])
        if self._is_rescaled and not np.allclose(scores.sum(axis=1), 1, atol=1e-5):
            raise BridgeError(
                "TFMA's CategoricalCrossEntropy rescales scores that do not sum to 1, for the "
                "other metrics too. Use Keras's CategoricalCrossentropy."
            )
        return evidence_in(scores, np.arange(len(scores)))


def _on_scores(head: tuple[str, str], readers: _Readers, evidence: Evidence) -> Iterator[str]:
    misled = readers.distributions if Evidence.NOT_A_DISTRIBUTION in evidence else set()
    if Evidence.OUTSIDE_UNIT_RANGE in evidence:
        misled = misled | readers.probabilities
    for name in misled:
        yield (
            f"{_whose(head)} are not probabilities, but {name} takes them as such, as in stock. If "
            "they are logits, it is probably wrong: pass label_transform= with from_logits=True."
        )


def _on_labels(readers: _Readers, pairs: Pairs) -> Iterator[str]:
    label, scores, weight = pairs
    size, classes = by_example(label).shape[1], scores.shape[-1]
    positions = by_example(scores).shape[1] // max(1, classes)
    are_ids = classes > 1 and size == positions
    looks_padded = positions > 1 or (size > 1 and readers.probabilities and (label < 0).any())
    if looks_padded and by_example(weight).shape[1] == 1:
        yield (
            "The label is a sequence with no weight for each position, so any padding was scored, "
            "as in stock. To leave it out, pass label_transform= with ignore_id or mask_key."
        )
    for name in readers.one_hot_labels if are_ids else ():
        yield (
            f"{name} takes one-hot labels and is given class ids, as in stock, so it is probably "
            "wrong. Use its Sparse twin, or pass label_transform=."
        )
    for name in readers.pooling if are_ids else ():
        yield stock_classes.pooling_note(name, "the label")


def _whose(head: tuple[str, str]) -> str:
    model, output = head
    return f"The {model or 'model'}'s scores" + (f" in {output!r}" if output else "")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))
