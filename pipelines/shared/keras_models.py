"""What the two demo models share: reporting epochs, and exporting for raw examples."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

Tensors = Mapping[str, Any]

_LOGGER = logging.getLogger(__name__)


def log_epochs() -> keras.callbacks.Callback:
    def log(epoch: int, logs: Mapping[str, float]) -> None:
        _LOGGER.info("epoch %d, validation loss %.3f", epoch + 1, logs["val_loss"])

    return keras.callbacks.LambdaCallback(on_epoch_end=log)


def export(
    model: keras.Model,
    transform_output: Any,
    raw_features: list[str],
    folder: str,
    **more_signatures: Callable[[Callable[[Tensors], Tensors]], Any],
) -> None:
    """Writes a SavedModel whose `serving_default` scores serialized raw examples.

    Args:
        model: Takes a dict of transformed features.
        transform_output: The `tft.TFTransformOutput` whose graph goes into the SavedModel.
        raw_features: The raw features that a request has. The label is not among them.
        folder: Where to write.
        more_signatures: Each is given the function from raw features to transformed ones, and
            returns a `tf.function` with an input signature.
    """
    transform = transform_output.transform_features_layer()
    raw_spec = transform_output.raw_feature_spec()
    request_spec = {name: raw_spec[name] for name in raw_features}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")])
    def serve(examples: tf.Tensor) -> Tensors:
        features = transform(tf.io.parse_example(examples, request_spec))
        return {"scores": model({name: features[name] for name in model.input}, training=False)}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(transform)
    archive.add_endpoint("serving_default", serve)
    for name, make_signature in more_signatures.items():
        archive.add_endpoint(name, make_signature(transform))
    archive.write_out(folder, verbose=False)
