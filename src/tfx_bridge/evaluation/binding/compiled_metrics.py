"""The metrics and losses that a Keras 2 model was compiled with, which stock computes too."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.compat.analysis import config_pb2, tf_keras
from tfx_bridge.compat.combiners import function_of_mean
from tfx_bridge.compat.models import Compiled
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.accumulator import CellByCell, Results
from tfx_bridge.evaluation.aggregate.combiners.keras import (
    is_built_in,
    reset,
    value_of,
    variables_of,
)
from tfx_bridge.evaluation.aggregate.library_metrics import explained
from tfx_bridge.evaluation.aggregate.pairing import Pairing
from tfx_bridge.evaluation.aggregate.views import View
from tfx_bridge.evaluation.binding import library_classes, library_metrics
from tfx_bridge.evaluation.binding.binding import Binding, SampledHead
from tfx_bridge.evaluation.binding.thresholds import Threshold
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.metrics import Direction, Need
from tfx_bridge.metrics.ties import within_top

# Arguments that do not change what is measured, and defaults that a plain function leaves unsaid.
_FORM = {"name", "dtype", "fn", "from_logits", "axis", "reduction"}
_DEFAULTS = {"threshold=0.5", "k=5", "delta=1.0"}
_Variables = list[list[np.ndarray]]


@dataclasses.dataclass(frozen=True)
class CompiledBinding(Binding):
    """`views` are by output name, and `definitions` say what each key computes.

    `one_against_rest` has the keys that ask a yes-or-no question of rival classes.
    """

    load: Callable[[], Any]
    views: Mapping[str, View]
    definitions: Mapping[Any, str]
    one_against_rest: Collection[Any]

    @property
    def why_nan(self) -> str:
        if not self.one_against_rest:
            return super().why_nan
        return (
            f"{super().why_nan} A compiled yes-or-no metric is also NaN on over two classes: list "
            "it in metrics_specs, with binarize or aggregate."
        )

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
    by_key = dict(zip(compiled.keys, compiled.definitions, strict=True))
    pooling = [
        key
        for key, each in by_key.items()
        if heads[key.output_name or outputs[0]].has_rival_classes
        if any(map(_asks_yes_or_no, each))
    ]
    definitions = {key: " + ".join(map(_definition, each)) for key, each in by_key.items()}
    return CompiledBinding(
        spec,
        "",
        compiled.keys,
        needs,
        "compiled",
        False,
        compiled.load,
        views,
        definitions,
        pooling,
    )


def check_alike(bindings: Sequence[Binding], thresholds: Sequence[Threshold]) -> None:
    """Refuses to gate on the change in a name, such as "loss", that each model defines its way."""
    compiled = [each for each in bindings if isinstance(each, CompiledBinding)]
    for gated in (each.key for each in thresholds if each.key.is_diff):
        found = {
            definition
            for each in compiled
            for key, definition in each.definitions.items()
            if key._replace(model_name=gated.model_name, is_diff=True) == gated
        }
        if len(found) > 1:
            raise BridgeError(
                f"One model was compiled with {min(found)} as {gated.name!r} and the other with "
                f"{max(found)}, so its change means nothing. Gate on a metric in metrics_specs."
            )


def _kind(metric: Any) -> str:
    """The same for one of Keras's classes, and for the function that it wraps."""
    name = type(metric).__name__
    if name in ("MeanMetricWrapper", "LossFunctionWrapper"):
        function = getattr(metric, "fn", None) or function_of_mean(metric).func
        name = getattr(function, "__name__", name)
    return name.replace("_", "").lower()


def _definition(metric: Any) -> str:
    settings = (f"{n}={v}" for n, v in sorted(metric.get_config().items()) if v and n not in _FORM)
    return f"{_kind(metric)}({', '.join(each for each in settings if each not in _DEFAULTS)})"


def _asks_yes_or_no(metric: Any) -> bool:
    config = metric.get_config()
    is_settled = config.get("multi_label") or config.get("class_id") is not None
    classes = {each.__name__ for each in type(metric).__mro__}
    asks = classes & {"AUC", "SensitivitySpecificityBase"} or _kind(metric) == "binaryaccuracy"
    return bool(is_built_in(metric) and asks and not is_settled)


def _for_positive_class(update: Any, label: Any, scores: Any, sample_weight: Any = None) -> None:
    """On more classes nothing is added, and so the metric is NaN."""
    if scores.shape[-1] == 2:
        update(label[..., 1:], scores[..., 1:], sample_weight=sample_weight)


def _sharing_ties(metric: Any, label: Any, scores: Any, sample_weight: Any = None) -> None:
    """Keras's top-k takes a tie for a hit."""
    label, scores = np.asarray(label), np.asarray(scores)
    ids = label.argmax(axis=-1) if label.shape == scores.shape else label.astype(int)
    own = np.take_along_axis(scores, ids.reshape(*scores.shape[:-1], 1), axis=-1)
    above, level = (each.sum(axis=-1, keepdims=True) for each in (scores > own, scores == own))
    hits = within_top(metric.get_config().get("k", 5), above, level - 1)
    tf_keras.metrics.Mean.update_state(metric, hits[..., 0], sample_weight)


class CompiledMetrics(CellByCell):
    """The model's own containers update them, since those know each output's metrics and weight."""

    def __init__(self, binding: CompiledBinding) -> None:
        self._binding = binding

    @functools.cached_property
    def _model(self) -> Any:
        model = self._binding.load()
        for key, metric in zip(self._binding.keys, model.compiled_metrics.metrics, strict=False):
            if key in self._binding.one_against_rest:
                metric.update_state = functools.partial(_for_positive_class, metric.update_state)
            elif _kind(metric).endswith("topkcategoricalaccuracy"):
                metric.update_state = functools.partial(_sharing_ties, metric)
        return model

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
        results = {}
        for key, metric in zip(self._binding.keys, metrics, strict=True):
            is_empty = key in self._binding.one_against_rest and not np.any(variables_of(metric))
            results[key] = np.nan if is_empty else value_of(metric, metric.result())
        return results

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
