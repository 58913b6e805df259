"""Decides which outputs of a model are cut before their last layer, and logs why others are not."""

import dataclasses
import logging
from collections.abc import Collection

import tensorflow as tf

from tfx_bridge.errors import brief_message
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.model_plan import PlannedModel
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.inputs.predictors import SignaturePredictor
from tfx_bridge.evaluation.score.last_layer.cut_signature import CutSignature
from tfx_bridge.evaluation.score.last_layer.proof import CannotCut
from tfx_bridge.evaluation.score.predictions.streamed import ALL_SCORES, Streamed
from tfx_bridge.evaluation.score.runs import Model

_LOG = logging.getLogger("tfx_bridge.evaluation")
# With fewer, the last layer costs too little for cutting it to pay.
FEWEST_CLASSES = 1000
_CHECKED_ROWS, _CHECKED_BYTES = 4, 2**26


def with_cuts(model: Model, planned: PlannedModel, job: Job) -> Model:
    """Returns a model that gives the same outcomes, with less work where that can be shown."""
    widths = {
        head.output: width
        for head, width in zip(model.heads, planned.widths, strict=True)
        if width and width >= FEWEST_CLASSES and head.label.prediction == "scores"
    }
    whose = "baseline" if model.is_baseline else "model"
    reasons = {
        head.output: reason
        for head in model.heads
        if head.output in widths and (reason := _why_not(model, head, widths[head.output], job))
    }
    if wanted := sorted(widths.keys() - reasons.keys()):
        model, more = _cut(model, wanted, planned, job)
        reasons |= more
    for output in widths if job.model else ():
        what = f"The last layer of the {whose}'s output" + f" {output!r}" * bool(output)
        if output in reasons:
            log = _LOG.warning if job.cut_last_layer else _LOG.info
            log("%s is not cut off, which takes longer, because %s.", what, reasons[output])
        else:
            _LOG.info("%s is cut off, and applied only to positions that count.", what)
    return model


def _why_not(model: Model, head: Head, width: int, job: Job) -> str | None:
    if not job.cut_last_layer:
        return "cut_last_layer is off"
    if not isinstance(model.predictor, SignaturePredictor):
        return "TFMA's extractors run the model"
    if head.label.encoding != "one_hot":
        return f"label {head.label.key!r} is not one id a position"
    if head.prediction.needs & ALL_SCORES:
        return "a metric reads all of a position's scores"
    spec = model.predictor.signature.output_specs[head.output]
    if (spec.shape.rank or 0) < 2 or spec.shape[-1] != width:
        return "the signature does not declare the classes as its last axis"
    if spec.dtype not in (tf.float32, tf.float64):
        return f"it gives {spec.dtype.name}, whose rounding is part of the scores"
    return None


def _cut(
    model: Model, wanted: Collection[str], planned: PlannedModel, job: Job
) -> tuple[Model, dict[str, str]]:
    predictor, outputs = model.predictor, sorted({head.output for head in model.heads})
    assert isinstance(predictor, SignaturePredictor)
    whole = predictor.signature
    dense = [
        name for name in wanted if isinstance(whole.function.structured_outputs[name], tf.Tensor)
    ]
    signature = CutSignature(whole, outputs, wanted, on_device=dense)
    try:
        reasons = signature.cut.reasons
        if signature.cut.layers:
            _check(signature, predictor, planned, job.max_batch_bytes)
    # No graph may fail for being cut. A model that fails by itself does so again in the run.
    except Exception as error:
        reason = (
            str(error) if isinstance(error, CannotCut) else f"that failed: {brief_message(error)}"
        )
        reasons = dict.fromkeys(wanted, reason.rstrip("."))
        signature = CutSignature(whole, outputs, (), on_device=dense)
    heads = [
        dataclasses.replace(head, prediction=Streamed.of(head.prediction))
        if head.output in wanted
        else head
        for head in model.heads
    ]
    predictor = dataclasses.replace(predictor, signature=signature)
    return dataclasses.replace(model, predictor=predictor, heads=heads), reasons


def _check(
    signature: CutSignature, predictor: SignaturePredictor, planned: PlannedModel, max_bytes: int
) -> None:
    inputs = predictor.inputs(planned.sample)
    longest = max(map(len, planned.sample.records[:_CHECKED_ROWS].numpy()))
    rows = min(_CHECKED_ROWS, signature.footprint.rows_within(max_bytes, longest))
    # Ragged rows share a call only if they are equally long.
    rows = 1 if any(isinstance(each, tf.RaggedTensor) for each in inputs.values()) else rows
    first = predictor.fitted({name: each[:rows] for name, each in inputs.items()})
    signature.check(first, max(max_bytes, _CHECKED_BYTES))
