"""batch_by_key beside group_by_window, on rows of 16 floats and a key."""

import statistics
from collections.abc import Callable
from typing import Any

from benchmarks.harness import REPEATS, measure, print_table

_ROWS, _KEYS = 1_000_000, 1000


def group(ours: bool) -> Callable[[], list[int]]:
    import numpy as np
    import tensorflow as tf

    from tfx_bridge.data import batch_by_key

    random = np.random.default_rng(0)
    columns = {
        "x": random.random((_ROWS, 16), np.float32),
        "key": random.permutation(_ROWS) % _KEYS,
    }
    dataset = tf.data.Dataset.from_tensor_slices(columns)

    def by_window() -> Any:
        return dataset.group_by_window(lambda row: row["key"], lambda _, g: g.batch(_ROWS), _ROWS)

    return lambda: [len(b["x"]) for b in (batch_by_key(dataset, "key") if ours else by_window())]


def main() -> None:
    runs = []
    for _ in range(REPEATS):
        own, other = (measure(group, ours=ours) for ours in (True, False))
        assert own.result == other.result == [_ROWS // _KEYS] * _KEYS
        runs.append([own.seconds, other.seconds, other.seconds / own.seconds])
    medians = list(map(statistics.median, zip(*runs, strict=True)))
    print_table(["batch_by_key, s", "group_by_window, s", "Times faster"], [medians])
