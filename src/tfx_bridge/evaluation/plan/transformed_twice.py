"""Tells from their values that examples which were taken for raw are already transformed."""

import math
from typing import Any

import numpy as np

from tfx_bridge.bundle import Bundle
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph
from tfx_bridge.labels.lists import densify

_FEWEST_VALUES = 20
# The mean and the deviation that a z-score gives, and roughly those of a scaling from 0 to 1.
_USUAL_SCALES = ((0.0, 1.0), (0.5, 0.25), (0.2, 0.15))


def telling_feature(sample: Block, graph: TransformGraph, bundle: Bundle | None) -> str | None:
    known = _scales_in(bundle) if bundle else {}
    for name in sorted(sample.stored.keys() & sample.computed.keys()):
        stored, made = _values(sample.stored[name]), _values(sample.computed[name])
        if min(len(stored), len(made)) < _FEWEST_VALUES or not np.ptp(stored):
            continue
        is_analyzed = bool(graph.built_into(name))
        # Ids or buckets, looked up a second time, all land on one.
        if is_analyzed and not np.ptp(made) and stored.min() == 0 and not (stored % 1).any():
            return name
        scales = [known[name]] if name in known else _USUAL_SCALES if is_analyzed else ()
        if scales and not (stored % 1 == 0).all():
            before, after = (min(_distance(v, *each) for each in scales) for v in (stored, made))
            if before < 1 and after > before + 1:
                return name
    return None


def _values(feature: Any) -> np.ndarray:
    values, present = map(np.asarray, densify(feature))
    values = np.zeros(0) if values.dtype == object else values[present].astype(float)
    return values[np.isfinite(values)]


def _distance(values: np.ndarray, mean: float, deviation: float) -> float:
    spread = max(values.std(), 1e-300)
    return abs(values.mean() - mean) / deviation + abs(math.log(spread / deviation))


def _scales_in(bundle: Bundle) -> dict[str, tuple[float, float]]:
    features = (f for each in bundle.statistics(bundle.splits[0]).datasets for f in each.features)
    return {
        ".".join(each.path.step) or each.name: (each.num_stats.mean, each.num_stats.std_dev)
        for each in features
        if each.num_stats.std_dev > 0
    }
