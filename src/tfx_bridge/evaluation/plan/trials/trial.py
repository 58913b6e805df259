"""`Trial`: one TFMA or Keras metric on one head, run in this process on made-up rows."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfx_bridge.compat import analysis
from tfx_bridge.evaluation.plan.metrics import catalog, keras_metrics, stock_stand_in
from tfx_bridge.evaluation.plan.model_plan import PlannedModel
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.evaluation.score.scorer import row_extracts_of
from tfx_bridge.evaluation.tally.groups import Groups
from tfx_bridge.evaluation.tally.metric_set import Stream
from tfx_bridge.metrics import Need, Outcomes

_WIDEST_TRIED_FIRST, _STAND_IN_WIDTH = 1000, 16

Runner = Callable[[Sequence[ScoredRows]], dict[Any, Any]]


class Trial:
    """`width` is 0 if only the model can tell it. `shape` is a row's, and empty if that varies."""

    def __init__(self, spec: Any, config: Any, planned: Sequence[PlannedModel], head: int) -> None:
        self.spec, self._config, self._planned = spec, config, planned
        inner = analysis.metric_arguments(spec.metrics[0])["spec"]
        self.metric = stock_stand_in.parse_spec(inner).metrics[0]
        self.head = planned[0].model.heads[head]
        self.label, self.encoding = self.head.label, self.head.label.encoding
        self.width = planned[0].widths[head] or 0
        self.labels_a_row = planned[0].labels_a_row[head]
        self.slices_a_row = len(config.slicing_specs)
        self._sample = sample = planned[0].targets[head]
        self.is_ragged = sample.is_ragged
        self.shape = () if sample.is_ragged else sample.shape
        self.is_sequence = math.prod(sample.shape) > 1
        self.has_position_weights = sample.most_weights > 1
        is_marked = self.label.ignore_id is not None or self.label.mask_key is not None
        self.may_be_padded = is_marked or sample.is_ragged or self.label.on_unknown == "skip"

    @functools.cached_property
    def built(self) -> Any:
        """The TFMA or Keras metric itself."""
        built = analysis.metric_instance(keras_metrics.adapted(self.metric))
        is_adapted = isinstance(built, keras_metrics.KerasMetric)
        return keras_metrics.build(**built.kwargs["metric"]) if is_adapted else built

    @property
    def widths_to_try(self) -> list[int]:
        is_small = 0 < self.width <= _WIDEST_TRIED_FIRST
        return [self.width] if is_small else list(filter(None, (_STAND_IN_WIDTH, self.width)))

    @functools.cached_property
    def classes(self) -> list[int]:
        """Ids that are safe to make up: all of them if the width is known, else those seen."""
        seen = self._sample.values[self._sample.mask != 0]
        if self.width or seen.dtype.kind != "i":
            return [each for each in range(_STAND_IN_WIDTH) if each != self.label.ignore_id]
        return np.unique(seen[seen >= 0]).tolist()

    @property
    def reads_features(self) -> bool:
        leaves = (getattr(each, "combiner", None) for each in self.computations())
        return any(leaf.wants_features for leaf in leaves if leaf)

    def real_runs(self, length: int, most: int, width: int) -> np.ndarray:
        """Returns the most varied runs of `length` class ids in the sample's labels."""
        ids = self._sample.values[self._sample.mask != 0]
        if self.encoding != "one_hot" or not len(ids):
            return np.zeros((0, length), int)
        ids = np.unique(ids, return_inverse=True)[1] if ids.dtype == object else ids
        runs = np.resize(ids, (-(-len(ids) // length), length))
        runs = runs[(runs < width).all(axis=1)]
        variety = np.count_nonzero(np.diff(np.sort(runs)), axis=1)
        return runs[np.argsort(-variety, kind="stable")[:most]]

    def computations(self, **forms: Any) -> list[Any]:
        spec = type(self.spec)()
        spec.CopyFrom(self.spec)
        spec.ClearField("output_weights")
        if self.head.name:
            spec.output_names[:] = [self.head.name]
        arguments = analysis.metric_arguments(spec.metrics[0]) | forms
        catalog.stand_in(spec.metrics[0], stock_stand_in.StockStandIn, **arguments)
        return list(dict.fromkeys(stock_stand_in.computations_of(spec, self._config)))

    def runner(self, **forms: Any) -> Runner:
        """Returns a function from batches to the metric's values. `forms` are `StockStandIn`'s."""
        stream = Stream(self.computations(**forms))

        def run(batches: Sequence[ScoredRows]) -> dict[Any, Any]:
            states = [stream.tally.add_up(rows, as_one_slice(rows))[0] for rows in batches]
            return stream.samples(np.ones(1), functools.reduce(stream.tally.merge, states)).whole

        return run

    def rows(
        self, ids: np.ndarray, scores: np.ndarray, lengths: np.ndarray | None = None
    ) -> ScoredRows:
        """Returns positions with the true classes `ids`, in rows of these `lengths`, or of one.

        Each row has the first real row's features.
        """
        scores, ones = scores.astype(np.float32), np.ones(len(ids))
        counted = np.ones(len(ids), int) if lengths is None else lengths
        label = ids if self.encoding == "one_hot" else ids[:, None]
        if self.encoding == "identity":
            label = (label == np.arange(scores.shape[1])).astype(np.float32)
        columns = {Need.OFFSET: np.concatenate(list(map(np.arange, counted)))}
        if self.label.prediction == "scores":
            columns |= {Need.SCORES: scores, Need.LOGITS: np.log(scores)}
        else:
            columns[Need.PAIR] = self._as_given(np.stack([ids, scores.argmax(axis=1)], axis=1))
        outcomes = Outcomes(counted, 0 * counted, 0 * counted, ones, ones, label, columns)
        first = {each.model.name: each.first_row for each in self._planned}
        by_model = {name: {self.head.name: outcomes} for name in first}
        return ScoredRows(by_model, row_extracts_of(first) * len(counted))

    def _as_given(self, ids: np.ndarray) -> np.ndarray:
        """Made-up classes are strings where the real ones are."""
        pair, sample = ids.astype(object), self._sample
        real = [] if sample.source is None else sorted(set(sample.source[sample.mask != 0]))
        names = [name.encode() for name in self.head.prediction.class_names] or real or [b"a", b"b"]
        is_text = np.array([sample.source is not None, self.head.gives_strings])
        pair[:, is_text] = np.array(names, object)[ids[:, is_text] % len(names)]
        return pair if is_text.any() else ids

    def random_rows(self, count: int) -> ScoredRows:
        random, classes = np.random.default_rng(0), max(2, self.width)
        scores = random.dirichlet(np.ones(classes), count)[:, : self.width]
        ids = random.integers(classes if self.encoding == "identity" else self.width, size=count)
        return self.rows(ids, scores)


def as_one_slice(rows: ScoredRows) -> Groups:
    return Groups.of([np.arange(rows.num_rows)])


def agree(first: dict[Any, Any], second: dict[Any, Any], tolerance: float = 1e-5) -> bool:
    def are_equal(a: Any, b: Any) -> bool:
        if (
            isinstance(a, float | int | np.number | np.ndarray)
            and np.asarray(a).dtype.kind in "fiu"
        ):
            return np.shape(a) == np.shape(b) and np.allclose(a, b, tolerance, 1e-6, True)
        return repr(a) == repr(b)

    return first.keys() == second.keys() and all(are_equal(first[k], second[k]) for k in first)
