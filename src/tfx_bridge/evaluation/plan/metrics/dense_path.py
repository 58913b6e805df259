"""The dense fallback: any TFMA or Keras metric sees each counted position as one example."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from google.protobuf import json_format

from tfx_bridge.compat import analysis
from tfx_bridge.errors import BridgeError, brief_message
from tfx_bridge.evaluation.plan.metrics import keras_metrics
from tfx_bridge.evaluation.plan.metrics.fast_path import FastPath, TakeScoredRows
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.metrics import Need
from tfx_bridge.metrics.by_class import multi_hot
from tfx_bridge.metrics.outcomes import Outcomes

# TFMA buffers the inputs of Keras metrics for each slice. These bound the buffer in bytes.
_MOST_BUFFERED = 8 * 2**20
_MOST_BUFFERED_BETWEEN_ELEMENTS = 2**16
# TFMA drops metrics whose names start so before it writes.
_COUNTED = "_counted_positions"
_TOKEN_COUNT = {"module": "tfx_bridge.metrics", "class_name": "TokenCount", "arguments": {}}


class DensePath(tfma.metrics.Metric):
    """Stands in for the one metric of `spec` in the config that TFMA runs.

    For a label of one class a position, `label_ids` and `predicted_ids` give it ids in place of
    one-hot labels and of scores.
    """

    def __init__(
        self, name: str, spec: str, label_ids: bool = False, predicted_ids: bool = False
    ) -> None:
        forms = {"label_ids": label_ids, "predicted_ids": predicted_ids}
        super().__init__(_computations, name=name, spec=spec, **forms)

    @property
    def compute_confidence_interval(self) -> bool:
        config = parse_spec(self.kwargs["spec"]).metrics[0]
        metric = analysis.metric_instance(keras_metrics.adapted(config))
        return getattr(metric, "compute_confidence_interval", True)


class PositionByPosition(beam.CombineFn):
    """Feeds a stock computation. The accumulator is its own, and the bytes it may be buffering."""

    def __init__(self, computation: Any, config: Any, label_ids: bool, predicted_ids: bool) -> None:
        self.class_name = config.class_name
        self.wants_features = any(map(_wants_features, computation.preprocessors))
        self.wants_logits = bool(analysis.metric_arguments(config).get("from_logits"))
        self._label_ids, self._predicted_ids = label_ids, predicted_ids
        self._key = computation.keys[0]
        self._combiner = computation.combiner
        self._preprocessors = computation.preprocessors

    def setup(self) -> None:
        self._combiner.setup()
        for preprocessor in self._preprocessors:
            preprocessor.setup()

    def create_accumulator(self) -> tuple[Any, int]:
        return self._combiner.create_accumulator(), 0

    def add_input(self, accumulator: tuple[Any, int], rows: ScoredRows) -> tuple[Any, int]:
        inner, buffered = accumulator
        outcomes = rows.head(self._key.model_name, self._key.output_name)
        if not self._key.example_weighted and (outcomes.mask != 1).any():
            raise BridgeError(
                f"{self.class_name} is unweighted, so it cannot follow a mask that holds "
                "fractions. Make the mask 0 or 1, and give weights as example_weight_key."
            )
        position_bytes = 8 * outcomes.scores.shape[1]
        for extracts in self._positions(rows, outcomes):
            with _explained(self.class_name):
                inner = self._combiner.add_inputs(inner, self._preprocess(extracts))
            buffered += position_bytes
            if buffered > _MOST_BUFFERED:
                inner, buffered = self.compact((inner, buffered))
        if buffered > _MOST_BUFFERED_BETWEEN_ELEMENTS:
            return self.compact((inner, buffered))
        return inner, buffered

    def merge_accumulators(self, accumulators: Iterable[tuple[Any, int]]) -> tuple[Any, int]:
        # TFMA's errors, cross-entropies and flip counts add the first one twice, so it is empty.
        parts = [self._combiner.create_accumulator(), *(inner for inner, _ in accumulators)]
        with _explained(self.class_name):
            return self._combiner.merge_accumulators(parts), 0

    def compact(self, accumulator: tuple[Any, int]) -> tuple[Any, int]:
        with _explained(self.class_name):
            return self._combiner.compact(accumulator[0]), 0

    def extract_output(self, accumulator: tuple[Any, int]) -> Any:
        with _explained(self.class_name):
            return self._combiner.extract_output(accumulator[0])

    def teardown(self) -> None:
        self._combiner.teardown()

    def _positions(self, rows: ScoredRows, outcomes: Outcomes) -> Iterator[dict[str, Any]]:
        model, output = self._key.model_name, self._key.output_name
        column = Need.LOGITS if self.wants_logits else Need.SCORES
        # Metrics that compare models need every model's scores for the same position.
        heads = {name: rows.head(name, output) for name in rows.outcomes}
        scores = {
            name: head.columns[column]
            for name, head in heads.items()
            if np.array_equal(head.counted, outcomes.counted)
        }
        if self._predicted_ids and outcomes.label.ndim == 1:
            scores = {name: each.argmax(axis=1)[:, None] for name, each in scores.items()}
        weights = outcomes.weights(True).astype(np.float32)
        for position, row in enumerate(outcomes.row):
            label = dense_label(outcomes, position, as_id=self._label_ids)
            # Copies, so that a buffered position does not keep its whole step alive.
            predictions = {
                name: nest(output, each[position].copy()) for name, each in scores.items()
            }
            yield {
                **(rows.row_extracts[row] if rows.row_extracts else {}),
                tfma.LABELS_KEY: nest(model, nest(output, label)),
                tfma.PREDICTIONS_KEY: predictions if model else predictions[model],
                tfma.EXAMPLE_WEIGHTS_KEY: nest(model, nest(output, weights[position, None].copy())),
            }

    def _preprocess(self, extracts: dict[str, Any]) -> list[Any]:
        if all(map(_is_standard, self._preprocessors)):
            return [tfma.metrics.StandardMetricInputs(extracts)]
        results = [extracts]
        for preprocessor in self._preprocessors:
            results = [new for each in results for new in preprocessor.process(copy.copy(each))]
        return results


def dense_label(outcomes: Outcomes, position: int, *, as_id: bool = False) -> np.ndarray:
    label = outcomes.label[position]
    if label.dtype.kind == "f":
        return label.copy()
    if as_id and label.ndim == 0:
        return np.array([label], np.int64)
    return multi_hot(label.reshape(1, -1), outcomes.scores.shape[1])[0]


def nest(name: str, value: Any) -> Any:
    """TFMA keys a value by model or output name only where there is a name."""
    return {name: value} if name else value


@contextlib.contextmanager
def _explained(class_name: str) -> Iterator[None]:
    """TFMA's and TensorFlow's errors print whole batches."""
    try:
        yield
    except (BridgeError, MemoryError):
        raise
    except Exception as error:
        raise BridgeError(
            f"{class_name} cannot be computed on these labels and scores: {brief_message(error)} "
            "Check its arguments, and the label's encoding."
        ) from None


def _is_standard(preprocessor: Any) -> bool:
    return isinstance(getattr(preprocessor, "include_filter", None), Mapping)


def _wants_features(preprocessor: Any) -> bool:
    usual = {tfma.LABELS_KEY, tfma.PREDICTIONS_KEY, tfma.EXAMPLE_WEIGHTS_KEY}
    return not _is_standard(preprocessor) or not usual.issuperset(preprocessor.include_filter)


def parse_spec(spec: str) -> Any:
    return json_format.Parse(spec, analysis.config_pb2.MetricsSpec())


def _computations(
    name: str,
    spec: str,
    label_ids: bool,
    predicted_ids: bool,
    eval_config: Any,
    schema: Any,
    output_names: list[str],
    class_weights: Any,
    example_weighted: bool,
) -> list[Any]:
    computations = []
    # One output at a time: outputs have different positions, and TFMA would combine them.
    for output_name in output_names:
        inner, config = parse_spec(spec), parse_spec(spec).metrics[0]
        inner.metrics[0].CopyFrom(keras_metrics.adapted(config))
        inner.output_names[:] = [output_name] if output_name else []
        inner.example_weights.weighted = example_weighted
        inner.example_weights.unweighted = not example_weighted
        counts = FastPath(_COUNTED, _TOKEN_COUNT).computations(
            model_names=inner.model_names, output_names=[output_name], sub_keys=[None]
        )
        computations += counts
        for computation in analysis.metric_computations([inner], eval_config, schema):
            if isinstance(computation, tfma.metrics.MetricComputation):
                parts = [computation.combiner, *computation.preprocessors]
                identity = [getattr(part, "name", type(part).__name__) for part in parts]
                computation = tfma.metrics.MetricComputation(
                    computation.keys,
                    [TakeScoredRows(name=repr(identity))],
                    PositionByPosition(computation, config, label_ids, predicted_ids),
                )
            elif isinstance(computation, tfma.metrics.DerivedMetricComputation):
                keys = [count.keys[0] for count in counts]
                result = functools.partial(_derive, computation.result, keys, config.class_name)
                computation = type(computation)(computation.keys, result)
            computations.append(computation)
    return computations


def _derive(result: Callable[[dict], dict], counts: list[Any], name: str, metrics: dict) -> dict:
    """Some stock metrics crash on a slice in which nothing counts. It gets no value instead."""
    with _explained(name):
        return result(metrics) if all(metrics.get(key, 1) > 0 for key in counts) else {}
