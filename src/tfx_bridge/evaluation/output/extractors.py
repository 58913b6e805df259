"""Lets TFMA's extractors run the models, for `custom_extractors` and models of other types."""

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.blocks.block import Extracted
from tfx_bridge.evaluation.plan.outputs import choose_among
from tfx_bridge.evaluation.plan.plan import Plan
from tfx_bridge.evaluation.plan.slices import is_beyond_tfma
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.rows import Records

_FEATURES = (tfma.FEATURES_KEY, tfma.constants.TRANSFORMED_FEATURES_KEY)
_KEPT = (tfma.INPUT_KEY, tfma.SLICE_KEY_TYPES_KEY, *_FEATURES)


def run_extractors(blocks: Any, plan: Plan) -> Any:
    """Turns blocks of records into new ones, each with what the extractors found for it."""
    job, shared = plan.job, [each.shared for each in plan.opened if each.shared]
    reader = job.examples.format.tfxio(job.schema, tfma.ARROW_INPUT_COLUMN)
    adapter_config = reader.TensorAdapterConfig() if job.schema else None
    config = copy.deepcopy(plan.config)
    for spec in (s for s in plan.config.slicing_specs if is_beyond_tfma(s, job.options.buckets)):
        config.slicing_specs.remove(spec)
    extractors = (job.custom_extractors or tfma.default_extractors)(
        eval_shared_model=shared[0] if len(shared) == 1 else shared,
        eval_config=config,
        tensor_adapter_config=adapter_config,
    )
    extracts = (
        blocks
        | "Unblock" >> beam.FlatMap(lambda rows: rows.records)
        | "ToArrow" >> reader.BeamSource(batch_size=plan.step_rows)
        | "ToExtracts" >> tfma.BatchedInputsToExtracts()
    )
    for extractor in extractors:
        extracts |= extractor.stage_name >> extractor.ptransform
    return (
        extracts
        | "Block" >> beam.BatchElements(plan.step_rows, plan.step_rows)
        | "Collect" >> beam.FlatMap(_collect, plan.scorer.models, job.examples.format)
    )


def _collect(
    rows: Sequence[dict[str, Any]], models: Sequence[EvaluatedModel], format: ExampleFormat
) -> Iterator[tuple[Any, Extracted]]:
    for key in (tfma.INPUT_KEY, tfma.PREDICTIONS_KEY, tfma.SLICE_KEY_TYPES_KEY):
        if key not in rows[0]:
            raise unknown_name("What custom_extractors must leave", key, "extracts", rows[0])
    heads = [(model, head) for model in models for head in model.heads]
    found = [(row, [_find(row, *each, len(models) > 1) for each in heads]) for row in rows]
    # Sequences from different batches are padded to different lengths.
    for _, group in itertools.groupby(
        found, lambda f: [np.shape(v) for pair in f[1] for v in pair]
    ):
        extracts, values = zip(*group, strict=True)
        block = Extracted({}, {}, [{k: row[k] for k in _KEPT if k in row} for row in extracts])
        for (model, head), pairs in zip(heads, zip(*values, strict=True), strict=True):
            scores, weights = zip(*pairs, strict=True)
            block.outputs.setdefault(model.name, {})[head.output] = np.stack(scores)
            if weights[0] is not None:
                block.weights[model.name, head.name] = np.stack(weights)
        records = [np.asarray(row[tfma.INPUT_KEY], object).item() for row in extracts]
        yield Records(format, records, np.zeros(0, int)), block


def _find(
    row: dict[str, Any], model: EvaluatedModel, head: Head, by_model: bool
) -> tuple[Any, Any]:
    """Returns a head's scores and weight in one row's extracts."""
    scores, weight = row[tfma.PREDICTIONS_KEY], row.get(tfma.EXAMPLE_WEIGHTS_KEY)
    scores = scores[model.name] if by_model else scores
    if isinstance(scores, Mapping):
        scores = scores[choose_among(head.output, scores, "the extractors' predictions")]
    elif len(model.heads) > 1:
        raise BridgeError("There are several labels, but the extractors give one prediction.")
    for name in (model.name, head.name) if by_model else (head.name,):
        weight = weight.get(name) if isinstance(weight, Mapping) else weight
    return np.asarray(scores), None if np.asarray(weight).dtype == object else np.asarray(weight)
