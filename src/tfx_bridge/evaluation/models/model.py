"""`Model`: all that the Evaluator asks of something that predicts."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.facts import Ending, Footprint
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.labels.lists import densify

# Dense strings stay a tensor, since making Python's objects of them takes longer than the rest.
# A ragged output is a masked array.
Output: TypeAlias = np.ndarray | tf.Tensor


class Model(Protocol):
    """It is pickled for Beam's workers, so it loads what is costly through `PerProcess`."""

    # The names of the columns of its scores, and whether it predicts a quantity, if it says so.
    classes: Sequence[str] = ()
    is_regressor: bool = False

    @property
    def outputs(self) -> Mapping[str, tf.TensorSpec]:
        """What is declared of each output. It is empty if only a run shows their names."""

    @property
    def required_features(self) -> Collection[str]:
        """The features that it reads. No others are parsed for it."""

    @property
    def columns(self) -> Collection[str] | None:
        """What it reads of a table's rows, apart from those features. None is every column."""
        return ()

    def inputs(self, block: Block) -> Mapping[str, Any]:
        """Returns values with one row for each of the block's, which are then cut into steps."""

    def predict(self, inputs: Mapping[str, Any]) -> dict[str, Output | Deferred]:
        """Returns each output for one step. A step's ragged rows are equally long."""

    @property
    def footprint(self) -> Footprint:
        return Footprint()

    @property
    def batch_size(self) -> int | None:
        """The number of rows in every call, if that is fixed."""
        return None

    def ending(self, output: str) -> Ending:
        return Ending.UNKNOWN


def as_output(output: Any) -> Output | Deferred:
    is_text = isinstance(output, tf.Tensor) and output.dtype == tf.string
    if is_text or isinstance(output, Deferred):
        return output
    if isinstance(output, tf.Tensor | np.ndarray):
        return np.asarray(output)  # Unlike Tensor.numpy(), this does not copy.
    values, present = map(np.asarray, densify(output))
    return np.ma.MaskedArray(values, ~present)
