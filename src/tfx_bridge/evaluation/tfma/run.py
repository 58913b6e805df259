"""Runs a plan on Beam: read, score, hand the outcomes to TFMA, write."""

import functools
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow_model_analysis as tfma

from tfx_bridge import storage
from tfx_bridge.compat.analysis import EVAL_CONFIG_NAME, eval_run_json
from tfx_bridge.errors import BridgeError, brief_message, unwrapped
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.job_plan import Plan
from tfx_bridge.evaluation.plan.metrics.thresholds import thresholds_by_key
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.evaluation.score.scorer import Extracted, Scorer
from tfx_bridge.evaluation.score.slicing import Slices
from tfx_bridge.evaluation.tfma import audit, label_summary, to_extracts
from tfx_bridge.evaluation.tfma.extractors import run_extractors
from tfx_bridge.examples.on_beam import read_blocks
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.metrics.by_class import ClassTable
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import DETAILS, Json

_LOG = logging.getLogger("tfx_bridge.evaluation")
_METRICS_STAGE = "ComputeMetricsAndPlots"


def evaluate(job: Job, make_pipeline: Callable[[], beam.Pipeline]) -> bool | None:
    """Writes TFMA's output and details.json. Returns the verdict, or None with no threshold."""
    plan, details = audit.run_audited(job, functools.partial(_run, make_pipeline=make_pipeline))
    for note in details["notes"]:
        _LOG.warning(note)
    DETAILS.write(job.output_uri, details)
    _write_config(plan)
    waiting = storage.join(job.output_uri, layout.UNAUDITED)
    storage.remove(DETAILS.path(waiting))
    for name in storage.names_in(waiting):
        storage.rename(storage.join(waiting, name), storage.join(job.output_uri, name))
    storage.remove(waiting)
    if not thresholds_by_key(plan.metrics.config):
        return None
    return bool(tfma.load_validation_result(job.output_uri).validation_ok)


def _run(plan: Plan, make_pipeline: Callable[[], beam.Pipeline]) -> Json:
    layout.clear_evaluation(plan.job.output_uri)
    storage.make_folder(waiting := storage.join(plan.job.output_uri, layout.UNAUDITED))
    try:
        with unwrapped(), make_pipeline() as pipeline:
            _build(pipeline, plan, waiting)
    except (ValueError, TypeError, RuntimeError, LookupError) as error:
        # TFMA itself feeds the metrics that have a query_key, and its errors print whole rows.
        in_metrics = _METRICS_STAGE in str(error) and not isinstance(error, BridgeError)
        if in_metrics and plan.metrics.has_queries:
            # Beam raises a copy of the error, which has lost its cause.
            cause = brief_message(error.__context__ or error)
            problem = f"A metric with a query_key cannot be computed: {cause}"
            raise BridgeError(f"{problem} Check its arguments and the label.") from None
        raise
    return DETAILS.read(waiting)


class _Score(beam.DoFn):
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._rows_done = 0

    def process(
        self, block: tuple[Sequence[bytes], Extracted | None]
    ) -> Iterator[tuple[ScoredRows, Slices]]:
        for rows, slices in self._scorer.score(*block):
            self._rows_done += rows.num_rows
            _LOG.info("Scored %d rows", self._rows_done)
            yield rows, slices


def _build(pipeline: beam.Pipeline, plan: Plan, folder: str) -> None:
    job, config, models = plan.job, plan.metrics.config, plan.scorer.models
    blocks = read_blocks(pipeline, job.examples, plan.block_rows, plan.block_bytes)
    rows_read = None
    if plan.tfma_runs_models:
        # Extractors may drop or repeat rows.
        sizes = blocks | "CountRows" >> beam.Map(len)
        rows_read = beam.pvalue.AsSingleton(sizes | "AddRows" >> beam.CombineGlobally(sum))
        blocks = run_extractors(blocks, plan)
    else:
        blocks |= "NothingExtracted" >> beam.Map(lambda block: (block, None))
    # Without this, Beam infers coders from the annotations and fails on the slices' keys.
    scored = blocks | "Score" >> beam.ParDo(_Score(plan.scorer)).with_output_types(Any)

    if plan.metrics.wants_single_rows:
        extracts = beam.FlatMap(to_extracts.one_for_each_row, plan.metrics.has_queries)
    else:
        extracts = beam.FlatMap(to_extracts.one_for_each_slice)
    evaluator = tfma.evaluators.MetricsPlotsAndValidationsEvaluator(config)
    evaluation = scored | "ToElements" >> extracts | evaluator.stage_name >> evaluator.ptransform
    labels = {(model.name, head.name): head.label for model in models for head in model.heads}
    evaluation[tfma.METRICS_KEY] |= "NameClasses" >> beam.Map(name_classes, labels)
    _ = evaluation | "WriteResults" >> tfma.WriteResults([_writer(plan, folder)])
    summarize = label_summary.SummarizeLabels(models, plan.metrics.fast)
    # Written directly, since a Beam sink would take longer than a small evaluation.
    _ = (
        scored
        | "DropSlices" >> beam.Keys()
        | "SummarizeLabels" >> beam.CombineGlobally(summarize).with_output_types(Any)
        | "WriteDetails" >> beam.Map(_write_details, rows_read, folder)
    )


def _write_details(fields: dict[str, Any], rows_read: int | None, folder: str) -> None:
    DETAILS.write(folder, fields | {"rows": rows_read or fields["labels"][0]["rows"]})


def name_classes(
    sliced: tuple[Any, dict], labels: Mapping[tuple[str, str], ResolvedLabelTransform]
) -> tuple[Any, dict]:
    slice_key, metrics = sliced
    named = {}
    for key, value in metrics.items():
        if isinstance(value, ClassTable):
            label = labels.get((key.model_name, key.output_name)) or labels[key.model_name, ""]
            value = json.dumps(value.named(label.class_names))
        if value is not None:
            named[key] = value
    return slice_key, named


def _writer(plan: Plan, folder: str) -> Any:
    outputs = (tfma.METRICS_KEY, tfma.PLOTS_KEY, tfma.ATTRIBUTIONS_KEY, tfma.VALIDATIONS_KEY)
    paths = {output: storage.join(folder, output) for output in outputs}
    return tfma.writers.MetricsPlotsAndValidationsWriter(
        paths, plan.metrics.config, output_file_format="tfrecord"
    )


def _write_config(plan: Plan) -> None:
    """Stores the config that the user wrote, not the rewritten one that TFMA ran."""
    job = plan.job
    files = {m.name: job.baseline if m.is_baseline else job.model for m in plan.scorer.models}
    locations = {name: model.path if model else "<unknown>" for name, model in files.items()}
    if EVAL_CONFIG_NAME not in job.eval_config.options.disabled_outputs.values:
        text = eval_run_json(job.eval_config, locations)
        storage.write(storage.join(job.output_uri, layout.EVAL_CONFIG), text.encode())
