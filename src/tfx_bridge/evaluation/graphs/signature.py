"""One signature of a SavedModel: what it takes, what it gives, and calling it."""

import functools
import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.compat.models import keras_function
from tfx_bridge.errors import BridgeError, brief_message, unknown_name
from tfx_bridge.evaluation.graphs.custom_ops import explaining_custom_ops
from tfx_bridge.evaluation.graphs.facts import Footprint, GraphFacts, Parsing, read_graph
from tfx_bridge.evaluation.graphs.per_process import PerProcess
from tfx_bridge.evaluation.job import MissingFeature
from tfx_bridge.examples.columns import as_float32
from tfx_bridge.examples.rows import Rows
from tfx_bridge.labels.lists import densify

# Among the functions of a Keras 2 model: the model itself, which TFMA prefers to a signature.
KERAS_CALL = "__call__"
_DEFAULT_SIGNATURES = ("predict", "serving_default", KERAS_CALL)


class SavedModel:
    """A model's signatures. It is loaded once in each process.

    Args:
        input_features: The feature that feeds each input of another name.
        load: Loads it in place of TensorFlow's loader, perhaps as a Keras 2 model.
        layers: Attributes of such a model that are called as if they were signatures.
    """

    def __init__(
        self,
        path: str,
        input_features: Mapping[str, str] | None = None,
        load: Callable[[], Any] | None = None,
        layers: Collection[str] = (),
    ) -> None:
        if not (load or tf.saved_model.contains_saved_model(path)):
            raise BridgeError(
                f"There is no SavedModel at {path}. Export one to fn_args.serving_model_dir, "
                "with tf.saved_model.save or keras.export.ExportArchive. For another kind of "
                "model, store an .onnx file, or define load_model(path) in the module_file."
            )
        self.path, self.input_features = path, dict(input_features or {})
        load = load or functools.partial(tf.saved_model.load, path, [tf.saved_model.SERVING])
        self._loaded = PerProcess(functools.partial(_Loaded, load, tuple(layers)))

    @property
    def loaded(self) -> Any:
        return self._loaded.get().model

    @property
    def functions(self) -> Mapping[str, Any]:
        return self._loaded.get().functions

    def signature(self, name: str) -> "Signature":
        """Returns the signature `name`, or for "" the one that TFMA would take."""
        defaults = [each for each in _DEFAULT_SIGNATURES if each in self.functions]
        name = name or next(iter(defaults), "serving_default")
        if name not in self.functions:
            raise unknown_name("The signature", name, f"signatures of {self.path}", self.functions)
        return Signature(self, name)


class _Loaded:
    def __init__(self, load: Callable[[], Any], layers: Collection[str]) -> None:
        with explaining_custom_ops():
            self.model = load()
        self.functions = dict(getattr(self.model, "signatures", {}))
        for name in {KERAS_CALL, *layers} - self.functions.keys():
            layer = self.model if name == KERAS_CALL else getattr(self.model, name, None)
            if function := keras_function(layer, name):
                self.functions[name] = function


