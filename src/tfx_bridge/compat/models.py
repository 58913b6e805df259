"""How TFMA loads a model, what it takes from one that Keras 2 saved, and how one is run."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.util import _pywrap_util_port
from tensorflow_model_analysis.evaluators import keras_util
from tensorflow_model_analysis.extractors import transformed_features_extractor
from tensorflow_model_analysis.utils import model_util

# The signatures that make transformed features, if `preprocessing_function_names` names none.
DEFAULT_PREPROCESSING = transformed_features_extractor._DEFAULT_SIGNATURE_NAMES
KERAS_2_METADATA = "keras_metadata.pb"


class Compiled(NamedTuple):
    """A model's compiled metrics and losses, and a function that loads a copy of it.

    `definitions` has, for each key, the metric or the losses that give its value.
    """

    keys: Sequence[Any]
    definitions: Sequence[Sequence[Any]]
    load: Callable[[], Any] | None  # None if only `Model.evaluate` can compute them.


def compiled_metrics(shared_model: Any, model_name: str, eval_config: Any) -> Compiled | None:
    loader = shared_model.model_loader
    for each in keras_util.metric_computations_using_keras_saved_model(
        model_name, loader, eval_config
    ):
        if not isinstance(each.combiner, keras_util._KerasCompiledMetricsCombiner):
            return Compiled(each.keys, (), None)
        model = loader.load()
        losses = [loss for loss in tf.nest.flatten(model.compiled_loss._losses) if loss]
        definitions = [[metric] for metric in model.compiled_metrics.metrics]
        # The total comes first. Only a model of several outputs also has each one's loss.
        definitions += [losses, *([loss] for loss in losses)][: len(model.compiled_loss.metrics)]
        return Compiled(each.keys, definitions, loader.construct_fn)
    return None


def pools_large_buffers() -> bool:
    """With oneDNN, TensorFlow keeps large buffers. Without it, each page of each one is a fault."""
    return bool(_pywrap_util_port.IsMklEnabled())


def keras_function(layer: Any, name: str) -> Any:
    """Returns a Keras 2 model as a signature, or None unless it takes only dense tensors."""
    specs = model_util.get_input_specs(layer) if model_util.is_callable_fn(layer) else None
    if not (specs and all(isinstance(spec, tf.TensorSpec) for spec in specs.values())):
        return None

    def call(**inputs: tf.Tensor) -> dict[str, Any]:
        outputs = layer(inputs)
        if isinstance(outputs, dict):
            return outputs
        names = getattr(layer, "output_names", None) or [name]
        return dict(zip(names, tf.nest.flatten(outputs), strict=True))

    return tf.function(call, autograph=False).get_concrete_function(**specs)
