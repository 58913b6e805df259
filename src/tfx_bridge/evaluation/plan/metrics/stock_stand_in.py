"""Presents a TFMA or Keras metric with the counted positions, or whole rows, as its examples."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow_model_analysis as tfma
from google.protobuf import json_format

from tfx_bridge.compat import analysis
from tfx_bridge.errors import BridgeError, brief_message
from tfx_bridge.evaluation.plan.metrics import keras_metrics
from tfx_bridge.evaluation.plan.metrics.own_stand_in import OwnStandIn, check_rows_count
from tfx_bridge.evaluation.plan.metrics.views import TO_DECLARE_LEVEL, Rows, View
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.evaluation.tally.groups import Groups
from tfx_bridge.evaluation.tally.leaves import histograms, tally_for
from tfx_bridge.evaluation.tally.leaves.keras import Feed, KerasTally
from tfx_bridge.evaluation.tally.leaves.one_by_one import OneByOne
from tfx_bridge.evaluation.tally.tally import Tally, Values
from tfx_bridge.metrics import Need

# TFMA drops metrics whose names start so before it writes.
_COUNTED = "_counted_positions"
_TOKEN_COUNT = {"module": "tfx_bridge.metrics", "class_name": "TokenCount", "arguments": {}}


class StockStandIn(tfma.metrics.Metric):
    """Stands in for the one metric of `spec` in the config that TFMA runs.

    For a label of one class a position, `label_ids` and `predicted_ids` give it ids in place of
    one-hot labels and of scores. `rows` has the `Rows` of each head that it gets whole rows of.
    For the heads in `unsettled`, its level is not known.
    """

    def __init__(self, name: str, spec: str, **forms: Any) -> None:
        usual = {"label_ids": False, "predicted_ids": False, "rows": {}, "unsettled": []}
        super().__init__(_computations, name=name, spec=spec, forms=usual | forms)

    @property
    def compute_confidence_interval(self) -> bool:
        config = parse_spec(self.kwargs["spec"]).metrics[0]
        metric = analysis.metric_instance(keras_metrics.adapted(config))
        return getattr(metric, "compute_confidence_interval", True)


class OnPositions(Tally):
    """Feeds one leaf of the metric `config`. A slice in which nothing counts has no state."""

    def __init__(self, leaf: Any, config: Any, forms: dict[str, Any]) -> None:
        self.class_name, self._key = config.class_name, leaf.keys[0]
        self.inner = tally_for(leaf) or OneByOne(leaf)
        self.features, self.wants_features = self.inner.features, self.inner.wants_features
        column = (
            Need.LOGITS if analysis.metric_arguments(config).get("from_logits") else Need.SCORES
        )
        model, output = self._key.model_name, self._key.output_name
        # A model's only head has no name, whichever output a metric names.
        rows = forms["rows"].get(output) or forms["rows"].get("")
        rows = rows and Rows(**rows | {"shape": tuple(rows["shape"])})
        ids, is_weighted = (forms["label_ids"], forms["predicted_ids"]), self._key.example_weighted
        self._view = View(model, output, column, *ids, rows, is_weighted or not rows)
        if rows and isinstance(self.inner, KerasTally):
            # The weights mark the padding, whether or not there are example weights.
            reading = dataclasses.replace(self.inner.feed.reading, example_weighted=True)
            self.inner = dataclasses.replace(self.inner, feed=Feed(reading))
        self._is_unsettled = not {output, ""}.isdisjoint(forms["unsettled"])

    def add_up(self, batch: ScoredRows, groups: Groups) -> list[Any]:
        outcomes = self._view.head(batch)
        if not self._key.example_weighted and (outcomes.mask != 1).any():
            raise BridgeError(
                f"{self.class_name} is unweighted, so it cannot follow a mask that holds "
                "fractions. Make the mask 0 or 1, and give weights as example_weight_key."
            )
        if self._is_unsettled and (outcomes.counted > 1).any():
            raise BridgeError(
                f"{self.class_name} may take single positions or whole rows, and only later rows "
                f"have several labels. To say which, {TO_DECLARE_LEVEL}"
            )
        if batch.query_rows:
            check_rows_count(outcomes)
        states = [None] * groups.slices
        if not outcomes.counted.any():
            return states
        if self._view not in batch.views:
            batch.views[self._view] = self._view.of(batch)
        for counts, examples in batch.views[self._view]:
            own = groups if counts is None else groups.spread(counts)
            if (sizes := own.sizes().sum(axis=1)).any():
                with _explained(self.class_name):
                    new = self.inner.add_up(examples, own)
                filled = (state if size else None for state, size in zip(new, sizes, strict=True))
                states = list(map(self.merge, states, filled))
        return states

    def merge(self, first: Any, second: Any) -> Any:
        if first is None or second is None:
            return second if first is None else first
        with _explained(self.class_name):
            return self.inner.merge(first, second)

    def samples(self, state: Any, left_out: Sequence[int]) -> list[Values]:
        if state is None:
            return [{}] * (1 + len(left_out))
        with _explained(self.class_name):
            return self.inner.samples(state, left_out)


@contextlib.contextmanager
def _explained(class_name: str) -> Iterator[None]:
    """TFMA's and TensorFlow's errors print whole batches."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, BridgeError) and str(error).startswith(class_name):
            raise
        raise BridgeError(
            f"{class_name} cannot be computed on these labels and scores: {brief_message(error)} "
            "Check its arguments, and the label's encoding."
        ) from None


