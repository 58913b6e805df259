"""Checks a sample of a head's labels, and the model's declared output, before inference."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.heads import Head
from tfx_bridge.evaluation.inputs import records
from tfx_bridge.evaluation.inputs.features import FeatureSource
from tfx_bridge.evaluation.targets import Targets, read_targets

_MOST_BLOCKS_SEARCHED = 400
_LEAST_PADDING = 5


def check_output_shape(
    head: Head, targets: Targets, shape: tf.TensorShape, source: FeatureSource, files: Sequence[str]
) -> int | None:
    """Returns how many scores a position has, if the signature or the label says."""
    if shape.rank is None or (shape.rank > 1 and shape[-1] is None):
        width = targets.values.shape[-1] if head.label.encoding == "identity" else head.depth
    else:
        width = head.width(targets, tuple(size or 1 for size in shape[1:]))
        if head.label.encoding != "identity" and head.depth not in (None, width):
            head.check_width(width, _largest_id(head, source, files))
        if shape[1:].is_fully_defined():
            scores = np.broadcast_to(np.float32(0), (len(targets.mask), *shape[1:]))
            targets.align(scores, width)
    if width and head.label.encoding != "identity":
        targets.within(width)
    return width


def check_for_undeclared_padding(head: Head, targets: Targets) -> None:
    """Refuses sequences in which one id only ever fills the end, or only the start, of rows."""
    label = head.label
    is_declared = label.ignore_id is not None or label.mask_key is not None
    if is_declared or label.encoding != "one_hot" or len(targets.shape) != 1 or targets.is_ragged:
        return
    if not targets.mask.all() or not targets.example_weight.all():
        return
    for ids in (targets.values, targets.values[:, ::-1]):
        candidates, counts = np.unique(ids[:, -1], return_counts=True)
        filler = candidates[counts.argmax()]
        is_filler = ids == filler
        lengths = is_filler.sum(axis=1)
        partial = lengths[(lengths > 0) & (lengths < ids.shape[1])]
        only_fills = (np.diff(is_filler.astype(int), axis=1) >= 0).all()
        if only_fills and partial.sum() >= _LEAST_PADDING and len(set(partial)) > 1:
            raise BridgeError(
                f"Label {label.key!r} looks padded with id {filler}, and padding would be scored "
                f"as if it were text. Set ignore_id={filler} or mask_key=. If every position "
                "does count, set ignore_id=-1."
            )


def _largest_id(head: Head, source: FeatureSource, files: Sequence[str]) -> int:
    blocks = (block for path in files for block in records.read_blocks(path, 256))
    return max(
        read_targets(head.label, source.read(block).for_labels, None).values.max(initial=0)
        for block, _ in zip(blocks, range(_MOST_BLOCKS_SEARCHED), strict=False)
    )
