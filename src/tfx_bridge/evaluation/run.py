"""Plans a job, runs it, audits the run, and only then publishes the results and the verdict."""

import contextlib
import functools
import gc
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from tfx_bridge.beam_setup import complete_beam_args
from tfx_bridge.errors import BridgeError, unwrapped
from tfx_bridge.evaluation.job import Job, Unsupported
from tfx_bridge.evaluation.output.audit import audited
from tfx_bridge.evaluation.output.near_values import near_values
from tfx_bridge.evaluation.output.on_beam import run_on_beam
from tfx_bridge.evaluation.output.stages import Stages, run_here
from tfx_bridge.evaluation.plan import eval_config
from tfx_bridge.evaluation.plan.plan import make_plan

_LOG = logging.getLogger("tfx_bridge.evaluation")
_OBJECTS_A_COLLECTION = 20_000
_LABEL_ARGUMENT = re.compile(
    r"\b(LabelTransform|ignore_id|from_logits=[TF]|encoding=|on_unknown|class_names|prediction=)"
)
_SAYS_HOW = re.compile(r"label_transform=|LabelTransform\(")


def evaluate(job: Job, make_pipeline: Callable[[], beam.Pipeline] | None = None) -> bool | None:
    """Writes TFMA's output and details.json. Returns the verdict, or None with no threshold.

    With no `make_pipeline`, it runs without Beam, unless TFMA's extractors need that.
    """
    with _explaining_inference(job):
        plan = make_plan(job)
        stages = Stages.of(plan)
        stages.output.start()
        if make_pipeline is None and not plan.uses_extractors:
            run_here(stages, plan.examples.blocks(plan.block_rows, plan.block_bytes))
        else:
            with unwrapped(), (make_pipeline or pipeline_of)() as pipeline:
                run_on_beam(pipeline, stages, plan)
        gathered = stages.output.gather()
        details = audited(plan, gathered.details)
    details["near_values"] = near_values(plan, _missing_slices(gathered.validation))
    for collector in stages.collectors.named.values():
        collector.publish(details, plan.job)
    for note in details["notes"]:
        _LOG.warning(note)
    models = {each.spec.name: each.path for each in plan.opened if each.path}
    gathered = gathered._replace(details=details)
    return stages.output.publish(gathered, eval_config.as_stored(plan.job), models)


def pipeline_of(beam_args: Sequence[str] = ()) -> beam.Pipeline:
    return beam.Pipeline(options=PipelineOptions(complete_beam_args(beam_args)))


def _missing_slices(validation: Any) -> list[Any]:
    crosses = validation.missing_cross_slices
    sides = (spec for cross in crosses for spec in (cross.baseline_spec, *cross.slicing_specs))
    return [*validation.missing_slices, *sides]


@functools.cache
def _program_has_frozen() -> bool:
    """Asked once, since counting visits every frozen object."""
    return gc.get_freeze_count() > 0


@contextlib.contextmanager
def imports_frozen() -> Iterator[None]:
    """TensorFlow and TFX hold millions of objects, and a full collection of garbage visits all.

    Each slice adds more, so collections are also made rarer.
    """
    with contextlib.ExitStack() as undo:
        if not _program_has_frozen():
            gc.freeze()
            undo.callback(gc.unfreeze)
        undo.callback(gc.set_threshold, *(thresholds := gc.get_threshold()))
        gc.set_threshold(thresholds[0] and max(thresholds[0], _OBJECTS_A_COLLECTION))
        yield


@contextlib.contextmanager
def _explaining_inference(job: Job) -> Iterator[None]:
    """An error may name an argument of a `LabelTransform`, which this job does not have."""
    try:
        yield
    except BridgeError as error:
        message = str(error)
        is_clear = job.labels or isinstance(error, Unsupported) or _SAYS_HOW.search(message)
        if is_clear or not _LABEL_ARGUMENT.search(message):
            raise
        argument = "label" if job.finds_task else "label_transform"
        hint = f"The label was inferred. To describe it, pass {argument}=LabelTransform(...)."
        raise BridgeError(f"{message} {hint}") from None
