"""Makes the `Plan` of a whole job: its config, metrics, models, slices and batch sizes."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan import class_names, eval_config, example_files, last_layers, trials
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.plan.found import Found
from tfx_bridge.evaluation.plan.metrics.rewriting import MetricPlan, plan_metrics
from tfx_bridge.evaluation.plan.model_plan import ModelPlanner, PlannedModel
from tfx_bridge.evaluation.score import slicing
from tfx_bridge.evaluation.score.predictions.logits import Logits, LogitsBesideProbabilities
from tfx_bridge.evaluation.score.runs import Model
from tfx_bridge.evaluation.score.scorer import MOST_POSITIONS, Scorer

# The most that TFMA itself would give a model at once.
_MOST_EXTRACTED_ROWS = 1000
_MODEL_TYPES_RUN_HERE = ("", tfma.TF_GENERIC, tfma.TF_KERAS)
_TAKEN_AS_LISTED = (
    "The baseline has no record of its class_names, and is taken to have the candidate's order."
)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A checked job."""

    job: Job
    config: Any  # The user's, with TFMA's defaults and the slices that it implies.
    metrics: MetricPlan
    scorer: Scorer
    block_rows: int
    block_bytes: int  # Of records. Parsed, they can take over ten times as much.
    step_rows: int  # For TFMA's extractors: about how many rows' scores fit the budget.
    tfma_runs_models: bool  # Hooks, TFLite, TF.js and SQL slices need TFMA's own extractors.
    notes: Sequence[str]  # What a reader of the results should know.


