"""The parts of TFMA that it does not export."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tensorflow_model_analysis.metrics import metric_specs, metric_types
from tensorflow_model_analysis.proto import config_pb2  # Exported only once TFX patches TFMA 0.52.
from tensorflow_model_analysis.slicer import slicer_lib
from tensorflow_model_analysis.utils.keras_lib import tf_keras
from tensorflow_model_analysis.writers import eval_config_writer

from tfx_bridge.errors import BridgeError

EVAL_CONFIG_NAME = eval_config_writer.EVAL_CONFIG_FILE
metric_instance = metric_specs.metric_instance
metric_computations = metric_specs.to_computations
slice_key_array = slicer_lib.slice_keys_to_numpy_array


def eval_run_json(eval_config: Any, model_locations: Mapping[str, str]) -> str:
    """Returns the text of eval_config.json."""
    return eval_config_writer._serialize_eval_run(
        eval_config, "<unknown>", "tfrecords", model_locations
    )


def default_metric_name(class_name: str) -> str:
    """Returns the name that TFMA gives a Keras 2 metric that has none."""
    return str(metric_specs._maybe_add_name_to_config({}, class_name)["name"])


def stock_metric_class(class_name: str) -> type | None:
    """Returns the class that TFMA takes for a name with no module: its own, else Keras 2's."""
    found = metric_types.registered_metrics().get(class_name)
    return found or getattr(tf_keras.metrics, class_name, None)


def metric_arguments(config: Any) -> dict[str, Any]:
    """Parses `MetricConfig.config`, whose braces TFMA lets users leave out."""
    text = config.config.strip()
    try:
        return json.loads(text if text.startswith("{") else f"{{{text}}}")
    except json.JSONDecodeError as error:
        raise BridgeError(
            f"The config of metric {config.class_name} is not JSON ({error}): {config.config}"
        ) from error


def slice_keys(features: Mapping[str, np.ndarray], specs: Sequence[Any]) -> list[tuple]:
    """Returns the slices that one example falls in, given `SingleSliceSpec`s."""
    return list(slicer_lib.get_slices_for_features_dicts([], dict(features), specs))
