"""`FrameModel`: a `Predictor`, and the data frame that it is shown of each block."""

import dataclasses
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from tfx_bridge.errors import BridgeError, brief_message, unknown_name
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.facts import Footprint
from tfx_bridge.evaluation.graphs.signature import matching_feature
from tfx_bridge.evaluation.job import MissingFeature
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.models.model import Model, Output
from tfx_bridge.evaluation.models.predictors import Answer, Input, Predictor
from tfx_bridge.examples.table_rows import TableRows
from tfx_bridge.labels.lists import densify

_ROWS = "rows"
_ROWS_TRIED = 1000


@dataclasses.dataclass(frozen=True)
class FrameModel(Model):
    """A table's columns go to it as they are. Other features are made into columns.

    Attributes:
        fed_by: The columns of each of the predictor's inputs.
        shown: The frame's columns, in order.
        lists: Those of `parsed` that have a list in each cell.
    """

    predictor: Callable[[], Predictor]
    fed_by: Mapping[str, Sequence[str]]
    shown: Sequence[str]
    parsed: Collection[str]
    lists: Collection[str]
    specs: Mapping[str, tf.TensorSpec] = dataclasses.field(default_factory=dict)
    classes: Sequence[str] = ()
    is_regressor: bool = False

    @staticmethod
    def of(
        predictor: Callable[[], Predictor],
        sample: Block,
        hidden: Collection[str],
        input_features: Mapping[str, str],
        notes: list[str],
    ) -> "FrameModel":
        """`hidden` are the label and all that would give it away."""
        table = sample.rows if isinstance(sample.rows, TableRows) else None
        own = sorted(sample.stored) if table is None else table.names
        names = list(dict.fromkeys([*own, *sorted(sample.computed)]))
        feed = _Feed(predictor().name, names, hidden, input_features, notes)
        inputs = predictor().inputs
        has_order = table is not None and not sample.computed and len(inputs) == 1
        fed_by = {each.name: feed.columns_of(each, has_order=has_order) for each in inputs}
        shown = list(dict.fromkeys(n for each in fed_by.values() for n in each)) or feed.allowed
        parsed = [name for name in shown if name in sample.computed or table is None]
        lists = [
            n for n in parsed if densify(sample.computed_first[n])[0].shape[1:].num_elements() > 1
        ]
        model = FrameModel(predictor, fed_by, shown, parsed, lists)
        return model._as_shown_by(model.inputs(sample)[_ROWS][:_ROWS_TRIED])

    @property
    def outputs(self) -> Mapping[str, tf.TensorSpec]:
        return self.specs

    @property
    def required_features(self) -> Collection[str]:
        return self.parsed

    @property
    def columns(self) -> Collection[str]:
        return [name for name in self.shown if name not in self.parsed]

    @property
    def footprint(self) -> Footprint:
        """Nothing shows what it takes, so it gets at most 16,384 rows in 30 MiB."""
        return Footprint((1920, 0, 0))

    def inputs(self, block: Block) -> Mapping[str, Any]:
        frame = pd.DataFrame(index=pd.RangeIndex(len(block)))
        if isinstance(block.rows, TableRows):
            frame = block.rows.to_frame(self.columns)
        made = {n: _cells(block.computed_first[n], is_list=n in self.lists) for n in self.parsed}
        return {_ROWS: frame.assign(**made)[list(self.shown)] if made else frame}

    def predict(self, inputs: Mapping[str, Any]) -> dict[str, Output | Deferred]:
        outputs = self._answer(inputs[_ROWS]).outputs
        return {n: tf.constant(v) if v.dtype == object else v for n, v in outputs.items()}

    def _as_shown_by(self, rows: pd.DataFrame) -> "FrameModel":
        """Two rows show the size of an answer, before a call on many."""
        first = self._answer(rows[:2]).outputs
        size = sum(each[:1].size for each in first.values())
        answer = self._answer(rows[: max(2, 2**20 // max(1, size))])
        specs = {
            name: tf.TensorSpec([None, *each.shape[1:]], tf.as_dtype(each.dtype))
            for name, each in answer.outputs.items()
        }
        classes = list(map(_class_name, self.predictor().classes_shown(answer)))
        is_regressor = self.predictor().is_regressor
        return dataclasses.replace(self, specs=specs, classes=classes, is_regressor=is_regressor)

    def _answer(self, rows: pd.DataFrame) -> Answer:
        predictor = self.predictor()
        try:
            # A copy, since a function may change its frame.
            answer = predictor.predict(rows.reset_index(drop=True), self.fed_by)
            outputs = {name: _as_array(each) for name, each in answer.outputs.items()}
        except (BridgeError, MemoryError):
            raise
        except Exception as error:
            raise BridgeError(
                f"{predictor.name} failed on these rows, with a {type(error).__name__}: "
                f"{brief_message(error)} It is given the columns {_some(self.shown)}, and never "
                "the label."
            ) from error
        for output in (each for each in outputs.values() if each.shape[:1] != (len(rows),)):
            raise BridgeError(
                f"{predictor.name} gave the shape {output.shape} for {len(rows)} rows. It must "
                "give one prediction, or one row of scores, for each. To choose its columns or "
                "its output, wrap it in a function."
            )
        if self.classes and answer.classes and [*map(_class_name, answer.classes)] != self.classes:
            raise BridgeError(
                f"{predictor.name} names its columns otherwise for some rows than for the first. "
                "Give every class a column, in one order."
            )
        return answer._replace(outputs=outputs)


@dataclasses.dataclass(frozen=True)
class _Feed:
    """Chooses among the columns `names`."""

    whose: str
    names: Sequence[str]
    hidden: Collection[str]
    input_features: Mapping[str, str]
    notes: list[str]

    @property
    def allowed(self) -> list[str]:
        return [name for name in self.names if name not in self.hidden]

    def columns_of(self, wanted: Input, *, has_order: bool) -> list[str]:
        if given := self.input_features.get(wanted.name):
            columns = [given] if given in self.allowed else given.split(",")
            for name in (name for name in columns if name not in self.names):
                raise unknown_name(f"A column of {wanted.name!r}", name, "columns", self.names)
        elif match := matching_feature(wanted.name, self.names):
            columns = [match]
        elif has_order and wanted.width == len(self.allowed):
            columns = self.allowed
            self.notes.append(
                f"{self.whose} does not name its columns, so it was given all the others in the "
                f"table's order: {_some(columns)}."
            )
        else:
            raise self._lacking(wanted)
        for name in (name for name in columns if name in self.hidden):
            raise BridgeError(
                f"{self.whose} reads the column {name!r}, which gives the label or a prediction "
                "away. Train it without that column."
            )
        return columns

    def _lacking(self, wanted: Input) -> MissingFeature:
        if (wanted.width or 1) > 1:
            problem = (
                f"{self.whose} takes {wanted.width} columns that it does not name, and the rows "
                f"have {_some(self.allowed)}. List them in order, with input_features="
                f'{{"{wanted.name}": [...]}}.'
            )
        else:
            error = unknown_name(
                f"{self.whose} reads a column that", wanted.name, "columns", self.allowed
            )
            problem = f'{error} To name its column, pass input_features={{"{wanted.name}": ...}}.'
        return MissingFeature(problem, repr(wanted.name))


def _cells(feature: Any, *, is_list: bool) -> Any:
    """Returns a column: text as `str`, and NaN or None where a row has no value."""
    values, present = (np.asarray(each).reshape(len(each), -1) for each in densify(feature))
    if values.dtype == object:
        values = np.frompyfunc(_text, 1, 1)(values)
    if is_list or values.shape[1] > 1:
        return pd.Series([row[is_there] for row, is_there in zip(values, present, strict=True)])
    if values.shape[1] and present.all():
        return values[:, 0]
    cells = np.full(len(values), np.nan, values.dtype if values.dtype.kind in "fO" else float)
    cells[present.any(axis=1)] = values[present]
    return cells


def _text(value: bytes) -> str | bytes:
    """An encoded image stays bytes."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value


def _as_array(output: Any) -> np.ndarray:
    """Decisions of yes or no are integers, and text is bytes."""
    array = np.asarray(output)
    if array.dtype.kind in "OUS" and not all(isinstance(v, str | bytes) for v in array.flat):
        array = np.array(array.tolist())
        if array.dtype.kind in "OUS":
            raise ValueError("its answer is not all numbers or all text, or has a gap")
    if array.dtype.kind in "OUS":
        return np.frompyfunc(tf.compat.as_bytes, 1, 1)(array.astype(object))
    return array.astype(np.int8) if array.dtype == bool else array


def _class_name(value: Any) -> str:
    is_number = isinstance(value, numbers.Real | np.bool_) and float(value).is_integer()
    return str(int(value)) if is_number else tf.compat.as_str_any(value)


def _some(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more or "none"
