"""Evaluates with the last layer cut off and with the model as it is, and compares all results."""

import contextlib
import logging.handlers
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.evaluation import support, without_beam
from tfx_bridge.labels import LabelTransform

DEPTH, UNITS, LENGTH = 1100, 8, 6
METRICS = (
    *("CategoricalAccuracy", "TopKCategoricalAccuracy", "CategoricalCrossentropy"),
    *("Perplexity", "MacroF1", "MeanReciprocalRank"),
)
LABEL = LabelTransform("label", depth=DEPTH, ignore_id=0, from_logits=True)


def weights(*shape, seed=0):
    return tf.Variable(np.random.default_rng(seed).normal(size=shape).astype("f4"))


def ids_in(examples):
    return tf.io.parse_example(examples, {"ids": tf.io.FixedLenFeature([LENGTH], tf.int64)})["ids"]


def examples_in(folder, labels=LENGTH):
    random = np.random.default_rng(0)
    ids = random.integers(DEPTH, size=(24, LENGTH))
    # Tied weights favour the token that came in, so some of these labels are hits.
    label = np.where(random.random(ids.shape) < 0.5, ids, random.integers(DEPTH, size=ids.shape))
    label = (label * (random.random(ids.shape) < 0.7))[:, :labels]
    rows = support.rows_of(ids=ids, label=label, other=ids, group=np.arange(len(ids)) % 2)
    return support.write_examples(Path(tempfile.mkdtemp(dir=folder)), rows)


def both_ways(folder, model, label=LABEL, *, config=None, properties=None, **inputs):
    """Returns what the run that may cut logs about last layers."""
    config = config or support.config(*METRICS, slices=[["group"]])
    inputs = {"model": model, **inputs}
    inputs.setdefault("examples", examples_in(folder))
    with _logged() as records:
        cut = without_beam.evaluate(folder, config, label, properties=properties, **inputs)
    off = {**(properties or {}), "cut_last_layer": 0}
    whole = without_beam.evaluate(folder, config, label, properties=off, **inputs)
    assert_alike(cut.details, whole.details)
    for each in whole.details["labels"]:
        own, other = (result.slices(each["model"], each["output"]) for result in (cut, whole))
        assert other[support.OVERALL]
        assert_alike(own, other)
    return [each.getMessage() for each in records if "last layer" in each.getMessage()]


@contextlib.contextmanager
def _logged():
    log, handler = logging.getLogger("tfx_bridge.evaluation"), logging.handlers.BufferingHandler(99)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield handler.buffer
    finally:
        log.setLevel(logging.NOTSET)
        log.removeHandler(handler)


def assert_alike(own, other):
    if isinstance(other, dict):
        assert own.keys() == other.keys()
        for key in other:
            assert_alike(own[key], other[key])
    elif isinstance(other, list) and own != other:
        for pair in zip(own, other, strict=True):
            assert_alike(*pair)
    elif own != other:
        assert own == pytest.approx(other, rel=1e-6, abs=1e-7, nan_ok=True), (own, other)


def is_cut(message):
    return "is cut off" in message
