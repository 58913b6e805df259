"""One signature of a SavedModel: what it takes, what it gives, and calling it."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfx_bridge.errors import BridgeError, tensorflow_message, unknown_name
from tfx_bridge.evaluation.score.inputs import tracing
from tfx_bridge.evaluation.score.inputs.per_process import PerProcess
from tfx_bridge.labels.reading import densify

_DEFAULT_SIGNATURES = ("predict", "serving_default")


class SavedModel:
    def __init__(self, path: str) -> None:
        if not tf.saved_model.contains_saved_model(path):
            raise BridgeError(
                f"There is no SavedModel at {path}. Export one to fn_args.serving_model_dir, "
                "with tf.saved_model.save or keras.export.ExportArchive."
            )
        self.path = path
        self._loaded = PerProcess(functools.partial(_load, path))

    @property
    def functions(self) -> Mapping[str, Any]:
        return self._loaded.get().signatures

    def signature(self, name: str) -> "Signature":
        """Returns the signature `name`, or for "" the one that TFMA would take."""
        defaults = [each for each in _DEFAULT_SIGNATURES if each in self.functions]
        name = name or next(iter(defaults), _DEFAULT_SIGNATURES[-1])
        if name not in self.functions:
            raise unknown_name("The signature", name, f"signatures of {self.path}", self.functions)
        return Signature(self, name)


class Signature:
    def __init__(self, model: SavedModel, name: str) -> None:
        self.model = model
        self.name = name

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        return dict(self._function.structured_input_signature[1])

    @property
    def output_shapes(self) -> dict[str, tf.TensorShape]:
        return {name: output.shape for name, output in self._function.structured_outputs.items()}

    @functools.cached_property
    def parsing(self) -> tracing.Parsing:
        return tracing.describe_parsing(self._function)

    def examples_input(self, features: Mapping[str, Any]) -> str | None:
        """Returns the name of the input that takes serialized examples, if there is one."""
        if len(self.input_specs) != 1:
            return None
        ((name, spec),) = self.input_specs.items()
        is_a_feature = feature_for_input(name, features) and not self.parsing.features
        return name if spec.dtype == tf.string and not is_a_feature else None

    def fit_input(self, name: str, feature: Any) -> tf.Tensor:
        """Gives a feature the dtype and the shape of the input `name`."""
        spec, tensor = self.input_specs[name], densify(feature)[0]
        if tensor.dtype != spec.dtype and tf.string not in (tensor.dtype, spec.dtype):
            tensor = tf.cast(tensor, spec.dtype)
        if spec.shape.rank and not spec.shape[1:].is_compatible_with(tensor.shape[1:]):
            row_shape, size = spec.shape[1:], math.prod(tensor.shape[1:])
            if row_shape.num_elements() == size or row_shape.as_list() == [None]:
                tensor = tf.reshape(tensor, [len(tensor), *(n or size for n in row_shape)])
            elif not isinstance(feature, tf.Tensor) and size < (row_shape.num_elements() or 0):
                padded = tf.zeros([len(tensor), row_shape.num_elements() - size], tensor.dtype)
                tensor = tf.concat([tf.reshape(tensor, [len(tensor), size]), padded], axis=1)
                tensor = tf.reshape(tensor, [len(tensor), *row_shape])
        if tensor.dtype != spec.dtype or not spec.shape[1:].is_compatible_with(tensor.shape[1:]):
            raise BridgeError(
                f"Input {name!r} of signature {self.name!r} takes {spec.dtype.name} rows of shape "
                f"{spec.shape[1:]}, but the feature has {tensor.dtype.name} of {tensor.shape[1:]}."
            )
        return tensor

    def call(self, inputs: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        try:
            return self._function(**inputs)
        except tf.errors.InvalidArgumentError as error:
            raise BridgeError(
                f"Signature {self.name!r} of {self.model.path} failed on these examples: "
                f"{tensorflow_message(error)}"
            ) from error

    def call_on_examples(self, records: tf.Tensor, features: Mapping[str, Any]) -> dict[str, Any]:
        if name := self.examples_input(features):
            return self.call({name: self.fit_input(name, records)})
        sources = {name: self.require_feature(name, features) for name in self.input_specs}
        return self.call({name: self.fit_input(name, features[sources[name]]) for name in sources})

    def require_feature(self, input_name: str, features: Mapping[str, Any]) -> str:
        feature = feature_for_input(input_name, features)
        if feature is None:
            what = f"An input of signature {self.name!r}"
            raise unknown_name(what, input_name, "features that could feed it", features)
        return feature

    @property
    def _function(self) -> Any:
        return self.model.functions[self.name]


def feature_for_input(name: str, features: Mapping[str, Any]) -> str | None:
    """Keras adds "_input" to some input names, and TensorFlow rewrites them as identifiers."""
    if name in features:
        return name
    wanted = {name.lower(), name.lower().removesuffix("_input")}
    matches = [each for each in features if re.sub(r"\W", "_", each).lower() in wanted]
    return matches[0] if len(matches) == 1 else None


def _load(path: str) -> Any:
    return tf.saved_model.load(path, tags=[tf.saved_model.SERVING])
