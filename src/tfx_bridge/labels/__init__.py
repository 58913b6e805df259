"""What a label is: described once, resolved against Transform's outputs, read from features."""

from typing import TYPE_CHECKING

from tfx_bridge.compat.imports import lazy_exports
from tfx_bridge.labels.resolved import ResolvedLabelTransform, resolve
from tfx_bridge.labels.transform import (
    LabelTransform,
    as_label_transforms,
    labels_from_json,
    labels_to_json,
)

__all__ = [
    "LabelBatch",
    "LabelTransform",
    "ResolvedLabelTransform",
    "as_label_transforms",
    "labels_from_json",
    "labels_to_json",
    "read_labels",
    "resolve",
]

if TYPE_CHECKING:
    from tfx_bridge.labels.reading import LabelBatch, read_labels

__getattr__ = lazy_exports(__name__)
