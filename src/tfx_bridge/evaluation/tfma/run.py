"""Runs the plan of a job that has label transforms."""

import functools
import json
import logging
from collections.abc import Callable, Mapping
from typing import Any

import apache_beam as beam

from tfx_bridge.errors import unwrapped
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.job_plan import Plan
from tfx_bridge.evaluation.plan.metrics import rewriting
from tfx_bridge.evaluation.review import Review, locate
from tfx_bridge.evaluation.review.of_heads import HeadAnswers
from tfx_bridge.evaluation.score.predictions import Prediction
from tfx_bridge.evaluation.tally.metric_set import MetricSet
from tfx_bridge.evaluation.tally.tally import Values
from tfx_bridge.evaluation.tfma import audit, label_summary
from tfx_bridge.evaluation.tfma.extractors import run_extractors
from tfx_bridge.evaluation.tfma.output import FIELDS, Output
from tfx_bridge.evaluation.tfma.stages import Work, evaluate_blocks
from tfx_bridge.evaluation.tfma.verdicts import Validator
from tfx_bridge.examples.on_beam import read_blocks
from tfx_bridge.metrics.by_class import ClassTable
from tfx_bridge.storage.formats import DETAILS, Json

_LOG = logging.getLogger("tfx_bridge.evaluation")
_ROWS_READ = "rows_read"


def evaluate(job: Job, make_pipeline: Callable[[], beam.Pipeline]) -> bool | None:
    """Writes TFMA's output and details.json. Returns the verdict, or None with no threshold."""
    plan, details = audit.run_audited(job, functools.partial(_run, make_pipeline=make_pipeline))
    locate(details, plan.job.examples)
    for note in details["notes"]:
        _LOG.warning(note)
    files = {m.name: job.baseline if m.is_baseline else job.model for m in plan.scorer.models}
    locations = {name: model.path if model else "<unknown>" for name, model in files.items()}
    # The config that the user wrote is stored, not the rewritten one.
    return _output(plan).publish(details, job.eval_config, locations, "<unknown>", "tfrecords")


def work_of(plan: Plan) -> Work:
    models = plan.scorer.models
    heads = {(model.name, head.name): head.prediction for model in models for head in model.heads}
    own = {key: each for key, each in plan.metrics.own.items() if key not in plan.metrics.parts}
    summary = label_summary.SummarizeLabels(models, own)
    named = functools.partial(_name_classes, heads)
    metrics = MetricSet(plan.metrics.config, rewriting.computations)
    baseline = next((model.name for model in models if model.is_baseline), None)
    review = Review(
        HeadAnswers(models), baseline, plan.job.worst_examples, plan.job.examples.format
    )
    return Work(plan.scorer.score, metrics, summary, review, _output(plan), named)


def _output(plan: Plan) -> Output:
    return Output(plan.job.output_uri, Validator(plan.metrics.config, plan.job.thresholds_on))


def _run(plan: Plan, make_pipeline: Callable[[], beam.Pipeline]) -> Json:
    work = work_of(plan)
    work.output.start()
    with unwrapped(), make_pipeline() as pipeline:
        sizes = plan.block_rows, plan.block_bytes
        blocks = read_blocks(pipeline, plan.job.examples, *sizes, by_content=work.draws_rows)
        if plan.tfma_runs_models:
            # Extractors may drop or repeat rows.
            counts = blocks | "CountRows" >> beam.MapTuple(lambda records, _: len(records))
            count = counts | "AddRows" >> beam.CombineGlobally(sum)
            read = count | "RowsRead" >> beam.Map(lambda rows: (FIELDS, {_ROWS_READ: rows}))
            evaluate_blocks(run_extractors(blocks, plan), work, [read])
        else:
            evaluate_blocks(blocks, work)
    details = DETAILS.read(work.output.waiting)
    details["rows"] = details.pop(_ROWS_READ, details["rows"])
    return details


def _name_classes(heads: Mapping[tuple[str, str], Prediction], values: Values) -> Values:
    named: dict[Any, Any] = {}
    for key, value in values.items():
        if isinstance(value, ClassTable):
            head = heads.get((key.model_name, key.output_name)) or heads[key.model_name, ""]
            value = json.dumps(value.named(head.class_names))
        if value is not None:
            named[key] = value
    return named
