"""Refuses a metric on the dense path that would take too long, before any inference."""

import copy
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.model_plan import PlannedModel
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.metrics import Need
from tfx_bridge.metrics.outcomes import Outcomes

# Below this a row costs about what any row costs in stock TFMA, so large data is not refused.
_ORDINARY_ROW_SECONDS = 0.05
_FEW_SCORES = 1000
_TRIAL_ROWS = 32
_ALTERNATIVES = (
    "MacroF1, PerClassReport, TopConfusions and TopKCategoricalAccuracy take no such time; "
    "binarize.class_ids narrows a metric to a few classes"
)


def check_dense_cost(
    computations: Sequence[Any], planned: Sequence[PlannedModel], slices_per_row: int, job: Job
) -> None:
    """Times each computation on made-up scores of the real width, and scales that to the data."""
    sizes = {
        each.model.name: {
            head.name: (width or 1, np.count_nonzero(targets.mask) / len(targets.mask), head)
            for head, targets, width in zip(
                each.model.heads, each.targets, each.widths, strict=True
            )
        }
        for each in planned
    }
    for computation in computations:
        key, combiner = computation.keys[0], computation.combiner
        heads = sizes[key.model_name]
        width, positions, head = heads.get(key.output_name) or next(iter(heads.values()))
        if width * positions < _FEW_SCORES or combiner.wants_features:
            continue
        outcomes = {key.output_name: _made_up_outcomes(width, head.label.encoding)}
        trial = ScoredRows(dict.fromkeys(sizes, outcomes))
        row_seconds = _position_seconds(copy.deepcopy(combiner), trial) * positions * slices_per_row
        affordable = int(job.max_fallback_seconds / row_seconds)
        if (
            row_seconds > _ORDINARY_ROW_SECONDS
            and job.examples.count_rows(affordable + 1) > affordable
        ):
            raise BridgeError(
                f"{combiner.class_name} needs dense labels, and at {width} classes it takes about "
                f"{row_seconds:.2g} s a row: more than max_fallback_seconds="
                f"{job.max_fallback_seconds} for these examples. {_ALTERNATIVES}; "
                "or raise that limit."
            )


def check_square_state(metric: Any, max_bytes: int) -> None:
    """Keras's IoU metrics allocate a full confusion matrix as soon as they are built."""
    class_name, classes = metric.class_name, metric_arguments(metric).get("num_classes")
    if "IoU" in class_name and isinstance(classes, int) and 4 * classes**2 > max_bytes:
        raise BridgeError(
            f"{class_name} keeps a {classes} x {classes} matrix for each slice, which is more than "
            f"max_batch_bytes={max_bytes}. {_ALTERNATIVES}."
        )


def _made_up_outcomes(width: int, encoding: str) -> Outcomes:
    ones = np.ones(_TRIAL_ROWS, int)
    scores = np.broadcast_to(np.float32(1 / width), (_TRIAL_ROWS, width))
    label = np.zeros(_TRIAL_ROWS, int)
    if encoding == "identity":
        label = np.broadcast_to(np.eye(1, width, dtype=np.float32), scores.shape)
    columns = {Need.SCORES: scores, Need.LOGITS: scores}
    return Outcomes(ones, 0 * ones, 0 * ones, ones, ones, label, columns)


def _position_seconds(combiner: Any, trial: ScoredRows) -> float:
    """The best of a few tries, since the first one warms up and a busy machine stalls some."""
    combiner.setup()
    accumulator = combiner.create_accumulator()
    best = math.inf
    for _ in range(3):
        rows = trial if best < 0.01 else trial.take(np.arange(1))
        start = time.perf_counter()
        accumulator = combiner.add_input(accumulator, rows)
        best = min(best, (time.perf_counter() - start) / rows.num_rows)
    return best