class Signature:
    def __init__(self, model: SavedModel, name: str) -> None:
        self.model = model
        self.name = name

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        return dict(self.function.structured_input_signature[1])

    @property
    def output_shapes(self) -> dict[str, tf.TensorShape]:
        return {name: output.shape for name, output in self.function.structured_outputs.items()}

    @property
    def output_specs(self) -> dict[str, tf.TensorSpec]:
        outputs = self.function.structured_outputs
        return {name: tf.TensorSpec(each.shape, each.dtype) for name, each in outputs.items()}

    @functools.cached_property
    def facts(self) -> GraphFacts:
        return read_graph(self.function)

    @property
    def parsing(self) -> Parsing:
        return self.facts.parsing

    @property
    def footprint(self) -> Footprint:
        return self.facts.footprint

    @functools.cached_property
    def batch_size(self) -> int | None:
        """The number of rows that every call must have, if the signature fixes it."""
        inputs = [spec.shape for spec in self.input_specs.values()]
        fixed = next((shape[0] for shape in inputs if shape.rank and shape[0]), None)
        # A model can also fix it inside, and then every output has it.
        sizes = {shape[0] if shape.rank else None for shape in self.output_shapes.values()}
        return fixed or (sizes.pop() if len(sizes) == 1 else None)

    def examples_input(self, features: Mapping[str, Any]) -> str | None:
        """Returns the name of the input that takes serialized examples, if there is one."""
        if len(self.input_specs) != 1:
            return None
        ((name, spec),) = self.input_specs.items()
        is_a_feature = name in self.model.input_features or (
            self.feature_for(name, features) and not self.parsing.features
        )
        takes_records = name == "examples" or not self.parsing.reads_plain_text
        return name if spec.dtype == tf.string and takes_records and not is_a_feature else None

    def fit_input(self, name: str, feature: Any) -> tf.Tensor:
        """Gives a feature the dtype and the shape of the input `name`, or refuses it."""
        spec, (tensor, present) = self.input_specs[name], densify(feature)
        what = f"Input {name!r} of signature {self.name!r}"
        if spec.dtype.is_floating and spec.shape.rank and not isinstance(feature, tf.Tensor):
            tensor, present = _with_nan(tensor, present, spec, what)
        lengths: Any = [tensor.shape[1:].num_elements()]
        if not isinstance(feature, tf.Tensor):
            lengths = np.unique(np.asarray(present).reshape(len(tensor), lengths[0]).sum(axis=1))
        if spec.shape.rank and not spec.shape[1:].is_compatible_with(tensor.shape[1:]):
            row_shape, size = spec.shape[1:], math.prod(tensor.shape[1:])
            steps, rest = divmod(size, math.prod(filter(None, row_shape)))
            is_flat = tensor.shape.rank <= 2 or row_shape.rank == 1
            has_steps = is_flat and list(row_shape).count(None) == 1 and not rest
            if row_shape.num_elements() == size or has_steps:
                tensor = tf.reshape(tensor, [len(tensor), *(n or steps for n in row_shape)])
        fits = spec.shape[1:].is_compatible_with(tensor.shape[1:])
        if not fits or lengths[0] != tensor.shape[1:].num_elements():
            found = " or ".join(map(str, sorted({lengths[0], lengths[-1]})))
            raise BridgeError(
                f"{what} takes rows of shape {spec.shape[1:]}, but its feature has {found} values "
                "in a row. Only a missing float is filled in: give every row its values, for "
                "instance in Transform, or use a signature that parses the examples itself."
            )
        return tensor if tensor.dtype == spec.dtype else cast_input(tensor, spec.dtype, what)

    def call(self, inputs: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        size = self.batch_size
        rows = len(next(iter(inputs.values()))) if size and inputs else 0
        if not size or size == rows or not rows:
            return self._call(inputs)
        order = full_batches(rows, size)
        parts = [self._call({k: tf.gather(v, each) for k, v in inputs.items()}) for each in order]
        return {name: _joined([part[name] for part in parts], rows) for name in parts[0]}

    def features_read(self, features: Mapping[str, Any]) -> list[str]:
        """Returns those of `features` that `call_on_examples` passes to it."""
        names = () if self.examples_input(features) else self.input_specs
        return [self.require_feature(name, features) for name in names]

    def takes_whole_records(self, features: Mapping[str, Any]) -> bool:
        """Whether it takes serialized examples, and its graph does not show what it reads there."""
        return bool(self.examples_input(features)) and not self.parsing.all_features

    def call_on_examples(self, rows: Rows, features: Mapping[str, Any]) -> dict[str, Any]:
        if name := self.examples_input(features):
            return self.call(
                {name: self.fit_input(name, rows.serialized(self.parsing.all_features))}
            )
        sources = {name: self.require_feature(name, features) for name in self.input_specs}
        return self.call({name: self.fit_input(name, features[sources[name]]) for name in sources})

    def feature_for(self, name: str, features: Collection[str]) -> str | None:
        if feature := self.model.input_features.get(name):
            return feature if feature in features else None
        return matching_feature(name, features)

    def require_feature(self, name: str, features: Collection[str]) -> str:
        if (feature := self.feature_for(name, features)) is not None:
            return feature
        if given := self.model.input_features.get(name):
            raise unknown_name(f"The feature for input {name!r}", given, "features", features)
        what = f"An input of signature {self.name!r}"
        error = unknown_name(what, name, "features that could feed it", features)
        fix = f'To name its feature, or a list of columns, pass input_features={{"{name}": ...}}.'
        raise MissingFeature(f"{error} {fix}", repr(name))

    def _call(self, inputs: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        try:
            return self._run(inputs)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, TypeError) as error:
            message = (
                f"Signature {self.name!r} of {self.model.path} failed on these examples: "
                f"{brief_message(error)} Check that they are the kind it was exported for."
            )
            lacking = re.search(r"Feature: (.+?) \(data type: \w+\) is required", message)
            raise (
                MissingFeature(message, repr(lacking[1])) if lacking else BridgeError(message)
            ) from None

    def _run(self, inputs: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        return self.function(**inputs)

    @property
    def function(self) -> Any:
        return self.model.functions[self.name]


def matching_feature(name: str, features: Collection[str]) -> str | None:
    """Keras adds "_input" to some input names, and exporters rewrite them as identifiers."""
    if name in features:
        return name
    wanted = {name.lower(), name.lower().removesuffix("_input")}
    matches = [each for each in features if re.sub(r"\W", "_", each).lower() in wanted]
    return matches[0] if len(matches) == 1 else None


def _with_nan(
    tensor: tf.Tensor, present: tf.Tensor, spec: tf.TensorSpec, what: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """A row that lacks the feature altogether gets NaN, which is how a forest is told so."""
    size, is_absent = (
        spec.shape[1:].num_elements(),
        ~np.asarray(present).any(axis=-1, keepdims=True),
    )
    if tensor.shape.rank != 2 or not size or not is_absent.any():
        return tensor, present
    if is_absent.all():
        return tf.fill([len(tensor), size], tf.constant(np.nan, spec.dtype)), tf.ones(
            [len(tensor), size], tf.bool
        )
    return tf.where(is_absent, np.nan, cast_input(tensor, spec.dtype, what)), present | is_absent


def cast_input(tensor: tf.Tensor, dtype: tf.DType, what: str) -> tf.Tensor:
    """A double is rounded for a model of narrower floats, as it is wherever that model serves."""
    problem = f"the feature has {tensor.dtype.name}"
    if tensor.dtype == tf.float64 and dtype.is_floating:
        tensor = tf.constant(as_float32(np.asarray(tensor), what))
    if tf.string not in (tensor.dtype, dtype):
        cast = tf.cast(tensor, dtype)
        before, after = np.asarray(tensor), np.asarray(tf.cast(cast, tensor.dtype))
        changed = before[(before != after) & ~(np.isnan(before) & np.isnan(after))]
        if not changed.size:
            return cast
        problem = f"that would change the feature's value {changed[0]}"
    raise BridgeError(
        f"{what} takes {dtype.name}, but {problem}. Export the model with an input of the "
        "feature's type, or convert the feature in Transform."
    )


def full_batches(rows: int, size: int) -> np.ndarray:
    """Returns the rows of each batch, for a model that fixes their size. The last row pads."""
    return np.minimum(np.arange(-(-rows // size) * size), rows - 1).reshape(-1, size)


def _joined(parts: list[Any], rows: int) -> Any:
    """Joins the outputs of several calls, each of which may be padded to its own longest row."""
    dense = [densify(part)[0] for part in parts]
    if not dense[0].shape.rank:
        return dense[0]
    if dense[0].shape.rank == 2 and not dense[0].dtype.is_floating:
        # Padding with 0 would add an id.
        lists = [tf.ragged.boolean_mask(*densify(part)) for part in parts]
        is_even = all(isinstance(p, tf.Tensor) and p.shape == parts[0].shape for p in parts)
        return tf.concat(parts if is_even else lists, axis=0)[:rows]
    shape = np.max([each.shape for each in dense], axis=0)
    padded = [tf.pad(each, [(0, gap) for gap in shape - each.shape]) for each in dense]
    return tf.concat(padded, axis=0)[:rows]
