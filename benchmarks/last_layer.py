"""What an added sequence costs, beside the forward pass, the last layer's arithmetic and stock."""

import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import evaluator_cases as cases, evaluator_workloads as workloads
from benchmarks.harness import REPEATS, measure, peak_gib, print_table

WORK: dict[str, dict[str, Any]] = {
    "Logits, half padding": {"softmax": False, "padding": 0.5},
    "Softmax": {"softmax": True, "padding": 0},
    "Logits": {"softmax": False, "padding": 0},
    "Not cut: logits, half padding": {"softmax": False, "padding": 0.5, "temperature": 1.1},
    "Not cut: softmax": {"softmax": True, "padding": 0, "temperature": 1.1},
    "Not cut: logits": {"softmax": False, "padding": 0, "temperature": 1.1},
}
_FEW, _MANY, _FEW_FOR_STOCK = 128, 1152, 32
_BATCH_SIZES = (64, 32, 16, 8, 4, 3, 2, 1)
_SMALL_BATCH_BYTES = 30 * 2**20
_MORE_METRICS = ["Perplexity", "MacroF1"]
_HUGE = {"depth": 250_000, "length": 512, "softmax": False, "padding": 0}
_HUGE_ROWS = 96


def _timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def _arithmetic() -> float:
    """Seconds for a row's multiplications and additions, at the best rate of a large product."""
    import tensorflow as tf

    square = np.random.default_rng(0).normal(size=(2048, 2048)).astype("f4")
    share = workloads.LENGTH * workloads.UNITS * workloads.DEPTH / 2048**3
    tensor = tf.constant(square)
    products = [lambda: square @ square] * 10 + [lambda: tensor @ tensor] * 10
    return share * min(_timed(product)[0] for product in products)


def added_row(folder: str, name: str) -> Callable[[], list[Any]]:
    """All sides take turns in one process, so that they meet the same state of the machine."""
    work = WORK[name]
    workloads.make_sequences(folder, [_FEW_FOR_STOCK, _FEW, _MANY], **work)()
    serve, from_logits = cases.signature_in(folder), not work["softmax"]
    ours = functools.partial(
        cases.ours, folder, more_metrics=_MORE_METRICS, from_logits=from_logits
    )

    def forward(batch_size: int) -> float:
        batches = list(cases.batches_of(folder, _FEW, batch_size))
        return _timed(lambda: [len(serve(batch)) for batch in batches])[0] / _FEW

    def slope(case: Callable[[int], Any], few: int, many: int) -> float:
        return (_timed(case(many))[0] - _timed(case(few))[0]) / (many - few)

    # Stock takes as long on each, so it runs on one. It has no perplexity or macro F1 to compute.
    def stock_row(expected: dict[str, list[float]]) -> float:
        (few, _), (many, found) = (_timed(cases.stock(folder, n)) for n in (_FEW_FOR_STOCK, _FEW))
        for key, values in found.items():
            np.testing.assert_allclose(expected[key][: len(values)], values, 1e-5, 1e-5)
        return (many - few) / (_FEW - _FEW_FOR_STOCK)

    def run() -> list[Any]:
        expected, _ = ours(_FEW)(), forward(16)
        sizes, runs = sorted(_BATCH_SIZES, key=forward)[:2], []
        smaller = functools.partial(ours, max_batch_bytes=_SMALL_BATCH_BYTES)
        for _ in range(REPEATS):
            floor = min(map(forward, sizes))
            own = slope(ours, _FEW, _MANY)
            costs = [
                _arithmetic() * (1 - work["padding"]),
                own,
                slope(smaller, _FEW, _MANY) if "temperature" in work else 0,
                stock_row(expected) if name == "Softmax" else 0,
            ]
            runs.append([1e3 * floor, 1e3 * own, *(each / floor for each in costs)])
        return [name, sizes[0], *(statistics.median(e) or "" for e in zip(*runs, strict=True))]

    return run


def loaded(folder: str) -> Callable[[], float]:
    import tensorflow as tf
    import tfx.v1  # noqa: F401

    import tfx_bridge.executors.evaluator  # noqa: F401

    model = tf.saved_model.load(f"{folder}/model/Format-Serving")
    return lambda: model and peak_gib()


def main() -> None:
    rows = []
    for name in WORK:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(added_row, folder=folder, name=name).result)
    ratios = ["Arithmetic, x forward", "Ours", "With 30 MiB", "Stock"]
    print_table(["Work", "Best batch", "Forward, ms a row", "Ours, ms", *ratios], rows)

    with tempfile.TemporaryDirectory() as folder:
        measure(workloads.make_sequences, folder=folder, sizes=[_HUGE_ROWS], **_HUGE)
        floor = measure(loaded, folder=folder).peak_gib
        label = {"from_logits": True, "more_metrics": _MORE_METRICS}
        run = measure(cases.ours, folder=folder, size=_HUGE_ROWS, **label)
    header = [f"{_HUGE_ROWS} rows x 512 tokens x 250,000 classes, s", "MiB over TFX and the model"]
    print_table(header, [[run.seconds, round(1024 * (run.peak_gib - floor))]])
