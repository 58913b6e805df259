"""save_dataset and load_dataset beside Dataset.save and Dataset.load, on rows of 16 floats."""

import statistics
import tempfile
from collections.abc import Callable
from typing import Any

from benchmarks.harness import REPEATS, Measurement, measure, print_table


def make_rows(rows: int, ragged: bool) -> Any:
    """Repeats 10,000 rows, so that the source's memory does not grow with `rows`."""
    import numpy as np
    import tensorflow as tf

    random = np.random.default_rng(0)
    values = random.random((10_000, 16), np.float32)
    if ragged:
        values = tf.RaggedTensor.from_tensor(values, lengths=random.integers(17, size=10_000))
    return tf.data.Dataset.from_tensor_slices(values).repeat().take(rows)


def save(ours: bool, folder: str, rows: int, ragged: bool) -> Callable[[], None]:
    from tfx_bridge.data import save_dataset

    dataset = make_rows(rows, ragged)

    def run() -> None:
        save_dataset(dataset, folder) if ours else dataset.save(folder)

    return run


def load(ours: bool, folder: str) -> Callable[[], list[float]]:
    import tensorflow as tf

    from tfx_bridge.data import load_dataset

    def run() -> list[float]:
        count, total = 0, 0.0
        for batch in (load_dataset if ours else tf.data.Dataset.load)(folder).batch(1024):
            count += batch.shape[0]
            total += float(getattr(batch, "flat_values", batch).numpy().sum(dtype=float))
        return [count, round(total, 1)]

    return run


def round_trip(ours: bool, rows: int, ragged: bool) -> dict[str, Measurement]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            "save": measure(save, ours=ours, folder=folder, rows=rows, ragged=ragged),
            "load": measure(load, ours=ours, folder=folder),
        }


def compare(rows: int, ragged: bool) -> list[list[Any]]:
    """The table's lines for saving and loading."""
    trips = [[round_trip(ours, rows, ragged) for ours in (True, False)] for _ in range(REPEATS)]
    (result,) = {tuple(side["load"].result) for trip in trips for side in trip}
    assert result[0] == rows
    lines = []
    for step in ("save", "load"):
        pairs = ([side[step].seconds for side in trip] for trip in trips)
        columns = zip(*([own, other, other / own] for own, other in pairs), strict=True)
        lines.append(
            [f"{step} {rows:,} {'ragged ' * ragged}rows", *map(statistics.median, columns)]
        )
    return lines


def main() -> None:
    table = compare(1_000_000, ragged=False) + compare(200_000, ragged=True)
    print_table(["Work", "Ours, s", "Dataset.save or load, s", "Times faster"], table)
