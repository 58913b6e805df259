"""The C kernel against NumPy, with each instruction set that this processor has."""

import os
import platform
import threading

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from tfx_bridge import kernel, threads
from tfx_bridge.evaluation.models.last_layer import tiles
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred, Layer
from tfx_bridge.kernel.tally import of_scores
from tfx_bridge.metrics import Need
from tfx_bridge.metrics.reductions import reduce_scores

pytestmark = [
    pytest.mark.portable,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernel is for x86-64"),
]
NEEDS = Need.ONE_CLASS & ~Need.UNIFORM_LOSS


@pytest.fixture(params=kernel.INSTRUCTION_SETS)
def both(request, monkeypatch):
    """Calls a function with the kernel, and then without."""
    assert kernel.INSTRUCTIONS, kernel.WHY_NOT
    if not kernel.COMPILED.supports(request.param):
        pytest.skip(f"this processor has no {request.param}")

    def call(function):
        for instructions in (request.param, None):
            monkeypatch.setattr(kernel, "INSTRUCTIONS", instructions)
            yield function()

    return call


def summaries(both, states, weights, bias, labels, axis=1):
    states, weights, bias = (tf.constant(each, tf.float32) for each in (states, weights, bias))
    output = Deferred(states, Layer(weights if axis else tf.transpose(weights), axis, bias, None))
    return both(lambda: tiles.summarize(output, np.arange(len(labels)), labels, 0.0, np.inf))


@pytest.mark.parametrize("from_logits", [True, False])
def test_scores_reduce_as_in_numpy(both, from_logits):
    for seed in range(60):
        random = np.random.default_rng(seed)
        shape = random.integers([1, 128], [40, 1700])
        scores = random.normal(size=shape).round(random.choice([0, 1, 9]))
        scores = scores * random.choice([0, 1, 1, 50]) + random.choice([0, 0, -1e4, 300])
        scores = np.sort(scores, axis=1) if seed % 7 == 0 else scores
        lowest = random.choice([-np.inf, np.finfo("f4").min])
        scores[random.random(shape) < random.choice([0, 0.3, 0.999])] = lowest
        scores[:, : random.integers(shape[1]) * (seed % 3 == 0)] = -np.inf
        with np.errstate(all="ignore"):
            scores = (scores if from_logits else special.softmax(scores, 1)).astype("f4")
        scores[random.random(shape) < 3e-4 * (seed % 2)] = random.choice([np.nan, np.inf])
        rows = np.flatnonzero(random.random(shape[0]) < random.choice([0, 0.5, 1]))
        case = scores, rows, random.integers(shape[1], size=len(rows)), NEEDS
        own, other = both(lambda case=case: reduce_scores(*case, from_logits=from_logits))
        is_sound = np.isfinite(other.total)
        np.testing.assert_array_equal(np.isfinite(own.total), is_sound, f"seed {seed}")
        assert own.columns.keys() == other.columns.keys()
        for need, column in other.columns.items():
            assert own.columns[need].dtype == column.dtype
            pair = own.columns[need][is_sound], column[is_sound]
            np.testing.assert_allclose(*pair, 2e-6, 2e-6, err_msg=f"seed {seed}, {need}")


def test_a_layer_reduces_as_in_numpy(both):
    """Small whole numbers and binary fractions, so that every sum is exact."""
    for seed in range(40):
        random = np.random.default_rng(seed)
        count, units, depth = random.integers(1, [60, random.choice([5, 600]), 1500])
        states = random.integers(-2, 3, (count, units)) * random.choice([0, 0.25, 1], (count, 1))
        weights = random.integers(-2, 3, (units, depth))
        bias = random.integers(-64, 64, depth) / random.choice([1, 64]) + random.choice([0, 200])
        bias[random.random(depth) < random.choice([0, 0.5])] = -np.inf
        bias[: random.integers(depth) * (seed % 3 == 0)] = -np.inf
        states[random.random(count) < 0.1 * (seed % 2), 0] = random.choice([np.nan, np.inf])
        labels = random.integers(depth, size=count)
        own, other = summaries(both, states, weights, bias, labels, axis=seed % 4 // 2)
        with np.errstate(all="ignore"):
            sound = [np.isfinite(each.best - each.true + each.total) for each in (own, other)]
        np.testing.assert_array_equal(*sound, f"seed {seed}")
        for name, mine, theirs in zip(own._fields, own, other, strict=True):
            pair = mine[sound[0]], theirs[sound[0]]
            np.testing.assert_allclose(*pair, 2e-6, err_msg=f"seed {seed}, {name}")


@pytest.mark.parametrize("units", [128, 3000])
def test_rounding_stays_within_the_margin(both, units):
    """Terms of one sign round worst. Every class has a copy, which must be found close."""
    random = np.random.default_rng(0)
    states, weights = random.random((200, units), "f4"), random.random((units, 700), "f4") / units
    weights, labels = np.tile(20 * weights, 2), random.integers(1400, size=200)
    own, _ = summaries(both, states, weights, np.zeros(1400), labels)
    assert own.is_contested.all()
    assert (own.close > 0).all()
    exact = special.logsumexp(states.astype(float) @ weights, axis=1)
    np.testing.assert_allclose(own.best + np.log(own.total), exact, atol=2e-6)


@pytest.mark.parametrize(("position", "label"), [(2, 0), (-1, 0), (0, 200), (0, -1)])
def test_no_index_reads_outside_the_scores(position, label):
    with pytest.raises(ValueError, match="do not agree"):
        of_scores(np.zeros((2, 200), "f4"), [position], [label], are_logits=True)


@pytest.mark.parametrize("limit", ["affinity", "quota"])
def test_threads_follow_the_process_s_limits(monkeypatch, limit):
    from joblib.externals.loky.backend import context

    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(1 if limit == "affinity" else 96))
    monkeypatch.setattr(context, "_cpu_count_cgroup", lambda _: 1 if limit == "quota" else 96)
    used = threads.in_threads(lambda _: threading.current_thread(), range(8))
    assert set(used) == {threading.current_thread()}
