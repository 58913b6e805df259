"""For `run_fn` and `tuner_fn`: their inputs, hyperparameters and warm starts."""

from typing import TYPE_CHECKING

from tfx_bridge.compat.imports import lazy_exports

__all__ = ["WarmStart", "load_hyperparameters", "warm_start"]

if TYPE_CHECKING:
    from tfx_bridge.training.hyperparameters import load_hyperparameters
    from tfx_bridge.training.weights import WarmStart, warm_start

__getattr__ = lazy_exports(__name__)
