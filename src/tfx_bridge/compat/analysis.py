"""The parts of TFMA that it does not export."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# TFMA 0.52 does not export its config messages until TFX patches them in.
from tensorflow_model_analysis.metrics import metric_specs
from tensorflow_model_analysis.proto import config_pb2
from tensorflow_model_analysis.slicer import slicer_lib

__all__ = [
    "config_pb2",
    "metric_computations",
    "metric_instance",
    "slice_key_array",
    "slice_keys",
]

metric_instance = metric_specs.metric_instance
metric_computations = metric_specs.to_computations
slice_key_array = slicer_lib.slice_keys_to_numpy_array


def slice_keys(features: Mapping[str, np.ndarray], specs: Sequence[Any]) -> list[tuple]:
    """Returns the slices that one example falls in, given `SingleSliceSpec`s."""
    return list(slicer_lib.get_slices_for_features_dicts([], dict(features), specs))
