"""The parts of TFMA that it does not export."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorflow_model_analysis import version
from tensorflow_model_analysis.api import types
from tensorflow_model_analysis.evaluators import (
    confidence_intervals_util,
    metrics_plots_and_validations_evaluator as evaluator,
)
from tensorflow_model_analysis.metrics import metric_specs, metric_types, metric_util

# Exported only once TFX patches TFMA 0.52.
from tensorflow_model_analysis.proto import config_pb2, validation_result_pb2
from tensorflow_model_analysis.slicer import slicer_lib
from tensorflow_model_analysis.utils import util
from tensorflow_model_analysis.utils.keras_lib import tf_keras
from tensorflow_model_analysis.writers import (
    eval_config_writer,
    metrics_plots_and_validations_writer as writer,
)

from tfx_bridge.errors import BridgeError

# Older ones look for flips in a row's first score alone.
IS_BEFORE_0_52 = tuple(map(int, version.VERSION.split(".")[:2])) < (0, 52)
EVAL_CONFIG_NAME = eval_config_writer.EVAL_CONFIG_FILE
# The key and the text that stand in the results for a slice below min_slice_size.
ERROR = "__ERROR__"
SMALL_SLICE = (
    "Example count for this slice key is lower than the minimum required value: %d. No data is "
    "aggregated for this slice."
)

AggregationType, AttributionsKey = metric_types.AggregationType, metric_types.AttributionsKey
ValidationResult = validation_result_pb2.ValidationResult
ValidationFailure = validation_result_pb2.ValidationFailure
SlicingDetails = validation_result_pb2.SlicingDetails
metric_instance = metric_specs.metric_instance
metric_computations = metric_specs.to_computations
sub_keys_of, weightings_of = metric_specs._create_sub_keys, metric_specs._example_weight_options
separated = evaluator._filter_and_separate_computations
is_private, is_numeric = evaluator._is_private_metrics, evaluator._is_metric_diffable
only_keys_of = evaluator._filter_by_key_type
mean_and_std = confidence_intervals_util.mean_and_std
WithInterval = types.ValueWithTDistribution
merge_extracts = util.merge_extracts
is_cross_slice = slicer_lib.is_cross_slice_key
slice_message = slicer_lib.serialize_slice_key
cross_slice_message = slicer_lib.serialize_cross_slice_key
metrics_message = writer.convert_slice_metrics_to_proto
plots_message = writer.convert_slice_plots_to_proto
attributions_message = writer.convert_slice_attributions_to_proto


def eval_run_json(eval_config: Any, model_locations: Mapping[str, str]) -> str:
    """Returns the text of eval_config.json. Like the stock executor's, it names no examples."""
    return eval_config_writer._serialize_eval_run(
        eval_config,
        "<user provided PCollection>",
        "<unknown>",
        model_locations or {"": "<unknown>"},
    )


def default_metric_name(class_name: str) -> str:
    """Returns the name that TFMA gives a Keras 2 metric that has none."""
    return str(metric_specs._maybe_add_name_to_config({}, class_name)["name"])


def registered_metric_class(class_name: str) -> type | None:
    """Returns the class that TFMA takes for this name, whatever module the config gives."""
    return metric_types.registered_metrics().get(class_name)


def stock_metric_class(class_name: str) -> type | None:
    """Returns the class that TFMA takes for a name with no module: its own, else Keras 2's."""
    found = registered_metric_class(class_name) or getattr(tf_keras.metrics, class_name, None)
    return found or tf_keras.utils.get_registered_object(class_name)


def metric_arguments(config: Any) -> dict[str, Any]:
    """Parses `MetricConfig.config`, whose braces TFMA lets users leave out."""
    text = config.config.strip()
    try:
        return json.loads(text if text.startswith("{") else f"{{{text}}}")
    except json.JSONDecodeError as error:
        raise BridgeError(
            f"The config of metric {config.class_name} is not JSON ({error}): {config.config}"
        ) from error