def parse_spec(spec: str) -> Any:
    return json_format.Parse(spec, analysis.config_pb2.MetricsSpec())


def computations_of(spec: Any, config: Any) -> list[Any]:
    """Returns TFMA's computations for a spec that holds a stand-in."""
    outer = type(spec)()
    outer.CopyFrom(spec)
    # A stand-in does its own averaging over classes.
    if outer.aggregate.macro_average or outer.aggregate.weighted_macro_average:
        outer.ClearField("aggregate")
    computations = analysis.metric_computations([outer], config)
    return [_if_all_outputs_count(each, spec) for each in computations]


def _if_all_outputs_count(computation: Any, spec: Any) -> Any:
    """An average over outputs has no value in a slice where one of them has none."""
    is_derived = isinstance(computation, tfma.metrics.DerivedMetricComputation)
    if not (spec.output_weights and is_derived) or any(key.output_name for key in computation.keys):
        return computation
    parts = [computation.keys[0]._replace(output_name=name) for name in spec.output_weights]

    def result(values: Values) -> Values:
        return computation.result(values) if values.keys() >= set(parts) else {}

    return type(computation)(computation.keys, result)


def _computations(
    name: str,
    spec: str,
    forms: dict[str, Any],
    eval_config: Any,
    schema: Any,
    output_names: list[str],
    class_weights: Any,
    example_weighted: bool,
) -> list[Any]:
    computations: list[Any] = []
    # One output at a time: outputs have different positions, and TFMA would combine them.
    for output_name in output_names:
        inner, config = parse_spec(spec), parse_spec(spec).metrics[0]
        inner.metrics[0].CopyFrom(keras_metrics.adapted(config))
        inner.output_names[:] = [output_name] if output_name else []
        inner.example_weights.weighted = example_weighted
        inner.example_weights.unweighted = not example_weighted
        counts = OwnStandIn(_COUNTED, _TOKEN_COUNT).computations(
            model_names=inner.model_names, output_names=[output_name], sub_keys=[None]
        )
        counts = [] if inner.query_key else counts
        computations += counts
        for computation in analysis.metric_computations([inner], eval_config, schema):
            if isinstance(computation, tfma.metrics.MetricComputation):
                parts = [computation.combiner, *computation.preprocessors]
                identity = [getattr(part, "name", type(part).__name__) for part in parts]
                computation = tfma.metrics.MetricComputation(
                    computation.keys,
                    # TFMA tells leaves apart by their preprocessors' names too.
                    [tfma.metrics.Preprocessor(repr(identity))],
                    OnPositions(computation, config, forms),
                )
            elif isinstance(computation, tfma.metrics.DerivedMetricComputation):
                keys = [count.keys[0] for count in counts]
                result = histograms.quicker(computation).result
                result = functools.partial(_derive, result, keys, config.class_name)
                computation = type(computation)(computation.keys, result)
            computations.append(computation)
    return computations


def _derive(result: Callable[[dict], dict], counts: list[Any], name: str, metrics: dict) -> dict:
    """Some stock metrics crash on a slice in which nothing counts. It gets no value instead."""
    with _explained(name):
        return result(metrics) if all(metrics.get(key, 1) > 0 for key in counts) else {}
