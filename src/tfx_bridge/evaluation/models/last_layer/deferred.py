"""Scores that are not made yet, or not copied from a GPU, and the few numbers that are wanted."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

# With fewer, the last layer costs too little for cutting it to pay.
FEWEST_CLASSES = 1000
# Whole rows of scores are made for as many positions at a time as have this many.
_SCORES_AT_ONCE = 2**22
_ACTIVATIONS = {"Softmax": tf.nn.softmax, "LogSoftmax": tf.nn.log_softmax, None: tf.identity}
_PRECISION_LOCK = threading.RLock()


@functools.cache
def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Recent GPUs multiply float32 as TF32, which errs by about 1e-3 and not by a last digit.

    With a margin that wide, nearly every rank would be in doubt. The switch is the process's.
    """
    config = tf.config.experimental
    with _PRECISION_LOCK if has_gpu() else contextlib.nullcontext():
        is_on = has_gpu() and config.tensor_float_32_execution_enabled()
        if is_on:
            config.enable_tensor_float_32_execution(False)
        try:
            yield
        finally:
            if is_on:
                config.enable_tensor_float_32_execution(True)


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """`kernel` is a matrix with the classes on `class_axis`. `activation` is the name of an op."""

    kernel: tf.Tensor
    class_axis: int
    bias: tf.Tensor
    activation: str | None

    @property
    def depth(self) -> int:
        return self.kernel.shape[self.class_axis]

    @property
    def units(self) -> int:
        return self.kernel.shape[1 - self.class_axis]

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        with without_tf32():
            return tf.matmul(states, self.kernel, transpose_b=self.class_axis == 0) + self.bias

    def only(self, classes: np.ndarray) -> "Layer":
        kernel = tf.gather(self.kernel, classes, axis=self.class_axis)
        return dataclasses.replace(self, kernel=kernel, bias=tf.gather(self.bias, classes))


@dataclasses.dataclass(frozen=True, eq=False)
class Deferred:
    """An output as the hidden `states` that `layer` takes. With no layer, they are the output."""

    states: tf.Tensor
    layer: Layer | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the scores."""
        return (*self.states.shape[:-1], self.layer.depth if self.layer else self.states.shape[-1])

    def by_position(self) -> "Deferred":
        return Deferred(tf.reshape(self.states, [-1, self.states.shape[-1]]), self.layer)

    def cuts(self, count: int) -> Iterator[slice]:
        """Divides `count` positions into parts whose scores may be held."""
        size = max(1, _SCORES_AT_ONCE // self.shape[-1])
        return (slice(start, start + size) for start in range(0, max(1, count), size))

    def logits(self, positions: np.ndarray) -> tf.Tensor:
        states = tf.gather(self.states, positions)
        return self.layer.logits(states) if self.layer else states

    def scores(self, positions: np.ndarray) -> np.ndarray:
        """Returns what the signature gives at these positions."""
        activate = _ACTIVATIONS[self.layer.activation if self.layer else None]
        return np.asarray(activate(self.logits(positions)))


class Summary(NamedTuple):
    """One number for each position. Two scores are *close* if rounding could swap or tie them.

    Attributes:
        best, true: The highest logit, and the label's. One that is not finite settles nothing.
        total: The sum of `exp(logit - best)` over the classes.
        is_contested: Whether another score is close to the best.
        above, close: How many classes score clearly higher than the label, and close to it. The
            second is known only as far down the order as is asked for.
    """

    predicted: np.ndarray
    best: np.ndarray
    true: np.ndarray
    total: np.ndarray
    is_contested: np.ndarray
    above: np.ndarray
    close: np.ndarray

    @staticmethod
    def concatenate(parts: Sequence[Sequence[np.ndarray]]) -> "Summary":
        return Summary(*map(np.concatenate, zip(*parts, strict=True)))
