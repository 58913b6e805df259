"""An ONNX model, run by onnxruntime on the CPU."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from tfx_bridge import storage
from tfx_bridge.compat.imports import require_extra
from tfx_bridge.errors import BridgeError, brief_message
from tfx_bridge.evaluation.graphs.signature import cast_input, full_batches
from tfx_bridge.evaluation.models.predictors import Answer, Input, Predictor, values_of

_SUFFIX = ".onnx"
_DTYPES = {"float": "float32", "double": "float64"}
# What the converters of scikit-learn, XGBoost and LightGBM call a classifier's outputs.
_DECISIONS, _SCORES = ("label", "output_label"), ("probabilities", "output_probability")


def onnx_file_in(path: str) -> str | None:
    """Returns the file, given it or a folder that holds no SavedModel."""
    if not storage.is_folder(path):
        return path if path.lower().endswith(_SUFFIX) else None
    found = [each for each in storage.files_in(path) if each.lower().endswith(_SUFFIX)]
    if not found or tf.saved_model.contains_saved_model(path):
        return None
    if len(found) > 1:
        raise BridgeError(
            f"{path} holds {len(found)} ONNX files. Keep one, or define load_model(path) in the "
            "module_file to choose."
        )
    return found[0]


def load_session(path: str) -> Any:
    require_extra("onnx", f"The model {path}")
    import onnxruntime

    if not storage.exists(path):
        raise BridgeError(f"{path} does not exist. Check the model's path.")
    options = onnxruntime.SessionOptions()
    # Between calls, its threads would keep the cores from the metrics.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Only a local model can find weights that are stored beside it.
    model = storage.read(path) if storage.is_remote(path) else path
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise BridgeError(
            f"onnxruntime cannot load {path}: {brief_message(error)} Export it again."
        ) from None


def is_session(model: Any) -> bool:
    return type(model).__module__.startswith("onnxruntime")


class Onnx(Predictor):
    name = "The ONNX model"

    def __init__(self, session: Any) -> None:
        self._session, self._specs = session, session.get_inputs()
        self._outputs = [each.name for each in session.get_outputs()]
        self.inputs = [Input(spec.name, _width(spec.shape)) for spec in self._specs]
        sizes = (spec.shape[0] for spec in self._specs if spec.shape)
        self._batch_size = next((size for size in sizes if isinstance(size, int)), None)

    def predict(self, rows: pd.DataFrame, columns: Mapping[str, Sequence[str]]) -> Answer:
        rows = rows.rename(columns=str)
        inputs = {s.name: _fitted(values_of(rows[list(columns[s.name])]), s) for s in self._specs}
        outputs, classes = self._run(inputs, len(rows)), list[Any]()
        for name, output in outputs.items():
            if output.dtype == object and isinstance(output.flat[0], dict):
                classes = list(output.flat[0])
                outputs[name] = np.array([list(row.values()) for row in output], np.float32)
        if scores := next((name for name in _SCORES if name in outputs), None):
            outputs[_SCORES[0]] = outputs.pop(scores)
        return Answer(outputs, classes)

    def classes_shown(self, answer: Answer) -> Sequence[Any]:
        """With plain probabilities, the class of a column is the decision wherever it leads."""
        decisions, scores = (
            next((answer.outputs[name] for name in names if name in answer.outputs), None)
            for names in (_DECISIONS, _SCORES)
        )
        if answer.classes or decisions is None or scores is None or scores.ndim != 2:
            return answer.classes
        is_clear = (scores == scores.max(axis=1, keepdims=True)).sum(axis=1) == 1
        pairs = zip(scores.argmax(axis=1)[is_clear], np.ravel(decisions)[is_clear], strict=True)
        named = dict(pairs)
        if len(set(named.values())) == scores.shape[1]:
            return [named[column] for column in range(scores.shape[1])]
        for column, decision in named.items():
            if not isinstance(decision, str) and decision != column:
                raise BridgeError(
                    f"{self.name} calls its column {column} class {decision}, and does not name "
                    'the others. Export it with its ZipMap, as options={"zipmap": True} does.'
                )
        return ()

    def _run(self, inputs: Mapping[str, np.ndarray], rows: int) -> dict[str, np.ndarray]:
        order = full_batches(rows, self._batch_size or rows)
        parts = [self._session.run(None, {k: v[at] for k, v in inputs.items()}) for at in order]
        return {
            name: np.concatenate([np.atleast_1d(part[at]) for part in parts])[:rows]
            for at, name in enumerate(self._outputs)
        }


def _width(shape: Sequence[Any]) -> int | None:
    return shape[1] if len(shape) == 2 and isinstance(shape[1], int) else None


def _fitted(values: np.ndarray, spec: Any) -> np.ndarray:
    what, kind = f"Input {spec.name!r} of the ONNX model", spec.type.removeprefix("tensor(")[:-1]
    shape = [size if isinstance(size, int) else -1 for size in spec.shape[1:]]
    try:
        values = values.reshape(len(values), *shape)
    except ValueError:
        raise BridgeError(
            f"{what} takes rows of shape {spec.shape[1:]}, and is given {values.shape[1]} values. "
            f'Name its columns with input_features={{"{spec.name}": [...]}}.'
        ) from None
    if kind == "string":
        return np.where(pd.isna(values), "", values).astype(str).astype(object)
    if values.dtype.kind not in "biuf":
        raise BridgeError(f"{what} takes numbers, and some column that feeds it holds text.")
    numbers = tf.constant(values.astype(int) if values.dtype == bool else values)
    return np.asarray(cast_input(numbers, tf.as_dtype(_DTYPES.get(kind, kind)), what))
