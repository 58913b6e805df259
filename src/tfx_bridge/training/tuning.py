"""Gives `tuner_fn` the new inputs under any stock Tuner executor, local or in the cloud.

Those executors build `FnArgs` themselves and have no hook. So they are told to call this
module's `tuner_fn`, and what it needs to call the user's travels in `custom_config`.
"""

import functools
import json
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from tfx_bridge.compat import components as compat
from tfx_bridge.errors import BridgeError
from tfx_bridge.training.inputs import TrainingInputs

_ORIGINAL_CALL = "tfx_bridge_original_call"
# A distributed oracle takes it as an int32.
_ALL_TRIALS = 2**31 - 1


def as_stock_call(
    input_dict: compat.Artifacts, exec_properties: Mapping[str, Any]
) -> tuple[compat.Artifacts, dict[str, Any]]:
    """Returns the inputs and execution properties to pass on to a stock executor's `Do`."""
    stock_inputs = TrainingInputs(input_dict, exec_properties).stock_inputs()
    config = json.loads(exec_properties.get("custom_config") or "null")
    original = {
        "inputs": compat.jsonify_artifact_dict(input_dict),
        "properties": {k: v for k, v in exec_properties.items() if isinstance(v, str)},
    }
    # The cloud executors read keys of their own from custom_config, so the user's stay in place.
    config = {**(config if isinstance(config, dict) else {}), _ORIGINAL_CALL: json.dumps(original)}
    properties = {
        key: value
        for key, value in exec_properties.items()
        if key not in ("module_file", "module_path")
    }
    properties.update(tuner_fn=f"{__name__}.tuner_fn", custom_config=json.dumps(config))
    return stock_inputs, properties


def tuner_fn(fn_args: Any) -> Any:
    """Completes `fn_args` and calls the user's `tuner_fn` with it."""
    original = json.loads(fn_args.custom_config[_ORIGINAL_CALL])
    properties = original["properties"]
    fn_args.custom_config = compat.parse_custom_config(properties.get("custom_config") or "null")
    inputs = TrainingInputs(compat.parse_artifact_dict(original["inputs"]), properties)
    inputs.add_to(fn_args)
    if inputs.bundle is not None:
        # Older names that the stock Trainer fills and the stock Tuner does not.
        fn_args.transform_output = fn_args.transform_graph_path
        fn_args.schema_file = fn_args.schema_path
    result = compat.load_user_function(properties, "tuner_fn")(fn_args)
    import keras_tuner

    if oracle := getattr(result.tuner, "oracle", None):
        oracle.get_best_trials = functools.partial(_best_trials, oracle.get_best_trials)
    if isinstance(result.tuner, keras_tuner.Tuner):
        result.tuner.search = functools.partial(_search, result.tuner.search)
    return result


def _best_trials(best_trials: Callable[[int], Any], num_trials: int | None = 1) -> Any:
    """TFX asks for `max_trials` of them, which is None for Hyperband and for a whole grid."""
    return best_trials(_ALL_TRIALS if num_trials is None else num_trials)


def _search(search: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Only rewords Keras Tuner's refusal, since a custom `run_trial` may take any model."""
    import keras_tuner

    try:
        return search(*args, **kwargs)
    except keras_tuner.errors.FatalTypeError as error:
        # The message names only the model's own class, which may be the user's.
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        model_class = type(frame.f_locals.get("model"))
        if not any(base.__module__.startswith("tf_keras.") for base in model_class.__mro__):
            raise
        raise BridgeError(
            f"The Tuner's hypermodel built a legacy Keras 2 model (a tf_keras "
            f"{model_class.__name__}), but Keras Tuner takes only Keras 3 models. Write "
            "`import keras`, and build the model, its optimizer, loss and metrics from `keras`, "
            "not from tf_keras or tf.keras, which TensorFlow Transform turns into Keras 2."
        ) from error
