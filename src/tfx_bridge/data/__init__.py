"""Datasets between pipeline steps, and one batch for each key. Needs TensorFlow but not TFX."""

from typing import TYPE_CHECKING

from tfx_bridge.compat.imports import lazy_exports

__all__ = ["batch_by_key", "load_dataset", "load_tensors", "save_dataset", "save_tensors"]

if TYPE_CHECKING:
    from tfx_bridge.data.batching import batch_by_key
    from tfx_bridge.data.datasets import load_dataset, save_dataset
    from tfx_bridge.data.tensors import load_tensors, save_tensors

__getattr__ = lazy_exports(__name__)
