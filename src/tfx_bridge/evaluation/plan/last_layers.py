"""Decides which outputs of a model are cut before their last layer, and logs why others are not."""

import dataclasses
import logging
from collections.abc import Collection

import tensorflow as tf

from tfx_bridge.errors import brief_message
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.models.frame_model import FrameModel
from tfx_bridge.evaluation.models.last_layer.cut_signature import CutSignature
from tfx_bridge.evaluation.models.last_layer.deferred import FEWEST_CLASSES
from tfx_bridge.evaluation.models.last_layer.proof import CannotCut
from tfx_bridge.evaluation.models.saved_model import SignatureModel
from tfx_bridge.evaluation.models.stored_columns import StoredColumns
from tfx_bridge.evaluation.options import Options
from tfx_bridge.evaluation.plan.heads import PlannedModel
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.evaluation.scoring.predictions.streamed import ALL_SCORES, Streamed

_LOG = logging.getLogger("tfx_bridge.evaluation")
_CHECKED_ROWS, _CHECKED_BYTES = 4, 2**26


def with_cuts(planned: PlannedModel, options: Options) -> EvaluatedModel:
    """Returns a model that gives the same outcomes, with less work where that can be shown."""
    model = planned.evaluated
    wide = {
        head.output
        for head in model.heads
        if (head.width or 0) >= FEWEST_CLASSES and head.label.prediction == "scores"
    }
    whose = "baseline" if model.is_baseline else "model"
    reasons = {
        head.output: reason
        for head in model.heads
        if head.output in wide and (reason := _why_not(model, head, options))
    }
    if wanted := sorted(wide - reasons.keys()):
        model, more = _cut(model, wanted, planned.sample, options.batch_bytes)
        reasons |= more
    for output in () if isinstance(model.model, StoredColumns | FrameModel) else sorted(wide):
        what = f"The last layer of the {whose}'s output" + f" {output!r}" * bool(output)
        if output in reasons:
            log = _LOG.warning if options.cut_last_layer else _LOG.info
            log("%s is not cut off, which takes longer, because %s.", what, reasons[output])
        else:
            _LOG.info("%s is cut off, and applied only to positions that count.", what)
    return model


def _why_not(model: EvaluatedModel, head: Head, options: Options) -> str | None:
    if not options.cut_last_layer:
        return "cut_last_layer is off"
    if not isinstance(model.model, SignatureModel):
        return "TFMA's extractors run the model"
    if head.label.encoding != "one_hot":
        return f"label {head.label.key!r} is not one id a position"
    if head.prediction.needs & ALL_SCORES:
        return "a metric reads all of a position's scores"
    spec = model.model.signature.output_specs[head.output]
    if (spec.shape.rank or 0) < 2 or spec.shape[-1] != head.width:
        return "the signature does not declare the classes as its last axis"
    if spec.dtype not in (tf.float32, tf.float64):
        return f"it gives {spec.dtype.name}, whose rounding is part of the scores"
    return None


def _cut(
    model: EvaluatedModel, wanted: Collection[str], sample: Block, max_bytes: int
) -> tuple[EvaluatedModel, dict[str, str]]:
    names = {head.named_by[0] for head in model.heads if head.named_by}
    fed, outputs = model.model, sorted(names | {head.output for head in model.heads})
    assert isinstance(fed, SignatureModel)
    whole = fed.signature
    dense = [
        name for name in wanted if isinstance(whole.function.structured_outputs[name], tf.Tensor)
    ]
    signature = CutSignature(whole, outputs, wanted, on_device=dense)
    try:
        reasons = signature.cut.reasons
        if signature.cut.layers:
            _check(signature, fed, sample, max_bytes)
    # No graph may fail for being cut. A model that fails by itself does so again in the run.
    except Exception as error:
        reason = (
            str(error) if isinstance(error, CannotCut) else f"that failed: {brief_message(error)}"
        )
        reasons = dict.fromkeys(wanted, reason.rstrip("."))
        signature = CutSignature(whole, outputs, (), on_device=dense)
    heads = [
        dataclasses.replace(head, prediction=Streamed.of(head.prediction, head.translation))
        if head.output in wanted
        else head
        for head in model.heads
    ]
    fed = dataclasses.replace(fed, signature=signature)
    return dataclasses.replace(model, model=fed, heads=heads), reasons


def _check(signature: CutSignature, fed: SignatureModel, sample: Block, max_bytes: int) -> None:
    inputs = fed.inputs(sample)
    longest = int(sample.rows.sizes[:_CHECKED_ROWS].max())
    rows = min(_CHECKED_ROWS, signature.footprint.rows_within(max_bytes, longest))
    # Ragged rows share a call only if they are equally long.
    rows = 1 if any(isinstance(each, tf.RaggedTensor) for each in inputs.values()) else rows
    first = fed.fitted({name: each[:rows] for name, each in inputs.items()})
    signature.check(first, max(max_bytes, _CHECKED_BYTES))
