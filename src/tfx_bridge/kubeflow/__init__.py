"""Runs a TFX pipeline on open-source Kubeflow Pipelines 2."""

from typing import TYPE_CHECKING

from tfx_bridge._kfp import require_kfp
from tfx_bridge._lazy import lazy_exports, require_tfx

require_tfx(__name__)
require_kfp(__name__)

__all__ = ["to_kfp_pipeline"]

if TYPE_CHECKING:
    from tfx_bridge.kubeflow.pipeline import to_kfp_pipeline

__getattr__ = lazy_exports(__name__, {"to_kfp_pipeline": "pipeline"})
