"""Makes the `Plan` of a whole job: its config, metrics, models, slices and batch sizes."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan import dense_cost, eval_config
from tfx_bridge.evaluation.plan.metrics.rewriting import MetricPlan, plan_metrics
from tfx_bridge.evaluation.plan.model_plan import ModelPlanner, PlannedModel
from tfx_bridge.evaluation.score import slicing
from tfx_bridge.evaluation.score.scorer import Scorer

# A block's labels and outcomes take about 100 bytes a position.
_MOST_BLOCK_POSITIONS = 2**16
_MODEL_TYPES_RUN_HERE = ("", tfma.TF_GENERIC, tfma.TF_KERAS)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A checked job."""

    job: Job
    config: Any  # The user's, with TFMA's defaults and the slices that it implies.
    metrics: MetricPlan
    scorer: Scorer
    block_rows: int
    step_rows: int  # About how many rows' scores fit the budget.
    tfma_runs_models: bool  # Hooks, TFLite, TF.js and SQL slices need TFMA's own extractors.
    notes: Sequence[str]  # What a reader of the results should know.


def make_plan(job: Job) -> Plan:
    config = eval_config.with_defaults(job)
    for metric in (metric for spec in config.metrics_specs for metric in spec.metrics):
        dense_cost.check_square_state(metric, job.max_batch_bytes)
    metrics = plan_metrics(config, job.labels)
    eval_config.add_implied_slices(metrics.config)
    del config.slicing_specs[:]
    config.slicing_specs.extend(metrics.config.slicing_specs)
    for split, source in job.splits.items():
        if not source.count_rows(1):
            raise BridgeError(f"Split {split!r} has no examples, so there is nothing to evaluate.")

    tfma_runs_models = bool(
        job.custom_extractors
        or job.custom_eval_shared_model
        or (
            job.model and any(s.model_type not in _MODEL_TYPES_RUN_HERE for s in config.model_specs)
        )
        or any(spec.slice_keys_sql for spec in config.slicing_specs)
    )
    planner = ModelPlanner(job, metrics, tfma_runs_models=tfma_runs_models)
    specs = sorted(config.model_specs, key=lambda spec: spec.is_baseline)
    planned = [planner.plan(spec) for spec in specs]
    _check_queries(config, planned[0])
    slicer = slicing.Slicer(_own_slicing_specs(job, config, planner, planned[0], tfma_runs_models))
    scorer = Scorer(
        [each.model for each in planned], slicer, job.max_batch_bytes, metrics.wants_features
    )
    dense_cost.check_dense_cost(metrics.dense_computations, planned, len(config.slicing_specs), job)

    positions = max(math.prod(targets.shape) for each in planned for targets in each.targets)
    feature_bytes = sum(each.sample.nbytes / len(each.sample.records) for each in planned)
    row_bytes = feature_bytes + np.mean([len(row) for row in planner.rows])
    block_rows = min(
        job.max_batch_bytes / 4 / max(1, row_bytes), _MOST_BLOCK_POSITIONS / max(1, positions)
    )
    score_bytes = 4 * positions * sum(width or 1000 for each in planned for width in each.widths)
    step_rows = min(block_rows, job.max_batch_bytes / max(1, score_bytes))
    block, step = (max(1, int(count)) for count in (block_rows, step_rows))
    return Plan(
        job, config, metrics, scorer, block, step, tfma_runs_models, _notes(job, planner, planned)
    )


def _own_slicing_specs(
    job: Job, config: Any, planner: ModelPlanner, candidate: PlannedModel, tfma_runs_models: bool
) -> list[config_pb2.SlicingSpec]:
    """Checks the slicing specs, and returns those that TFMA's extractors will not cover."""
    specs = [spec for spec in config.slicing_specs if not spec.slice_keys_sql]
    sample = candidate.sample
    if not job.custom_extractors:
        hint = ""
        if planner.graph and not planner.is_raw:
            hint = " To slice on a raw feature, pass the raw examples as examples=."
        eval_config.check_slices(specs, sample.for_slices.keys(), hint)
    if not tfma_runs_models:
        return specs
    needed = ((spec, set(slicing.slice_features(spec))) for spec in specs)
    return [
        spec
        for spec, names in needed
        if names - sample.stored.keys() and names <= sample.for_slices.keys()
    ]


def _check_queries(config: Any, candidate: PlannedModel) -> None:
    for key in {spec.query_key for spec in config.metrics_specs if spec.query_key}:
        if key not in candidate.sample.stored:
            raise unknown_name("The query_key", key, "stored features", candidate.sample.stored)
        if any(math.prod(targets.shape) > 1 for targets in candidate.targets):
            raise BridgeError("Metrics with a query_key need one label a row, not a sequence.")


def _notes(job: Job, planner: ModelPlanner, planned: Sequence[PlannedModel]) -> list[str]:
    if job.baseline is None or planner.graph is None:
        return []
    if job.baseline.transform_graph_uri is None:
        if planner.is_raw:
            return []
        return [
            "The baseline has no record of its transform graph. Its labels agree with the "
            "candidate's, but it was given features that the candidate's graph made."
        ]
    candidate, baseline = (each.model.heads for each in planned)
    return [
        f"The baseline has other classes for label {new.label.key!r} ({old.label.depth} against "
        f"{new.label.depth}). Each model is scored with its own vocabulary, and a smaller one "
        "makes the task easier."
        for new, old in zip(candidate, baseline, strict=True)
        if set(new.label.tokens) != set(old.label.tokens)
    ]
