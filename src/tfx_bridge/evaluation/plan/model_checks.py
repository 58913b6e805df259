"""Checks of a model that call it on a few of the first rows."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.models.frame_model import FrameModel
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.models.one_column import OneColumn
from tfx_bridge.evaluation.models.saved_model import SignatureModel
from tfx_bridge.evaluation.plan.heads import PlannedModel
from tfx_bridge.evaluation.plan.outputs import USUAL_OUTPUTS
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel, ragged_shapes, row_bytes
from tfx_bridge.evaluation.scoring.predictions.scores import Scores
from tfx_bridge.examples.rows import Rows
from tfx_bridge.metrics.by_class import multi_hot

_CALLED = (SignatureModel, FrameModel)
_ROWS_TOGETHER, _ROWS_FOR_OUTPUTS = 8, 256
# Kernels for batches of different sizes round differently.
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 2e-3, 5e-2


def check_rows_are_independent(evaluated: EvaluatedModel, sample: Block, max_bytes: int) -> None:
    """Refuses a model that answers otherwise for a row by itself than for that row among others."""
    model = evaluated.model
    if not isinstance(model.whole if isinstance(model, OneColumn) else model, _CALLED):
        return
    # The shortest record and the longest, since a signature may pad one to the other.
    order = np.argsort(sample.rows.sizes, kind="stable")
    picks = np.unique(np.linspace(0, len(order) - 1, _ROWS_TOGETHER).astype(int))
    inputs = _block_within(evaluated, sample.rows[order[picks][::-1]], max_bytes)[1]
    if (rows := _rows_in(inputs)) < 2:
        return

    def call(chosen: slice) -> list[np.ndarray]:
        outputs = model.predict({name: each[chosen] for name, each in inputs.items()})
        found = (outputs[head.output] for head in evaluated.heads)
        return [np.asarray(o.states if isinstance(o, Deferred) else o) for o in found]

    together = call(slice(None))
    rows_apart = {0, rows // 2, rows - 1}
    if not any(
        _differ(a, b, row)
        for row in rows_apart
        for a, b in zip(call(slice(row, row + 1)), together, strict=True)
    ):
        return
    # A model that samples differs from itself too, and is no worse for its batch.
    if all(map(np.array_equal, together, call(slice(None)))):
        raise BridgeError(
            "The model's answer for a row depends on the other rows in its batch, so no metric "
            "would say how it serves. Call its layers with training=False, mask any padding that "
            "its signature adds, and take no statistic over the batch."
        )


def check_guessed_outputs(planned: PlannedModel, max_bytes: int) -> None:
    """Refuses an output that was taken for its name alone, if another may be the one meant."""
    evaluated, specs = planned.evaluated, planned.evaluated.model.outputs
    for head in (each for each in evaluated.heads if each.output in planned.guessed_outputs):
        rivals = [name for name, spec in specs.items() if spec.dtype.is_floating]
        if not isinstance(head.prediction, Scores) or len(rivals) < 2:
            continue
        block, inputs = _block_within(evaluated, planned.sample.rows[:_ROWS_FOR_OUTPUTS], max_bytes)
        outputs = {name: np.asarray(o) for name, o in evaluated.model.predict(inputs).items()}
        chosen = outputs[head.output]
        for name in (n for n in rivals if np.squeeze(outputs[n]).shape == np.squeeze(chosen).shape):
            other = outputs[name].reshape(chosen.shape)
            margin = 0.1 + 2 / math.sqrt(len(block))
            is_better = _fit(head, block, other) > _fit(head, block, chosen) + margin
            if (is_better or name in USUAL_OUTPUTS) and not _are_one_answer(chosen, other):
                raise BridgeError(
                    f"The model's outputs {head.output!r} and {name!r} give different "
                    f"answers, and either could be for label {head.label.key!r}. Say which, with "
                    "output_name= in its LabelTransform, or prediction_key in the ModelSpec."
                )


def _block_within(
    evaluated: EvaluatedModel, rows: Rows, max_bytes: int
) -> tuple[Block, Mapping[str, Any]]:
    """Returns as many of these rows as may share a call, from the first on, and its inputs."""
    model, read = evaluated.model, evaluated.source.read
    shapes = ragged_shapes(inputs := model.inputs(read(rows)), len(rows))
    first = model.predict({name: each[:1] for name, each in inputs.items()})
    size = max(1, sum(row_bytes(each, 0) for each in first.values()))
    most = min(max_bytes // size, model.footprint.rows_within(max_bytes, int(rows.sizes.max())))
    alike = np.flatnonzero((shapes == shapes[0]).all(axis=1))[: max(1, most)]
    block = read(rows[alike])
    return block, model.inputs(block)


def _rows_in(inputs: Mapping[str, Any]) -> int:
    return min((each.shape[0] for each in inputs.values()), default=0)


def _differ(alone: np.ndarray, together: np.ndarray, row: int) -> bool:
    if not alone.ndim or alone.ndim != together.ndim or row >= len(together):
        return False
    common = tuple(map(slice, map(min, alone.shape[1:], together.shape[1:])))
    one, other = alone[(slice(1), *common)], together[(slice(row, row + 1), *common)]
    if one.dtype.kind != "f":
        # Near ties may swap a few ids.
        return bool(one.size and np.mean(one != other) > 0.5)
    is_finite = np.isfinite(one) & np.isfinite(other)
    one, other = one[is_finite], other[is_finite]
    # A float32 that has only 11 digits was computed in half precision.
    is_half = one.itemsize < 4 or not (one.astype(np.float32).view(np.uint32) & 0xFFF).any()
    scale = np.abs(together[np.isfinite(together)]).max(initial=0)
    tolerance = _HALF_PRECISION_TOLERANCE if is_half else _TOLERANCE
    return bool((np.abs(one - other) > tolerance * scale).any())


def _are_one_answer(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether both rank the classes of each position alike, or with one score the positions."""
    width = first.shape[-1] if first.ndim > 1 and first.shape[-1] > 1 else first.size
    first, second = first.reshape(-1, width), second.reshape(-1, width)
    steps = np.diff(np.take_along_axis(second, np.lexsort((second, first)), axis=1))
    return not (steps < -1e-5 * np.abs(second[np.isfinite(second)]).max(initial=0)).any()


def _fit(head: Head, block: Block, output: np.ndarray) -> float:
    """The correlation between an output and the label, in its dense form."""
    targets, scores = head.prediction.align(head.targets(block), output)
    label, scores = targets.values[targets.mask != 0], scores[np.flatnonzero(targets.mask)]
    if head.label.encoding != "identity":
        label = multi_hot(label.reshape(len(label), -1), scores.shape[1])
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(label.ravel(), scores.ravel())[0, 1]))
