"""TFX components for labels and statistics that exist only after Transform."""

from typing import TYPE_CHECKING

from tfx_bridge.compat.imports import lazy_exports
from tfx_bridge.compat.version import __version__ as __version__

__all__ = [
    "Bundle",
    "LabelTransform",
    "SavedDataset",
    "TransformBundle",
    "evaluate",
    "load_metrics",
]

if TYPE_CHECKING:
    from tfx_bridge.artifacts.bundle import TransformBundle
    from tfx_bridge.artifacts.dataset import SavedDataset
    from tfx_bridge.bundle import Bundle
    from tfx_bridge.evaluation.standalone import evaluate
    from tfx_bridge.labels import LabelTransform
    from tfx_bridge.report import load_metrics

__getattr__ = lazy_exports(__name__)
