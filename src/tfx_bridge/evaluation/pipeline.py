"""Runs a plan on Beam: read, score, hand the outcomes to TFMA, write."""

import itertools
import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
import tensorflow_model_analysis as tfma
from apache_beam.options.pipeline_options import DirectOptions

from tfx_bridge.compat.analysis import EVAL_CONFIG_NAME, eval_run_json
from tfx_bridge.errors import BridgeError, unwrapped
from tfx_bridge.evaluation import details, elements
from tfx_bridge.evaluation.extractors import run_extractors
from tfx_bridge.evaluation.inputs import records
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.metrics.classes import ClassTable
from tfx_bridge.evaluation.metrics.thresholds import thresholds_by_key
from tfx_bridge.evaluation.planning import Plan, make_plan
from tfx_bridge.evaluation.scored_rows import ScoredRows
from tfx_bridge.evaluation.scoring import Extracted, Scorer
from tfx_bridge.evaluation.slicing import Slices
from tfx_bridge.labels import ResolvedLabelTransform

_LOG = logging.getLogger("tfx_bridge.evaluation")
# Small enough that a small file, too, is shared among workers.
_SHUFFLED_ROWS = 16
_RESULT_FILE = re.compile(
    r"(metrics|plots|attributions|validations)(-\d+-of-\d+)?\.tfrecord"
    r"|details\.json|metrics\.json|report\.html"
)


def evaluate(job: Job, make_pipeline: Callable[[], beam.Pipeline]) -> bool | None:
    """Writes TFMA's output and details.json. Returns the verdict, or None with no threshold."""
    plan = make_plan(job)
    for note in plan.notes:
        _LOG.warning(note)
    clear_output(job.output_uri)
    with unwrapped(), make_pipeline() as pipeline:
        _build(pipeline, plan)
    _write_config(plan)
    _check_something_was_counted(job.output_uri)
    if not thresholds_by_key(plan.metrics.config):
        return None
    return bool(tfma.load_validation_result(job.output_uri).validation_ok)


def clear_output(uri: str) -> None:
    """Removes an earlier run's results from a folder, since readers would mix them in."""
    tf.io.gfile.makedirs(uri)
    for name in filter(_RESULT_FILE.fullmatch, tf.io.gfile.listdir(uri)):
        tf.io.gfile.remove(f"{uri}/{name}")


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


def _build(pipeline: beam.Pipeline, plan: Plan) -> None:
    job, config, models = plan.job, plan.metrics.config, plan.scorer.models
    blocks = _read(pipeline, plan)
    if plan.tfma_runs_models:
        blocks = run_extractors(blocks, plan)
    else:
        blocks |= "NothingExtracted" >> beam.Map(lambda block: (block, None))
    # Without this, Beam infers coders from the annotations and fails on the slices' keys.
    scored = blocks | "Score" >> beam.ParDo(_Score(plan.scorer)).with_output_types(Any)

    if plan.metrics.wants_single_rows:
        to_extracts = beam.FlatMap(elements.one_for_each_row, plan.metrics.has_queries)
    else:
        to_extracts = beam.FlatMap(elements.one_for_each_slice)
    evaluator = tfma.evaluators.MetricsPlotsAndValidationsEvaluator(config)
    evaluation = scored | "ToElements" >> to_extracts | evaluator.stage_name >> evaluator.ptransform
    labels = {(model.name, head.name): head.label for model in models for head in model.heads}
    evaluation[tfma.METRICS_KEY] |= "NameClasses" >> beam.Map(_name_classes, labels)
    _ = evaluation | "WriteResults" >> tfma.WriteResults([_writer(plan)])
    _ = (
        scored
        | "DropSlices" >> beam.Keys()
        | "CollectDetails" >> beam.CombineGlobally(details.CollectDetails(models, plan.notes))
        | "WriteDetails" >> beam.Map(_write_text, f"{job.output_uri}/{details.FILE_NAME}")
    )


def _read(pipeline: beam.Pipeline, plan: Plan) -> Any:
    files = pipeline | "ListFiles" >> beam.Create(plan.job.all_files)
    is_local = type(pipeline.runner).__name__.endswith(("FnApiRunner", "DirectRunner"))
    if is_local and pipeline.options.view_as(DirectOptions).direct_num_workers == 1:
        # A local shuffle would hold every record in memory, to no gain.
        return files | "Read" >> beam.FlatMap(records.read_blocks, plan.block_rows)
    # A compressed file cannot be split, so without a shuffle one worker would score all of it.
    piece_rows = min(_SHUFFLED_ROWS, plan.block_rows)
    pieces = plan.block_rows // piece_rows
    return (
        files
        | "Read" >> beam.FlatMap(_read_pieces, plan.block_rows, piece_rows)
        | "Spread" >> beam.Reshuffle()
        | "Gather" >> beam.BatchElements(pieces, pieces)
        | "Join" >> beam.Map(lambda batch: list(itertools.chain.from_iterable(batch)))
    )


def _read_pieces(path: str, block_rows: int, piece_rows: int) -> Iterator[list[bytes]]:
    for block in records.read_blocks(path, block_rows):
        for start in range(0, len(block), piece_rows):
            yield block[start : start + piece_rows]


def _name_classes(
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


def _writer(plan: Plan) -> Any:
    outputs = (tfma.METRICS_KEY, tfma.PLOTS_KEY, tfma.ATTRIBUTIONS_KEY, tfma.VALIDATIONS_KEY)
    paths = {output: f"{plan.job.output_uri}/{output}" for output in outputs}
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
        _write_text(text, f"{job.output_uri}/{EVAL_CONFIG_NAME}.json")


def _write_text(text: str, path: str) -> None:
    """One small file, whole on any retry. A Beam sink would take longer than a small evaluation."""
    with tf.io.gfile.GFile(path, "w") as file:
        file.write(text)


def _check_something_was_counted(output_uri: str) -> None:
    with tf.io.gfile.GFile(f"{output_uri}/{details.FILE_NAME}") as file:
        labels = json.load(file)["labels"]
    for label in labels:
        if not label["counted"]:
            raise BridgeError(
                f"No position of label {label['key']!r} counts: {label['masked']} are masked and "
                f"{label['skipped']} were skipped as unknown. Check its ignore_id and mask_key."
            )
