"""What an added sequence costs, beside the forward pass, the last layer's arithmetic and stock."""

import argparse
import collections
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import evaluator_cases as cases, evaluator_workloads as workloads
from benchmarks.harness import measure, peak_gib, print_table

WORK: dict[str, dict[str, Any]] = {
    "half_padded": {"softmax": False, "padding": 0.5},
    "softmax": {"softmax": True, "padding": 0},
    "logits": {"softmax": False, "padding": 0},
    "uncut_softmax": {"softmax": True, "padding": 0, "temperature": 1.1},
    "uncut_half_padded": {"softmax": False, "padding": 0.5, "temperature": 1.1},
    "transformer": {"softmax": False, "padding": 0.5, "transformer": True},
}
_FEW, _MANY, _FEW_FOR_STOCK = 128, 2176, 32
_BATCH_SIZES = (64, 32, 16, 8, 4, 3, 2, 1)
_LARGE_BATCH_BYTES = 256 * 2**20
_MORE_METRICS = ["Perplexity", "MacroF1"]
_HUGE = {"depth": 250_000, "length": 512, "softmax": False, "padding": 0}


def fastest_forward_pass(folder: str) -> Callable[[], tuple[int, float]]:
    """Returns the best batch size, and a row's seconds at it.

    A pass can take twice as long when glibc gives its buffers back, so two sizes are tried again.
    """
    serve = cases.signature_in(folder)

    def seconds(batch_size: int) -> float:
        batches = list(cases.batches_of(folder, _FEW, batch_size))
        start = time.perf_counter()
        for batch in batches:
            serve(batch)
        return (time.perf_counter() - start) / _FEW

    def run() -> tuple[int, float]:
        seconds(1)
        best = sorted(_BATCH_SIZES, key=seconds)[:2]
        timed = {size: statistics.median(seconds(size) for _ in range(3)) for size in best}
        return min(timed.items(), key=lambda each: each[1])

    return run


def arithmetic() -> Callable[[], float]:
    """Seconds for a row's multiplications and additions, at the best rate of a large product."""
    square = np.random.default_rng(0).normal(size=(2048, 2048)).astype("f4")

    def seconds() -> float:
        start = time.perf_counter()
        square @ square
        return time.perf_counter() - start

    share = workloads.LENGTH * workloads.UNITS * workloads.DEPTH / 2048**3
    return lambda: share * min(seconds() for _ in range(10))


def loaded(folder: str) -> Callable[[], float]:
    import tensorflow as tf
    import tfx.v1  # noqa: F401

    import tfx_bridge.executors.evaluator  # noqa: F401

    model = tf.saved_model.load(f"{folder}/model/Format-Serving")
    return lambda: model and peak_gib()


def added_row(folder: str, name: str, runs: int, with_stock: bool) -> list[list[Any]]:
    work = WORK[name]
    measure(workloads.make_sequences, folder=folder, sizes=[_FEW_FOR_STOCK, _FEW, _MANY], **work)
    label = {"ignore_id": 0, "from_logits": not work["softmax"], "more_metrics": _MORE_METRICS}
    budgets: dict[str, int | None] = {name: None}
    if "temperature" in work:
        budgets[f"{name}, larger batches"] = _LARGE_BATCH_BYTES
    rows = collections.defaultdict(list)
    for _ in range(runs):
        batch_size, floor = measure(fastest_forward_pass, folder=folder).result
        least = measure(arithmetic).result * (1 - work["padding"])
        for line, budget in budgets.items():
            few, many = (
                measure(cases.ours, folder=folder, size=size, max_batch_bytes=budget, **label)
                for size in (_FEW, _MANY)
            )
            ours = (many.seconds - few.seconds) / (_MANY - _FEW)
            rows[line].append([batch_size, 1e3 * floor, least / floor, ours / floor, many.peak_gib])
    medians = {n: list(map(statistics.median, zip(*each, strict=True))) for n, each in rows.items()}
    stock = _stock(folder, work, few.result) / medians[name][1] if with_stock else ""
    return [[line, *figures, stock] for line, figures in medians.items()]


def _stock(folder: str, work: dict[str, Any], ours: dict[str, list[float]]) -> float:
    """Returns the milliseconds of an added row. Stock has no perplexity or macro F1 to compute."""
    spec = {"label_key": "label", "example_weight_key": "mask", "from_logits": not work["softmax"]}
    fewer, few = (
        measure(cases.stock, folder=folder, size=size, sparse=True, most_rows=16, **spec)
        for size in (_FEW_FOR_STOCK, _FEW)
    )
    for key, values in few.result.items():
        np.testing.assert_allclose(ours[key][: len(values)], values, 1e-5, 1e-5, err_msg=key)
    return 1e3 * (few.seconds - fewer.seconds) / (_FEW - _FEW_FOR_STOCK)


def memory(folder: str, size: int = 96) -> None:
    measure(workloads.make_sequences, folder=folder, sizes=[size], **_HUGE)
    floor = measure(loaded, folder=folder).peak_gib
    label = {"ignore_id": 0, "from_logits": True, "more_metrics": _MORE_METRICS}
    runs = {
        "Forward pass, one row at a time": measure(
            cases.forward_pass, folder=folder, size=size, batch_size=1
        ),
        "Ours": measure(cases.ours, folder=folder, size=size, **label),
    }
    print(f"{size} rows x 512 tokens x 250,000 classes. TFX and the model take {floor:.2f} GiB.\n")
    rows = [[n, r.seconds, r.peak_gib, round(1024 * (r.peak_gib - floor))] for n, r in runs.items()]
    print_table(["Case", "Seconds", "Peak GiB", "MiB more"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*WORK, "memory"], default=[*WORK, "memory"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--stock", action=argparse.BooleanOptionalAction, default=True)
    options, rows = parser.parse_args(), []
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            if name == "memory":
                memory(folder)
            else:
                rows += added_row(folder, name, options.runs, options.stock)
    costs = ["Arithmetic, x forward", "Ours, x forward", "Our peak GiB", "Stock, x forward"]
    print_table(["Work", "Best batch", "Forward, ms a row", *costs], rows)


if __name__ == "__main__":
    main()
