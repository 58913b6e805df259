"""A signature that gives some of its outputs as `Deferred`, and its check against the real one."""

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.graphs.facts import Footprint
from tfx_bridge.evaluation.graphs.per_process import PerProcess
from tfx_bridge.evaluation.graphs.signature import Signature
from tfx_bridge.evaluation.models.last_layer import cutting, deferred
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.models.last_layer.proof import CannotCut

_CHECKED_CLASSES = 256
_TOLERANCE = 1e-4


class CutSignature(Signature):
    """Gives `outputs`. Those in `wanted` are cut if they can be, or else left on any GPU."""

    def __init__(
        self,
        whole: Signature,
        outputs: Collection[str],
        wanted: Collection[str],
        on_device: Collection[str],
    ) -> None:
        super().__init__(whole.model, whole.name)
        self._whole, self._outputs, self._on_device = whole, outputs, on_device
        self._cut = PerProcess(functools.partial(_cut, whole, outputs, wanted))

    @property
    def cut(self) -> cutting.Cut:
        return self._cut.get()

    @property
    def footprint(self) -> Footprint:
        return self.cut.footprint or self._whole.footprint

    def call(self, inputs: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        outputs, layers = super().call(inputs), self.cut.layers
        left = {*layers, *(self._on_device if deferred.has_gpu() else ())}
        return outputs | {name: Deferred(outputs[name], layers.get(name)) for name in left}

    @deferred.without_tf32()
    def check(self, inputs: Mapping[str, tf.Tensor], max_bytes: int) -> None:
        """Compares with the signature, on as many of these rows as have scores within `max_bytes`.

        If one row's are too many, compares with the signature's own graph on some of the classes.
        """
        given, layers = self.call(inputs), self.cut.layers
        rows = len(next(iter(inputs.values())))
        size = sum(math.prod(given[name].shape) * given[name].states.dtype.size for name in layers)
        reference = self._whole
        if size * (self.batch_size or rows) > max_bytes * rows:
            if rows > 1:
                return self.check({name: each[:1] for name, each in inputs.items()}, max_bytes)
            classes = {
                name: np.linspace(0, layer.depth - 1, _CHECKED_CLASSES).astype(int)
                for name, layer in layers.items()
            }
            narrow = cutting.cut(self._whole.function, self._outputs, layers, classes)
            reference = _Narrowed(self._whole, narrow)
            given = {n: Deferred(given[n].states, layers[n].only(classes[n])) for n in layers}
        expected = reference.call(inputs)
        if not all(_agree(given[name], np.asarray(expected[name])) for name in layers):
            raise CannotCut("on the first rows, cutting it gave other scores than the signature")
        return None

    def _run(self, inputs: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        return (self.cut.function or self.function)(**inputs)


class _Narrowed(Signature):
    def __init__(self, whole: Signature, narrow: cutting.Cut) -> None:
        super().__init__(whole.model, whole.name)
        self._narrow = narrow

    def _run(self, inputs: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        assert self._narrow.function is not None
        return self._narrow.function(**inputs)


def _cut(whole: Signature, outputs: Collection[str], wanted: Collection[str]) -> cutting.Cut:
    made = cutting.cut(whole.function, outputs, wanted) if wanted else cutting.Cut({}, {})
    return dataclasses.replace(made, owner=whole.model)


def _agree(given: Deferred, expected: np.ndarray) -> bool:
    if given.shape != expected.shape:
        return False
    given, expected = given.by_position(), expected.reshape(-1, expected.shape[-1])
    is_softmax = given.layer is not None and given.layer.activation == "Softmax"
    positions = np.arange(len(expected))
    for cut in given.cuts(len(positions)):
        own, other = given.scores(positions[cut]), expected[cut]
        scale = 1e-30 if is_softmax else np.fmin(1, np.abs(other).max(initial=0))
        if not np.allclose(own, other, _TOLERANCE, _TOLERANCE * scale, equal_nan=True):
            return False
    return True
