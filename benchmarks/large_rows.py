"""How far rows of 16 MiB raise the peak memory of saving, loading and batching by key."""

import tempfile
from collections.abc import Callable
from typing import Any

from benchmarks.harness import measure, peak_gib, print_table

KINDS = ["varying", "small-then-large", "strings", "ragged", "sparse"]
LARGE_ROWS = 70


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


def batch_large(kind: str) -> Callable[[], list[Any]]:
    from tfx_bridge.data import batch_by_key

    dataset = large_rows(kind)
    return growth(lambda: sum(1 for _ in batch_by_key(dataset, 0, adjacent=True)))


def main() -> None:
    table = []
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            _, saving = measure(save_large, kind=kind, folder=folder).result
            count, loading = measure(load_large, folder=folder).result
        assert count == LARGE_ROWS
        table.append([kind, saving, loading, measure(batch_large, kind=kind).result[1]])
    print_table(["70 rows of 16 MiB", "Saving grows by, GiB", "Loading", "Batching"], table)


if __name__ == "__main__":
    main()
