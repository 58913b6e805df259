"""`Binding`: one metric of the config, tied to the head that it reads and the keys it writes."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.metrics import Direction, Need


@dataclasses.dataclass(frozen=True)
class SampledHead:
    """One of the candidate's heads, with the labels of the first rows."""

    head: Head
    targets: Targets
    is_inferred: bool
    has_integer_label: bool
    output: tf.TensorSpec

    @property
    def label(self) -> ResolvedLabelTransform:
        return self.head.label

    @property
    def is_sequence(self) -> bool:
        """Whether a row may have several positions."""
        may_grow = self.targets.is_ragged and (self.output.shape.rank or 0) > 2
        return may_grow or math.prod(self.targets.shape) > 1

    @property
    def has_rival_classes(self) -> bool:
        return self.label.encoding == "one_hot" or self.targets.are_one_hot

    @property
    def centre(self) -> float:
        """The labels' mean, if they lie far from 0 for their spread."""
        values = self.targets.values[self.targets.mask != 0].astype(float)
        values = self.head.scaling.undo(values) if self.head.scaling else values
        is_far = values.size and abs(values.mean()) > 100 * values.std()
        return float(np.round(values.mean())) if is_far else 0.0

    @property
    def has_one_value(self) -> bool:
        return not self.is_sequence and self.targets.values[:1].size <= 1


@dataclasses.dataclass(frozen=True)
class Binding:
    """`spec` is the `MetricsSpec` as it was given, but with only this metric.

    Attributes:
        name: The metric's, which its `MetricConfig`'s thresholds are for.
        needs: What it reads, by head name.
        meaning: Equal for two bindings only if they compute the same.
        is_exact: It gets no interval, as a count does not.
    """

    spec: Any
    name: str
    keys: Sequence[Any]
    needs: dict[str, Need]
    meaning: Any
    is_exact: bool

    @property
    def says_logits(self) -> bool:
        return bool(metric_arguments(self.spec.metrics[0]).get("from_logits"))

    def direction_of(self, key: Any) -> Direction:
        return Direction.NEITHER

    @property
    def why_nan(self) -> str:
        """A sentence for the verdict, where the metric is NaN."""
        return "It is undefined there, as a share of nothing is."

    @property
    def number_keys(self) -> Sequence[Any]:
        """The keys that a threshold can be for."""
        return self.keys


def one_metric(spec: Any, metric: Any) -> Any:
    """Returns a copy of a `MetricsSpec` with this metric alone, and no thresholds by name."""
    single = type(spec)()
    single.CopyFrom(spec)
    for field in ("metrics", "thresholds", "per_slice_thresholds", "cross_slice_thresholds"):
        single.ClearField(field)
    single.metrics.append(metric)
    return single
