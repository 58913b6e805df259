"""Keras's metrics and losses, and those compiled into a Keras 2 model, on whole batches."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfx_bridge.compat.analysis import tf_keras
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.tally.batch import Batch
from tfx_bridge.evaluation.tally.groups import Groups
from tfx_bridge.evaluation.tally.reading import Pairs, Reading, one_hot
from tfx_bridge.evaluation.tally.tally import CellByCell, Sums, Tally, Together, Values

_SPLIT_EXAMPLES = 4


@dataclasses.dataclass(frozen=True)
class Feed:
    """What a Keras metric is given. With micro averaging, each score is an example of its own."""

    reading: Reading
    expands_ids: bool = False

    def __call__(self, batch: Batch) -> Pairs:
        aggregation = self.reading.aggregation_type
        if aggregation and aggregation.micro_average:
            return Pairs(*(each.reshape(-1, 1) for each in self.reading.flat(batch)))
        pairs = self.reading.whole(batch)
        if self.expands_ids and pairs.label.shape != pairs.prediction.shape:
            return pairs._replace(label=one_hot(pairs.label, pairs.prediction))
        return pairs


def _spread(groups: Groups, batch: Batch, pairs: Pairs) -> Groups:
    return groups.spread(np.full(batch.num_rows, len(pairs.label) // max(1, batch.num_rows)))


class _Mean(Sums):
    """Keras's own mean of a function of each example. It is called once, for all the slices."""

    def __init__(self, key: Any, metric: Any, feed: Feed) -> None:
        self._key, self._metric, self._feed = key, metric, feed

    def terms(self, batch: Batch) -> list[np.ndarray]:
        metric, (label, prediction, weight) = self._metric, self._feed(batch)
        given = (tf.cast(each, metric.dtype) for each in (label, prediction))
        result = self._of_each(*given)
        values = np.asarray(result, float)
        values = values[:, None] if values.ndim == 1 else values
        weight = weight.astype(metric.dtype)[(..., *[None] * (values.ndim - weight.ndim))]
        weight = np.broadcast_to(weight, values.shape).astype(float)
        if (mask := getattr(result, "_keras_mask", None)) is not None:
            weight = weight * np.reshape(mask, values.shape)
        return [each.reshape(batch.num_rows, -1).sum(axis=1) for each in (values * weight, weight)]

    def values(self, *totals: float) -> Values:
        # Rounded as Keras's variables are, so that a value at a threshold gets stock's verdict.
        total, count = np.array(totals, self._metric.dtype)
        return {self._key: total / count if count else count}

    def _of_each(self, label: tf.Tensor, prediction: tf.Tensor) -> Any:
        return self._metric._fn(label, prediction, **self._metric._fn_kwargs)


class _RootMeanSquare(_Mean):
    def values(self, *totals: float) -> Values:
        return {key: np.sqrt(mean) for key, mean in super().values(*totals).items()}

    def _of_each(self, label: tf.Tensor, prediction: tf.Tensor) -> Any:
        return (prediction - label) ** 2


class _State(NamedTuple):
    variables: list[np.ndarray]
    example: Pairs  # From which a new metric makes its variables.


@dataclasses.dataclass(frozen=True)
class KerasTally(CellByCell):
    """Any Keras metric. `fresh` gives it as it is before any batch.

    Attributes:
        as_in_tfma: Its weights are passed by position, and as a column.
        merges_itself: `merge_state` joins two states, in place of adding their variables.
        is_checked: Nothing says that its states can be merged, so every batch tests that.
    """

    key: Any
    fresh: Callable[[], Any]
    feed: Feed
    as_in_tfma: bool = True
    merges_itself: bool = False
    is_checked: bool = False

    def add_up(self, batch: Batch, groups: Groups) -> list[dict[int, Any]]:
        pairs = self.feed(batch)
        if self.is_checked:
            self._check_merges(pairs)
        return super().add_up(pairs, _spread(groups, batch, pairs))

    def state_maker(self, batch: Pairs) -> Callable[[np.ndarray], _State]:
        return lambda members: self._state(batch.take(members))

    def join(self, first: _State, second: _State) -> _State:
        if not self.merges_itself:
            pairs = zip(first.variables, second.variables, strict=True)
            return first._replace(variables=[np.asarray(a + b) for a, b in pairs])
        metric = self._restored(first)
        metric.merge_state([self._restored(second)])
        return first._replace(variables=_variables(metric))

    def values(self, state: _State | None) -> Values:
        results = _results(self._restored(state)) if state else {"": float("nan")}
        return {self.key._replace(name=self.key.name + k): v for k, v in results.items()}

    def _state(self, pairs: Pairs) -> _State:
        return _State(_variables(self._updated(pairs)), pairs.take(np.arange(1)))

    def _updated(self, pairs: Pairs) -> Any:
        metric = self.fresh()
        if self.as_in_tfma:
            metric.update_state(*pairs)
        else:
            weight = pairs.weight[:, 0] if pairs.weight.shape[1:] == (1,) else pairs.weight
            metric.update_state(pairs.label, pairs.prediction, sample_weight=weight)
        return metric

    def _restored(self, state: _State) -> Any:
        metric = self.fresh()
        if self.is_checked or len(metric.variables) != len(state.variables):
            metric = self._updated(state.example)
        for variable, value in zip(metric.variables, state.variables, strict=True):
            variable.assign(value.astype(np.asarray(variable).dtype))
        return metric

    def _check_merges(self, pairs: Pairs) -> None:
        """A batch joined with itself must equal that batch twice, and be all in the variables."""
        rows = len(pairs.label)
        metric = self._updated(pairs)
        state, direct = _State(_variables(metric), pairs.take(np.arange(1))), _results(metric)
        twice = self._state(pairs.take(np.arange(2 * rows) % rows))
        compared = [
            *zip(self.join(state, state).variables, twice.variables, strict=True),
            *zip(_results(self._restored(state)).values(), direct.values(), strict=True),
        ]
        # Float32 sums differ with the order of their terms.
        atol = 1e-5 * min(rows, 1000)
        if not (all(_are_close(*pair, 1e-2, atol) for pair in compared) and self._splits(pairs)):
            raise unmergeable(type(metric).__name__)

    def _splits(self, pairs: Pairs) -> bool:
        """Whether a few examples give the same variables one by one as together."""
        few = np.unique(np.linspace(0, len(pairs.label) - 1, _SPLIT_EXAMPLES).astype(int))
        apart = functools.reduce(
            self.join, (self._state(pairs.take(each)) for each in few[:, None])
        )
        both = zip(apart.variables, self._state(pairs.take(few)).variables, strict=True)
        return all(_are_close(*pair, 1e-4, 1e-5) for pair in both)


