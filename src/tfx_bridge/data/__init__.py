"""Tables from CSV files, datasets between pipeline steps, and batches by key. Needs no TFX."""

from typing import TYPE_CHECKING

from tfx_bridge.compat.imports import lazy_exports

__all__ = [
    "batch_by_key",
    "load_dataset",
    "load_tensors",
    "read_table",
    "save_dataset",
    "save_tensors",
]

if TYPE_CHECKING:
    from tfx_bridge.data.batching import batch_by_key
    from tfx_bridge.data.datasets import load_dataset, save_dataset
    from tfx_bridge.data.tables.frames import read_table
    from tfx_bridge.data.tensors import load_tensors, save_tensors

__getattr__ = lazy_exports(__name__)
