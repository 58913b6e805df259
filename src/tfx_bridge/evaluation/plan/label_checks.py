"""Checks a sample of a head's labels before inference."""

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.inputs.feature_source import FeatureSource
from tfx_bridge.evaluation.score.targets import Targets, read_targets
from tfx_bridge.examples.source import ExampleSource

_MOST_BLOCKS_SEARCHED = 400
_LEAST_PADDING = 5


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


def largest_id(head: Head, source: FeatureSource, examples: ExampleSource) -> int:
    """For the error about a depth that differs from the model's."""
    blocks = examples.blocks(256)
    return max(
        read_targets(head.label, source.read(block).for_labels, None).values.max(initial=0)
        for block, _ in zip(blocks, range(_MOST_BLOCKS_SEARCHED), strict=False)
    )