def _are_close(first: np.ndarray, second: np.ndarray, rtol: float, atol: float) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol, atol, equal_nan=True)


def unmergeable(class_name: str) -> BridgeError:
    return BridgeError(
        f"{class_name} cannot be computed in batches: the states of two batches do not add up to "
        "the state of both. Keep only sums in its variables, define merge_state(metrics), or "
        "write it as a tfx_bridge.metrics.Metric."
    )


class _Compiled(CellByCell):
    """The metrics and losses that a Keras 2 model was compiled with, updated by the model."""

    def __init__(self, combiner: Any, keys: Sequence[Any]) -> None:
        self._combiner, self._keys = combiner, keys
        outputs = combiner._output_names
        # With several outputs, the one with no name holds only the total loss.
        self._readings = {
            name: Reading(combiner._eval_config, combiner._model_name, name, example_weighted=True)
            for name in outputs
            if name or len(outputs) == 1
        }

    @functools.cached_property
    def _model(self) -> Any:
        self._combiner.setup()
        return self._combiner._model

    def _reset_metrics(self) -> list[Any]:
        metrics = [*self._model.compiled_metrics.metrics, *self._model.compiled_loss.metrics]
        return list(map(reset, metrics))

    def state_maker(self, batch: Batch) -> Callable[[np.ndarray], list]:
        by_output = {name: reading.whole(batch) for name, reading in self._readings.items()}

        def state_of(members: np.ndarray) -> list[list[np.ndarray]]:
            metrics = self._reset_metrics()
            label, scores, weight = (
                {name: tf.constant(pairs[field][members]) for name, pairs in by_output.items()}
                for field in range(len(Pairs._fields))
            )
            if len(self._combiner._output_names) == 1:
                label, scores, weight = (each.popitem()[1] for each in (label, scores, weight))
            self._model.compiled_metrics.update_state(label, scores, sample_weight=weight)
            self._model.compiled_loss(label, scores, sample_weight=weight)
            return list(map(_variables, metrics))

        return state_of

    def join(self, first: list, second: list) -> list:
        return list(tf.nest.map_structure(np.add, first, second))

    def values(self, state: list | None) -> Values:
        metrics = self._reset_metrics()
        for metric, variables in zip(metrics, state or (), strict=False):
            metric.set_weights(variables)
        return {key: m.result().numpy() for key, m in zip(self._keys, metrics, strict=True)}


def _variables(metric: Any) -> list[np.ndarray]:
    return [np.asarray(variable).astype(float) for variable in metric.variables]


def _results(metric: Any) -> dict[str, Any]:
    """By what follows the metric's name, which is nothing unless its result is a dict."""
    result = metric.result()
    named = {f"/{k}": v for k, v in result.items()} if isinstance(result, dict) else {"": result}
    return {name: np.array(value)[()] for name, value in named.items()}


def reset(metric: Any) -> Any:
    # Keras 2's older name is the one that TFMA calls, and that old subclasses define.
    getattr(metric, "reset_states", metric.reset_state)()
    return metric


def _configured(combiner: Any, keys: Sequence[Any]) -> Iterator[tuple[str, Tally]]:
    combiner.setup()
    # Those that take top_k apply it themselves.
    applies_own = bool(combiner._sub_key_in_config)
    for output_name, metrics in combiner._metrics.items():
        common = keys[0]._replace(output_name=output_name, aggregation_type=None)
        reading = Reading.of(combiner, common, sub_key=None if applies_own else common.sub_key)
        feed = Feed(reading, expands_ids=applies_own)
        for metric in metrics:
            key, kind = common._replace(name=metric.name), type(metric)
            name = repr((output_name, metric.name))
            is_stock = kind.__module__.startswith(("tf_keras.", "tensorflow_model_analysis."))
            if is_stock and tf_keras.metrics.MeanMetricWrapper in kind.__bases__:
                yield name, _Mean(key, metric, feed)
            elif kind is tf_keras.metrics.RootMeanSquaredError:
                yield name, _RootMeanSquare(key, metric, feed)
            else:
                fresh = functools.partial(reset, metric)
                yield name, KerasTally(key, fresh, feed, is_checked=not is_stock)


LEAVES: dict[str, Callable[..., Tally | None]] = {
    "_CompilableMetricsCombiner": lambda *leaf: Together(_configured(*leaf)),
    "_KerasCompiledMetricsCombiner": _Compiled,
}
