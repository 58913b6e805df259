"""What a label's values and a model's predictions look like, before anything is known of them."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import tensorflow as tf

from tfx_bridge.errors import unknown_name
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.models.last_layer.deferred import FEWEST_CLASSES
from tfx_bridge.evaluation.models.model import Model
from tfx_bridge.evaluation.models.saved_model import SignatureModel
from tfx_bridge.evaluation.models.stored_columns import StoredColumns
from tfx_bridge.evaluation.plan import label_inference
from tfx_bridge.evaluation.scoring.model_pass import ragged_shapes
from tfx_bridge.evaluation.scoring.predictions.scores import ID_TYPES
from tfx_bridge.examples.source import BLOCK_BYTES, ExampleSource
from tfx_bridge.examples.tables import BATCH_ROWS
from tfx_bridge.labels.lists import densify
from tfx_bridge.metrics.reductions import SUM_TOLERANCE

FEW_CLASSES = 20
# A table's one column is read to its end. Records cost more, so only this many blocks are.
_MOST_BLOCKS, _BLOCK_ROWS = 100, 1024
_MOST_SCORES = 2**18


@dataclasses.dataclass(frozen=True)
class LabelValues:
    """`shape` is a row's, without its axes of size 1. `pieces` yields the values of many rows."""

    key: str
    shape: tuple[int | None, ...]
    is_text: bool
    is_one_hot: bool
    pieces: Iterator[np.ndarray]

    @staticmethod
    def of(key: str, sample: Block, source: BlockSource, examples: ExampleSource) -> "LabelValues":
        """It reads on past the sample, since rows are often sorted by their label."""
        if key not in sample.computed_first:
            raise unknown_name("The label", key, "features", sample.computed_first)
        values, present = map(np.asarray, densify(sample.computed_first[key]))
        shape = label_inference.squeezed(
            label_inference.row_shape(sample.computed_first[key], present)
        )
        is_text = values.dtype == object
        is_vector = len(shape) == 1 and None not in shape and not is_text
        is_one_hot = is_vector and bool(np.allclose(values.reshape(len(values), -1).sum(1), 1))
        later = () if shape else _values_of(key, sample, source, examples)
        return LabelValues(
            key, shape, is_text, is_one_hot, itertools.chain([values[present]], later)
        )

    @functools.cached_property
    def distinct(self) -> np.ndarray:
        """It stops once there are more than a few."""
        found = pd.unique(next(self.pieces))
        while len(found) <= FEW_CLASSES and (more := next(self.pieces, None)) is not None:
            found = pd.unique(np.concatenate([found, more]))
        return np.sort(found[~pd.isna(found)])

    @property
    def are_whole(self) -> bool:
        return not (self.is_text or (self.distinct % 1).any())

    @property
    def is_binary(self) -> bool:
        return not self.is_text and bool(np.isin(self.distinct, (0, 1)).all())

    @property
    def are_few_ids(self) -> bool:
        return self.are_whole and len(self.distinct) <= FEW_CLASSES and self.distinct[0] >= 0

    @property
    def names(self) -> list[str]:
        """The values as the names of classes. Fractions are none."""
        if self.is_text:
            return [each.decode("utf-8", "backslashreplace") for each in self.distinct]
        return [str(int(each)) for each in self.distinct] if self.are_whole else []

    def may_be_among(self, classes: Sequence[str]) -> bool:
        return not set(self.names).isdisjoint(classes)


@dataclasses.dataclass(frozen=True)
class Predictions:
    """One output of one model. `shape` is as a label's, and `values` has some rows of it.

    Unless it `knows_classes`, `classes` may be only the names of some columns.
    """

    shape: tuple[int | None, ...]
    dtype: tf.DType
    values: np.ndarray
    classes: Sequence[str]
    knows_classes: bool
    is_linear: bool
    is_regressor: bool

    @staticmethod
    def of(
        model: Model, output: str, sample: Block, source: BlockSource, examples: ExampleSource
    ) -> "Predictions":
        shape = label_inference.squeezed(label_inference.output_shape(model, output, sample))
        values = _first_values(model, output, sample, shape)
        dtype, ending = model.outputs[output].dtype, model.ending(output)
        if isinstance(model, StoredColumns) and not shape and dtype != tf.string:
            found = _values_of(output, sample, source, examples)
            ends = [end(each, initial=values.flat[0]) for each in found for end in _ENDS]
            values = np.append(values, ends)[:, None]
        _, listed = label_inference.class_list(model, sample) or ("", [])
        names = [each.decode("utf-8", "backslashreplace") for each in listed]
        if isinstance(model, StoredColumns):
            names = list(source.stacks.get(output, ()))
        classes = names if shape == (len(set(names)),) else []
        knows = bool(classes and model.classes) and not isinstance(model, StoredColumns)
        return Predictions(
            shape, dtype, values, classes, knows, ending is Ending.LINEAR, model.is_regressor
        )

    @property
    def is_text(self) -> bool:
        return bool(self.dtype == tf.string)

    @property
    def are_integers(self) -> bool:
        return bool(self.dtype.is_integer)

    @property
    def are_ids(self) -> bool:
        return self.dtype in ID_TYPES

    @property
    def are_whole(self) -> bool:
        return not (self.is_text or (self.values % 1).any())

    @property
    def are_shares(self) -> bool:
        """A NaN is left for scoring to refuse."""
        return not (self.is_text or ((self.values < 0) | (self.values > 1 + 1e-6)).any())

    @property
    def are_distributions(self) -> bool:
        return self.are_shares and not (np.abs(self.values.sum(axis=1) - 1) > SUM_TOLERANCE).any()

    @property
    def is_pair(self) -> bool:
        """Whether it is the probabilities of two classes."""
        return self.shape == (2,) and self.are_distributions

    @property
    def are_logits(self) -> bool:
        return not self.is_text and bool((self.values < 0).any())


_ENDS = (np.nanmin, np.nanmax)


def _first_values(
    model: Model, output: str, sample: Block, shape: Sequence[int | None]
) -> np.ndarray:
    """Only rows whose lists are equally long share a call. A large last layer gives no values."""
    size = _MOST_SCORES if None in shape else math.prod(filter(None, shape))
    if isinstance(model, SignatureModel) and shape and (shape[-1] or 0) >= FEWEST_CLASSES:
        return np.zeros((0, 1))
    inputs = model.inputs(sample)
    shapes = ragged_shapes(inputs, len(sample))
    alike = int(np.logical_and.accumulate((shapes == shapes[0]).all(axis=1)).sum())
    most = model.footprint.rows_within(BLOCK_BYTES, int(sample.rows.sizes.max()))
    rows = max(1, min(alike, most, _MOST_SCORES // size))
    values = np.asarray(model.predict({name: each[:rows] for name, each in inputs.items()})[output])
    return values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)


def _values_of(
    name: str, sample: Block, source: BlockSource, examples: ExampleSource
) -> Iterator[np.ndarray]:
    """Yields one feature's values, a block at a time."""
    source = source.narrowed([name], sample)
    is_quick = examples.table is not None and not (source.graph or source.preprocessors)
    rows = BATCH_ROWS if is_quick else min(_BLOCK_ROWS, source.rows_within(4 * BLOCK_BYTES))
    blocks = examples.narrowed(source.columns).blocks(rows)
    for block in blocks if is_quick else itertools.islice(blocks, _MOST_BLOCKS):
        yield label_inference.present_values(source.read(block).computed_first[name])