def make_plan(job: Job, found: Found) -> Plan:
    config = eval_config.with_defaults(job)
    for metric in (metric for spec in config.metrics_specs for metric in spec.metrics):
        trials.cost.check_square_state(metric, job.max_batch_bytes)
    metrics = plan_metrics(config, job.labels, found.single_values)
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
    job = example_files.with_checked_files(job)
    examples = ExampleFeatures(
        job, config, metrics.query_features, wants_all=metrics.wants_features
    )
    job = examples.job
    planner = ModelPlanner(job, metrics, examples, found, tfma_runs_models=tfma_runs_models)
    specs = sorted(config.model_specs, key=lambda spec: spec.is_baseline)
    planned = [planner.plan(spec) for spec in specs]
    for name in sorted(job.input_features.keys() - planner.input_names):
        known = "inputs of the signatures that are called here"
        raise unknown_name("An input in input_features", name, known, planner.input_names)
    for head in filter(class_names.has_all_names, planned[0].model.heads):
        class_names.check_named_classes(metrics, specs[0].name, head)
    _check_queries(job, metrics, planned[0])
    slicer = slicing.Slicer(_own_slicing_specs(job, config, examples, planned[0], tfma_runs_models))
    models = _on_equal_terms([each.model for each in planned])
    models = [last_layers.with_cuts(*each, job) for each in zip(models, planned, strict=True)]
    if not metrics.wants_features:
        models = _parsing_less(models, examples.named)
    scorer = Scorer(
        models, slicer, job.max_batch_bytes, metrics.wants_features, metrics.query_features
    )
    notes = [*job.notes, *examples.notes, *planner.notes, *_baseline_notes(job, examples, planned)]
    notes += _notes_on_short_rankings(metrics, planned)
    notes += trials.try_stock_metrics(metrics, planned, job)

    # The sample only tunes these for speed. Blocks and steps are cut by the bytes that they meet.
    positions = max(1, *(math.prod(targets.shape) for each in planned for targets in each.targets))
    row_bytes = max(1, sum(each.sample.nbytes // len(each.sample.records) for each in planned))
    block_rows = min(
        job.max_batch_bytes // 4 // row_bytes,
        MOST_POSITIONS // positions,
        *(model.source.rows_within(job.max_batch_bytes) for model in models),
    )
    score_bytes = 4 * positions * sum(width or 1000 for each in planned for width in each.widths)
    step_rows = min(block_rows, job.max_batch_bytes // score_bytes, _MOST_EXTRACTED_ROWS)
    sizes = (max(1, each) for each in (block_rows, job.max_batch_bytes // 8, step_rows))
    block_rows, block_bytes, step_rows = sizes
    return Plan(
        job,
        config,
        metrics,
        scorer,
        block_rows,
        block_bytes,
        step_rows,
        tfma_runs_models,
        list(dict.fromkeys(notes)),
    )


def _on_equal_terms(models: Sequence[Model]) -> list[Model]:
    """Where only one model gives logits, they are scored as the probabilities that they give."""
    by_model = [list(model.heads) for model in models]
    for index, heads in enumerate(zip(*by_model, strict=True)):
        with_logits = [at for at, head in enumerate(heads) if isinstance(head.prediction, Logits)]
        if any(head.prediction.meaning in ("probabilities", "values") for head in heads):
            for at in with_logits:
                prediction = LogitsBesideProbabilities(**vars(heads[at].prediction))
                by_model[at][index] = dataclasses.replace(heads[at], prediction=prediction)
    return [dataclasses.replace(m, heads=heads) for m, heads in zip(models, by_model, strict=True)]


def _parsing_less(models: Sequence[Model], named: Collection[str]) -> list[Model]:
    names = {*named, *(name for model in models for name in model.predictor.features)}
    sources = {id(model.source): model.source.parsing_only(names) for model in models}
    return [dataclasses.replace(model, source=sources[id(model.source)]) for model in models]


def _own_slicing_specs(
    job: Job,
    config: Any,
    examples: ExampleFeatures,
    candidate: PlannedModel,
    tfma_runs_models: bool,
) -> list[config_pb2.SlicingSpec]:
    """Checks the slicing specs, and returns those that TFMA's extractors will not cover."""
    specs = [spec for spec in config.slicing_specs if not spec.slice_keys_sql]
    sample = candidate.sample
    if not job.custom_extractors:
        hint = ""
        if examples.graph and not examples.is_raw:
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


def _check_queries(job: Job, metrics: MetricPlan, candidate: PlannedModel) -> None:
    for name in sorted(metrics.query_features):
        if name not in (features := candidate.sample.for_slices) and not job.custom_extractors:
            error = unknown_name("its feature", name, "features", features)
            raise BridgeError(f"A metric with a query_key cannot be computed: {error}")
        if any(math.prod(targets.shape) > 1 for targets in candidate.targets):
            raise BridgeError("Metrics with a query_key need one label a row, not a sequence.")


def _notes_on_short_rankings(metrics: MetricPlan, planned: Sequence[PlannedModel]) -> list[str]:
    cuts = {getattr(each, name, None) for each in metrics.own.values() for name in ("k", "top_k")}
    deepest = max((k for k in cuts if isinstance(k, int)), default=0)
    return [
        f"A model returns {width} ids for label {head.label.key!r}, and a metric looks at the "
        f"first {deepest}. An item that is not returned is a miss at any k."
        for each in planned
        for head, width in zip(each.model.heads, each.widths, strict=True)
        if head.label.prediction == "ranked_ids" and width and width < deepest
    ]


def _baseline_notes(
    job: Job, examples: ExampleFeatures, planned: Sequence[PlannedModel]
) -> list[str]:
    if job.baseline is None:
        return []
    heads = planned[-1].model.heads
    if not job.baseline.labels and any(h.label.given_names and not h.gives_strings for h in heads):
        return [_TAKEN_AS_LISTED, *_graph_notes(job, examples, planned)]
    return _graph_notes(job, examples, planned)


def _graph_notes(job: Job, examples: ExampleFeatures, planned: Sequence[PlannedModel]) -> list[str]:
    if job.baseline is None or examples.graph is None:
        return []
    if job.baseline.transform_graph_uri is None:
        return [
            "The baseline has no record of its transform graph. What it carries agrees with the "
            "candidate's, and the rest of preprocessing_fn is taken to be unchanged."
        ]
    candidate, baseline = (each.model.heads for each in planned)
    return [
        f"The baseline has other classes for label {new.label.key!r} ({old.label.depth} against "
        f"{new.label.depth}). Each model is scored with its own vocabulary, and a smaller one "
        "makes the task easier."
        for new, old in zip(candidate, baseline, strict=True)
        if set(new.label.tokens) != set(old.label.tokens)
    ]
