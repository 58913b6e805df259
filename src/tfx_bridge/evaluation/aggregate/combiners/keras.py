"""Keras's metrics and losses, on whole batches of `Examples`."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfx_bridge.compat.combiners import keras_mask
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.accumulator import CellByCell, Results, Sums
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.aggregate.groups import Groups
from tfx_bridge.evaluation.aggregate.pairing import Pairing, Pairs, row_sums
from tfx_bridge.metrics import ratio
from tfx_bridge.metrics.share import Share

_SPLIT_EXAMPLES = 4
# The most that ties beyond Keras's first and last thresholds may be able to move an AUC.
_COARSEST_AUC = 0.1


def _pairs(pairing: Pairing, batch: Examples) -> Pairs:
    """With micro averaging, each score is an example of its own."""
    if pairing.aggregation_type and pairing.aggregation_type.micro_average:
        return Pairs(*(each.reshape(-1, 1) for each in pairing.flat(batch)))
    return pairing.whole(batch)


@dataclasses.dataclass(frozen=True)
class KerasMean(Sums):
    """The weighted mean of a function of each example. It is called once, for all the slices."""

    key: Any
    function: Callable[[tf.Tensor, tf.Tensor], Any]
    pairing: Pairing
    dtype: str = "float32"
    is_sum: bool = False
    is_root: bool = False
    is_share: bool = False

    def terms(self, batch: Examples) -> list[np.ndarray]:
        label, prediction, weight = _pairs(self.pairing, batch)
        dtype = "float64" if np.float64 in (label.dtype, prediction.dtype) else self.dtype
        result = self.function(tf.cast(label, dtype), tf.cast(prediction, dtype))
        values = np.asarray(result, float)
        values = values[:, None] if values.ndim == 1 else values
        weight = weight.astype(float)[(..., *[None] * (values.ndim - weight.ndim))]
        weight = np.broadcast_to(weight, values.shape)
        if (mask := keras_mask(result)) is not None:
            weight = weight * np.reshape(mask, values.shape)
        return [row_sums(each.reshape(len(batch), -1)) for each in (values * weight, weight)]

    def values(self, *totals: float) -> Results:
        total, weight = totals
        mean = Share(ratio(total, weight), weight) if self.is_share else ratio(total, weight)
        return {self.key: total if self.is_sum else mean**0.5 if self.is_root else mean}


class _State(NamedTuple):
    variables: list[np.ndarray]
    example: Pairs  # From which a new metric makes its variables.


@dataclasses.dataclass(frozen=True)
class KerasState(CellByCell):
    """Any Keras metric. `fresh` gives it as it is before any batch.

    Attributes:
        as_in_tfma: Its weights are passed by position, and as a column.
        merges_itself: `merge_state` joins two states, in place of adding their variables.
        is_checked: Nothing says that its states can be merged, so every batch tests that.
    """

    key: Any
    fresh: Callable[[], Any]
    pairing: Pairing
    as_in_tfma: bool = True
    merges_itself: bool = False
    is_checked: bool = False

    def add(self, batch: Examples, groups: Groups) -> list[dict[int, Any]]:
        pairs = _pairs(self.pairing, batch)
        if self.is_checked:
            self._check_merges(pairs)
        return super().add(
            pairs, groups.spread(np.full(len(batch), len(pairs.label) // len(batch)))
        )

    def state_maker(self, batch: Pairs) -> Callable[[np.ndarray], _State]:
        return lambda members: self._state(batch.take(members))

    def join(self, first: _State, second: _State) -> _State:
        if not self.merges_itself:
            pairs = zip(first.variables, second.variables, strict=True)
            return first._replace(variables=[np.asarray(a + b) for a, b in pairs])
        metric = self._restored(first)
        metric.merge_state([self._restored(second)])
        return first._replace(variables=variables_of(metric))

    def values(self, state: _State | None) -> Results:
        results = _results(self._restored(state)) if state else {"": float("nan")}
        return {self.key._replace(name=self.key.name + k): v for k, v in results.items()}

    def _state(self, pairs: Pairs) -> _State:
        return _State(variables_of(self._updated(pairs)), pairs.take(np.arange(1)))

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
        state, direct = _State(variables_of(metric), pairs.take(np.arange(1))), _results(metric)
        twice = self._state(pairs.take(np.arange(2 * rows) % rows))
        compared = [
            *zip(self.join(state, state).variables, twice.variables, strict=True),
            *zip(_results(self._restored(state)).values(), direct.values(), strict=True),
        ]
        # Float32 sums differ with the order of their terms.
        atol = 1e-5 * min(rows, 1000)
        if not (all(_are_close(*pair, 1e-2, atol) for pair in compared) and self._splits(pairs)):
            raise BridgeError(
                f"{type(metric).__name__} cannot be computed in batches: the states of two batches "
                "do not add up to the state of both. Keep only sums in its variables, define "
                "merge_state(metrics), or write it as a tfx_bridge.metrics.Metric."
            )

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


def variables_of(metric: Any) -> list[np.ndarray]:
    return [np.asarray(variable).astype(float) for variable in metric.variables]


def _results(metric: Any) -> dict[str, Any]:
    """By what follows the metric's name, which is nothing unless its result is a dict."""
    result = metric.result()
    named = {f"/{k}": v for k, v in result.items()} if isinstance(result, dict) else {"": result}
    return {name: value_of(metric, value) for name, value in named.items()}


def is_built_in(metric: Any) -> bool:
    return type(metric).__module__.partition(".")[0] in ("keras", "tf_keras")


def value_of(metric: Any, result: Any) -> Any:
    """Keras gives 0 for a share of nothing, and 0.5 for scores that are all near 0 or 1."""
    value: Any = np.array(result)[()]
    kind = type(metric).__name__
    if value.ndim or not is_built_in(metric):
        return value
    if kind == "AUC":
        hits, alarms = np.asarray(metric.true_positives), np.asarray(metric.false_positives)
        with np.errstate(all="ignore"):
            steps = np.diff(hits / hits[0], axis=0) * np.diff(alarms / alarms[0], axis=0)
        tied = steps[0] + steps[-1]
        is_set = len(hits) != 200  # The default number of thresholds.
        is_known = (tied / 2 <= (1 if is_set else _COARSEST_AUC)).all()
        size = min(hits[0].min(), alarms[0].min())
        return Share(value, size, is_count=False) if is_known else math.nan
    if kind in ("Precision", "Recall") or kind.endswith("Accuracy"):
        variables = variables_of(metric)
        size = np.sum(variables if kind in ("Precision", "Recall") else variables[-1])
        return Share(value if size else math.nan, size)
    return value


def reset(metric: Any) -> Any:
    # Keras 2's older name is the one that TFMA calls, and that old subclasses define.
    getattr(metric, "reset_states", metric.reset_state)()
    return metric
