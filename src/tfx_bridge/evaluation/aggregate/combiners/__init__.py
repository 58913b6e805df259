"""TFMA's combiners, a batch of `Examples` at a time.

TFMA derives nearly all its metrics from these few, so their keys and values stay its own.
"""

from typing import Any

from tfx_bridge.compat import combiners as compat
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator
from tfx_bridge.evaluation.aggregate.combiners import class_matrices, histograms, ranking, totals
from tfx_bridge.evaluation.aggregate.combiners.one_by_one import OneByOne

# By the name of the combiner's class. Each takes the combiner and its keys, and may decline.
_BATCHED = totals.COMBINERS | histograms.COMBINERS | class_matrices.COMBINERS | ranking.COMBINERS


def batched(computation: Any) -> Accumulator:
    """Returns what computes a `MetricComputation`: in batches if it can be, else one by one."""
    if isinstance(computation.combiner, Accumulator):
        return computation.combiner
    make = _BATCHED.get(compat.kind_of(computation) or "")
    return (make and make(computation.combiner, computation.keys)) or OneByOne(computation)
