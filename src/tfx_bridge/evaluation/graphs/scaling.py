"""Finds the scaling that Transform gave a regression target, so that it can be undone."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph
from tfx_bridge.labels import LabelTransform
from tfx_bridge.labels.lists import densify

# Scaled values to aim at: dense where data lies, and far out where clipping would show.
_TARGETS = np.concatenate([np.linspace(-8, 8, 65), [-1000, 1000]])


@dataclasses.dataclass(frozen=True)
class Scaling:
    """`scaled = raw * slope + offset`, with one slope and offset, or one for each element."""

    slope: np.ndarray
    offset: np.ndarray

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        return (scaled.astype(float) - self.offset) / self.slope

    def after(self, other: "Scaling") -> "Scaling":
        """Returns the scaling from the units of `other` to these."""
        slope = self.slope / other.slope
        return Scaling(slope, self.offset - other.offset * slope)


def find_scaling(label: LabelTransform, graph: TransformGraph | None) -> Scaling:
    """Runs the graph on chosen raw values, and fits a line to what it gives."""
    raw_key = str(label.raw_key)
    if graph is None:
        raise BridgeError(f"raw_key={raw_key!r} needs bundle= or transform_graph=.")
    if raw_key not in graph.raw_specs:
        raise unknown_name(
            "The label transform's raw_key", raw_key, "raw features", graph.raw_specs
        )
    inputs = sorted(graph.traces[label.key].inputs)
    if inputs != [raw_key] or graph.raw_specs[raw_key].dtype == tf.string:
        raise _not_affine(label, f"it is computed from {inputs}, not from that number alone")

    with np.errstate(all="ignore"):
        raw, scaled = _probe(label, graph, np.array([[0.0], [2.0**40]]))
        slope = (scaled[1] - scaled[0]) / raw[1]
        aims = np.nan_to_num((_TARGETS[:, None] - scaled[0]) / slope, posinf=0, neginf=0)
        raw, scaled = _probe(label, graph, aims)
        centred = raw - raw.mean(axis=0)
        slope = (centred * scaled).sum(axis=0) / (centred**2).sum(axis=0)
        offset = np.median(scaled - raw * slope, axis=0)
        # float32 rounds each value, and rounds the raw one before it is scaled.
        tolerance = 1e-4 + 1e-6 * (np.abs(scaled) + np.abs(raw * slope))
        fits = np.abs(raw * slope + offset - scaled) <= tolerance
    if not fits.all() or (np.ptp(scaled, axis=0) < 1).any():
        raise _not_affine(label, "its scaling is not affine, as z-score and min-max scaling are")
    return Scaling(slope, offset)


def _probe(label: LabelTransform, graph: TransformGraph, values: np.ndarray) -> tuple[Any, Any]:
    """Returns the raw values as the graph got them, and their scaled ones: `[rows, elements]`."""
    rows = len(values)
    tensor = _filled(graph.raw_specs[str(label.raw_key)], values)
    tensors = tensor, graph.apply({str(label.raw_key): tensor})[label.key]
    raw, scaled = (np.asarray(densify(each)[0], float).reshape(rows, -1) for each in tensors)
    if raw.shape != scaled.shape:
        raise _not_affine(label, "the two have different sizes")
    return raw, scaled


def _filled(spec: Any, values: np.ndarray) -> Any:
    shape = list(spec.shape) if isinstance(spec, tf.io.FixedLenFeature) else [1]
    dense = np.broadcast_to(values, (len(values), int(np.prod(shape)))).reshape(-1, *shape)
    tensor = tf.cast(dense, spec.dtype)
    if isinstance(spec, tf.io.FixedLenFeature):
        return tensor
    ragged = tf.RaggedTensor.from_row_lengths(tensor[:, 0], tf.ones(len(values), tf.int64))
    return ragged if isinstance(spec, tf.io.RaggedFeature) else ragged.to_sparse()


def _not_affine(label: LabelTransform, reason: str) -> BridgeError:
    return BridgeError(
        f"Label {label.key!r} cannot be reported in the units of raw_key={label.raw_key!r}: "
        f"{reason}. Leave raw_key out to report in the transformed units."
    )
