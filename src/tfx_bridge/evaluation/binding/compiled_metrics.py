"""The metrics and losses that a Keras 2 model was compiled with, which stock computes too."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.compat.models import Compiled
from tfx_bridge.evaluation.aggregate.accumulator import CellByCell, Results
from tfx_bridge.evaluation.aggregate.combiners.keras import reset, value_of, variables_of
from tfx_bridge.evaluation.aggregate.library_metrics import explained
from tfx_bridge.evaluation.aggregate.pairing import Pairing
from tfx_bridge.evaluation.aggregate.views import View
from tfx_bridge.evaluation.binding import library_classes, library_metrics
from tfx_bridge.evaluation.binding.binding import Binding, SampledHead
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.metrics import Direction, Need

_Variables = list[list[np.ndarray]]


@dataclasses.dataclass(frozen=True)
class CompiledBinding(Binding):
    """`views` are by output name."""

    load: Callable[[], Any]
    views: Mapping[str, View]

    def direction_of(self, key: Any) -> Direction:
        """Only their names are known."""
        if re.search(r"(^|_)(loss|crossentropy|error|r?mse|mae)(_\d+)?$", key.name):
            return Direction.LOWER_IS_BETTER
        is_score = re.search(r"(^|_)(accuracy|auc|precision|recall)(_\d+)?$", key.name)
        return Direction.HIGHER_IS_BETTER if is_score else Direction.NEITHER


def bind(model: str, compiled: Compiled, heads: Mapping[str, SampledHead]) -> CompiledBinding:
    """`heads` are by output name. With several, the keys that name none are of the total loss."""
    assert compiled.load is not None
    outputs = sorted({key.output_name for key in compiled.keys} - {""}) or [next(iter(heads))]
    views = {
        name: dataclasses.replace(
            library_metrics.stock_view(heads[name]), model=model, output=name, is_weighted=True
        )
        for name in outputs
    }
    columns = library_classes.as_it_is(Need.NOTHING) | Need.OFFSET
    needs = {heads[name].head.name: columns for name in outputs}
    spec = config_pb2.MetricsSpec(metrics=[{}])
    return CompiledBinding(spec, "", compiled.keys, needs, "compiled", False, compiled.load, views)


class CompiledMetrics(CellByCell):
    """The model's own containers update them, since those know each output's metrics and weight."""

    def __init__(self, binding: CompiledBinding) -> None:
        self._binding = binding

    @functools.cached_property
    def _model(self) -> Any:
        return self._binding.load()

    def state_maker(self, batch: ScoredBatch) -> Callable[[np.ndarray], _Variables]:
        def state_of(rows: np.ndarray) -> _Variables:
            metrics, chosen = self._reset_metrics(), batch.take(rows)
            by_output = [view.of(chosen) for view in self._binding.views.values()]
            with explained("A metric compiled into the model"):
                for groups in zip(*by_output, strict=True):
                    self._update([Pairing(example_weighted=True).whole(each) for _, each in groups])
            return list(map(variables_of, metrics))

        return state_of

    def join(self, first: _Variables, second: _Variables) -> _Variables:
        return list(tf.nest.map_structure(np.add, first, second))

    def values(self, state: _Variables | None) -> Results:
        metrics = self._reset_metrics()
        for metric, variables in zip(metrics, state or (), strict=False):
            metric.set_weights(variables)
        results = (value_of(metric, metric.result()) for metric in metrics)
        return dict(zip(self._binding.keys, results, strict=True))

    def _update(self, by_output: Sequence[Any]) -> None:
        names = self._binding.views
        label, scores, weight = (
            dict(zip(names, map(tf.constant, each), strict=True))
            if len(names) > 1
            else tf.constant(each[0])
            for each in zip(*by_output, strict=True)
        )
        self._model.compiled_metrics.update_state(label, scores, sample_weight=weight)
        self._model.compiled_loss(label, scores, sample_weight=weight)

    def _reset_metrics(self) -> list[Any]:
        metrics = [*self._model.compiled_metrics.metrics, *self._model.compiled_loss.metrics]
        return list(map(reset, metrics))
