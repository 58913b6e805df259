"""`Predictor`: a Python function or an estimator, which takes a data frame and gives arrays."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfx_bridge.errors import BridgeError

OUTPUT = "predictions"
# The name under which `input_features` lists the columns of an estimator that names none.
ESTIMATOR_INPUT = "X"


class Input(NamedTuple):
    """Something that a predictor takes. With no such feature, `width` columns may stand for it."""

    name: str
    width: int | None = None


class Answer(NamedTuple):
    """`classes` name the columns of the only output of scores, where the predictor says so."""

    outputs: Mapping[str, Any]
    classes: Sequence[Any] = ()


class Predictor(abc.ABC):
    """With no `inputs`, it takes every column that may be shown to it."""

    name: str
    inputs: Sequence[Input] = ()
    is_regressor = False

    @abc.abstractmethod
    def predict(self, rows: pd.DataFrame, columns: Mapping[str, Sequence[str]]) -> Answer:
        """`columns` are those of `rows` that feed each input."""

    def classes_shown(self, answer: Answer) -> Sequence[Any]:
        """Returns the classes, given the answer for the first rows."""
        return answer.classes


def predictor_of(model: Any) -> Predictor:
    if hasattr(model, "predict_proba") or hasattr(model, "predict"):
        return _Estimator(model)
    if callable(model):
        return _Function(model)
    raise BridgeError(
        f"A {type(model).__name__} is no model. Give a SavedModel's folder, an .onnx file, an "
        "estimator with predict_proba or predict, or a function from a data frame to an array."
    )


class _Function(Predictor):
    """It may give a dict of outputs, or a frame whose columns are named after the classes."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.name = f"The function {getattr(function, '__name__', type(function).__name__)}"

    def predict(self, rows: pd.DataFrame, columns: Mapping[str, Sequence[str]]) -> Answer:
        index, result = rows.index, self._function(rows)
        outputs = result if isinstance(result, Mapping) else {OUTPUT: result}
        classes = list(result.columns) if isinstance(result, pd.DataFrame) else []
        outputs = {str(name): _in_order(each, index) for name, each in outputs.items()}
        return Answer(outputs, classes if len(classes) > 1 else ())


class _Estimator(Predictor):
    """scikit-learn's interface, which XGBoost and LightGBM share, or an XGBoost `Booster`."""

    def __init__(self, estimator: Any) -> None:
        self._estimator, self.name = estimator, f"The {type(estimator).__name__}"
        self._is_booster = hasattr(estimator, "inplace_predict")
        names = getattr(
            estimator, "feature_names" if self._is_booster else "feature_names_in_", None
        )
        width = estimator.num_features() if self._is_booster else None
        width = getattr(estimator, "n_features_in_", width)
        self._has_names = names is not None
        self.inputs = [Input(ESTIMATOR_INPUT, width)] if width else []
        if names is not None:
            self.inputs = [Input(str(name)) for name in names]
        self._classes = list(getattr(estimator, "classes_", ()))
        self.is_regressor = hasattr(estimator, "get_params") and not self._classes

    def predict(self, rows: pd.DataFrame, columns: Mapping[str, Sequence[str]]) -> Answer:
        given: Any = rows
        rows = rows.rename(columns=str)
        if self._has_names:
            given = rows[[each[0] for each in columns.values()]].set_axis(list(columns), axis=1)
        elif columns:
            given = _as_matrix(rows[list(columns[ESTIMATOR_INPUT])])
        if self._is_booster:
            return Answer({OUTPUT: self._estimator.inplace_predict(given)})
        if hasattr(self._estimator, "predict_proba"):
            scores = self._estimator.predict_proba(given)
            if isinstance(scores, list) and all(np.shape(s) == (len(rows), 2) for s in scores):
                # Each of several binary labels has two columns.
                return Answer({OUTPUT: np.stack([each[:, 1] for each in scores], axis=1)})
            return Answer({OUTPUT: scores}, self._classes)
        predicted = np.asarray(self._estimator.predict(given))
        if self._classes and predicted.ndim == 1:
            predicted = predicted[:, None] == np.array(self._classes)
        return Answer({OUTPUT: predicted}, self._classes)


def values_of(rows: pd.DataFrame) -> np.ndarray:
    """Returns `[rows, values]`: each column's one value, or its list. Missing numbers are NaN."""
    return np.hstack([_column_values(column) for _, column in rows.items()])


def _column_values(column: pd.Series) -> np.ndarray:
    if column.dtype == object and isinstance(column.iloc[0], np.ndarray | list):
        return np.stack([np.ravel(np.array(list(each))) for each in column])
    if not pd.api.types.is_numeric_dtype(column) or isinstance(column.dtype, np.dtype):
        return column.to_numpy()[:, None]
    if column.hasnans:
        return column.to_numpy(float, na_value=np.nan)[:, None]
    return np.array(column.tolist())[:, None]


def _as_matrix(rows: pd.DataFrame) -> Any:
    """A frame whose columns were numbered has no names either, and may mix types."""
    if all(map(pd.api.types.is_numeric_dtype, rows.dtypes)) or rows.shape[1] == 1:
        return values_of(rows)
    return rows.set_axis(range(rows.shape[1]), axis=1)


def _in_order(output: Any, index: pd.Index) -> Any:
    """A function that sorts or groups its frame gives the rows back in another order."""
    is_indexed = isinstance(output, pd.Series | pd.DataFrame)
    if is_indexed and len(output) == len(index) and index.isin(output.index).all():
        return output.loc[index]
    return output
