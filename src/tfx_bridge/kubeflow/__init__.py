"""Runs a TFX pipeline on open-source Kubeflow Pipelines 2."""

from typing import TYPE_CHECKING

from tfx_bridge.compat.imports import lazy_exports, require_extra

require_extra("tfx", __name__)
require_extra("kfp", __name__)

__all__ = ["to_kfp_pipeline"]

if TYPE_CHECKING:
    from tfx_bridge.kubeflow.pipeline import to_kfp_pipeline

__getattr__ = lazy_exports(__name__)
