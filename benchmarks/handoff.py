"""save_dataset and load_dataset beside Dataset.save and Dataset.load, on rows of 16 floats.

python -m benchmarks.handoff [--rows N] [--target-only]
python -m benchmarks.handoff --memory [KIND ...]
"""

import argparse
import tempfile
from collections.abc import Callable
from typing import Any

from benchmarks.harness import Measurement, measure, peak_gib, print_table

TARGET = 3.0
KINDS = ["varying", "small-then-large", "strings", "ragged", "sparse"]
LARGE_ROWS = 70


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


def compare(
    rows: int, ragged: bool = False, peer: bool = True, repeats: int = 1
) -> list[list[Any]]:
    """The table's lines for saving and loading: the median run of ours, and of the peer."""
    sides = (True, False) if peer else (True,)
    trips = [{ours: round_trip(ours, rows, ragged) for ours in sides} for _ in range(repeats)]
    (result,) = {tuple(trip[ours]["load"].result) for trip in trips for ours in sides}
    assert result[0] == rows
    lines = []
    for step in ("save", "load"):
        line: list[Any] = [f"{step} {rows:,} {'ragged ' * ragged}rows"]
        for ours in sides:
            runs = sorted((trip[ours][step] for trip in trips), key=lambda run: run.seconds)
            line += [runs[repeats // 2].seconds, runs[repeats // 2].peak_gib]
        lines.append([*line, line[3] / line[1]] if peer else [*line, "", "", ""])
    return lines


def large_rows(kind: str) -> Any:
    """(key, value) rows, of which 70 have 16 MiB. Each is made when it is read."""
    import tensorflow as tf

    def row(number: Any) -> Any:
        count = tf.where(number < 0, 4, (4 << 20) - tf.cast(number, tf.int32))
        if kind == "strings":
            return number // 2, tf.strings.substr(text, 0, 4 * count)
        if kind == "sparse":
            indices = tf.range(count // 3, dtype=tf.int64)[:, None]
            return number // 2, tf.SparseTensor(indices, tf.ones([count // 3]), [4 << 20])
        values = tf.fill([count], tf.cast(number, tf.float32))
        if kind == "ragged":
            values = tf.RaggedTensor.from_row_lengths(values, [1, count - 1], validate=False)
        return number // 2, values

    text = tf.constant(b"x" * (16 << 20))
    return tf.data.Dataset.range(-2000 if kind == "small-then-large" else 0, LARGE_ROWS).map(row)


def growth(work: Callable[[], Any]) -> Callable[[], list[Any]]:
    """Makes `work` also give the GiB by which it raised the process's peak memory."""

    def run() -> list[Any]:
        before = peak_gib()
        return [work(), peak_gib() - before]

    return run


def save_large(kind: str, folder: str) -> Callable[[], list[Any]]:
    from tfx_bridge.data import save_dataset

    dataset = large_rows(kind)
    return growth(lambda: save_dataset(dataset, folder))


def load_large(folder: str) -> Callable[[], list[Any]]:
    from tfx_bridge.data import load_dataset

    return growth(lambda: sum(int(key) >= 0 for key, _ in load_dataset(folder)))


def show_memory(kinds: list[str]) -> None:
    table = []
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder:
            _, saving = measure(save_large, kind=kind, folder=folder).result
            count, loading = measure(load_large, folder=folder).result
        assert count == LARGE_ROWS
        table.append([kind, saving, loading])
    print_table(["70 rows of 16 MiB", "Saving grows by, GiB", "Loading grows by, GiB"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument(
        "--target-only", action="store_true", help="skip the larger and ragged runs"
    )
    parser.add_argument("--memory", nargs="*", metavar="KIND", help=f"large rows only: {KINDS}")
    options = parser.parse_args()
    if options.memory is not None:
        if not set(options.memory) <= set(KINDS):
            parser.error(f"--memory takes any of {KINDS}")
        show_memory(options.memory or KINDS)
        return

    table = compare(options.rows, repeats=3)
    if not options.target_only:
        table += compare(10 * options.rows, peer=False) + compare(options.rows // 5, ragged=True)
    print_table(["Work", "Ours, s", "GiB", "Dataset.save / load, s", "GiB", "Times faster"], table)
    for work, *_, ratio in table[:2]:
        print(f"{work}: at least {TARGET:g} times faster: {'met' if ratio >= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
