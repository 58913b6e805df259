"""Lets TFMA's extractors run the models, for `module_file` hooks and models of other types."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from tfx_bsl.public import tfxio

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.model_planning import choose_output
from tfx_bridge.evaluation.planning import Plan
from tfx_bridge.evaluation.scoring import Extracted, Model

_KEPT = (tfma.INPUT_KEY, tfma.FEATURES_KEY, tfma.constants.TRANSFORMED_FEATURES_KEY)


def run_extractors(blocks: Any, plan: Plan) -> Any:
    """Turns blocks of records into pairs of a block and what the extractors found for it."""
    job = plan.job
    reader = tfxio.TFExampleBeamRecord(
        "tfrecords", ["Evaluator"], job.schema, raw_record_column_name=tfma.ARROW_INPUT_COLUMN
    )
    adapter_config = reader.TensorAdapterConfig() if job.schema else None
    extractors = (job.custom_extractors or tfma.default_extractors)(
        eval_shared_model=_shared_models(plan),
        eval_config=plan.config,
        tensor_adapter_config=adapter_config,
    )
    extracts = (
        blocks
        | "Unblock" >> beam.FlatMap(iter)
        | "ToArrow" >> reader.BeamSource(batch_size=plan.step_rows)
        | "ToExtracts" >> tfma.BatchedInputsToExtracts()
    )
    for extractor in extractors:
        extracts |= extractor.stage_name >> extractor.ptransform
    return (
        extracts
        | "Block" >> beam.BatchElements(plan.step_rows, plan.step_rows)
        | "Collect" >> beam.FlatMap(_collect, models=plan.scorer.models)
    )


def _shared_models(plan: Plan) -> Any:
    job = plan.job
    load = job.custom_eval_shared_model or tfma.default_eval_shared_model
    files = (
        (spec, job.baseline if spec.is_baseline else job.model) for spec in plan.config.model_specs
    )
    models = [
        load(
            eval_saved_model_path=model.path,
            model_name=spec.name,
            eval_config=plan.config,
            add_metrics_callbacks=None,
        )
        for spec, model in files
        if model
    ]
    return models[0] if len(models) == 1 else models


def _collect(
    rows: Sequence[dict[str, Any]], models: Sequence[Model]
) -> Iterator[tuple[list[bytes], Extracted]]:
    for key in (tfma.INPUT_KEY, tfma.PREDICTIONS_KEY, tfma.SLICE_KEY_TYPES_KEY):
        if key not in rows[0]:
            raise unknown_name("What custom_extractors must leave", key, "extracts", rows[0])
    found = [(row, [_find(row, model, len(models)) for model in models]) for row in rows]
    # Sequences from different batches are padded to different lengths.
    for _, group in itertools.groupby(found, key=lambda each: _shapes(each[1])):
        extracts, values = zip(*group, strict=True)
        scores: dict[str, dict[str, Any]] = {model.name: {} for model in models}
        weights: dict[str, dict[str, Any]] = {model.name: {} for model in models}
        for index, model in enumerate(models):
            for position, head in enumerate(model.heads):
                head_scores, head_weights = zip(
                    *(row[index][position] for row in values), strict=True
                )
                scores[model.name][head.output] = np.stack(head_scores)
                has_weights = head_weights[0] is not None
                weights[model.name][head.name] = np.stack(head_weights) if has_weights else None
        kept = [
            {k: row[k] for k in (*_KEPT, tfma.SLICE_KEY_TYPES_KEY) if k in row} for row in extracts
        ]
        records = [np.asarray(row[tfma.INPUT_KEY], object).item() for row in extracts]
        yield records, Extracted(scores, weights, kept)


def _find(row: dict[str, Any], model: Model, model_count: int) -> list[tuple[Any, Any]]:
    """Returns each head's scores and weight in one row's extracts."""
    predictions, weights = row[tfma.PREDICTIONS_KEY], row.get(tfma.EXAMPLE_WEIGHTS_KEY)
    if model_count > 1:
        predictions = predictions[model.name]
        weights = weights.get(model.name) if isinstance(weights, Mapping) else weights
    found = []
    for head in model.heads:
        scores = predictions
        if isinstance(scores, Mapping):
            scores = scores[choose_output(head.output, scores, "the extractors' predictions")]
        elif len(model.heads) > 1:
            raise BridgeError("There are several labels, but the extractors give one prediction.")
        weight = weights.get(head.name) if isinstance(weights, Mapping) else weights
        has_weight = weight is not None and np.asarray(weight).dtype != object
        found.append((np.asarray(scores), np.asarray(weight) if has_weight else None))
    return found


def _shapes(values: list[list[tuple[Any, Any]]]) -> list[Any]:
    return [getattr(value, "shape", None) for model in values for head in model for value in head]
