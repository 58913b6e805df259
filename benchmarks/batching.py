"""batch_by_key beside group_by_window, on rows of 16 floats and a key.

python -m benchmarks.batching [--rows N]
python -m benchmarks.batching --memory
"""

import argparse
from collections.abc import Callable
from typing import Any

from benchmarks.handoff import KINDS, growth, large_rows
from benchmarks.harness import measure, print_table

TARGET = 1.5


def group(method: str, rows: int, keys: int) -> Callable[[], list[int]]:
    import numpy as np
    import tensorflow as tf

    from tfx_bridge.data import batch_by_key

    random = np.random.default_rng(0)
    ids = random.permutation(rows) % keys
    if method == "adjacent":
        ids.sort()
    column = tf.strings.as_string(ids) if method == "strings" else ids
    dataset = tf.data.Dataset.from_tensor_slices(
        {"x": random.random((rows, 16), np.float32), "key": column}
    )

    def window(key: Callable[[Any], Any]) -> Any:
        return dataset.group_by_window(key, lambda _, group: group.batch(rows), window_size=rows)

    methods = {
        "window": lambda: window(lambda row: row["key"]),
        "name": lambda: batch_by_key(dataset, "key"),
        "strings": lambda: batch_by_key(dataset, "key"),
        "adjacent": lambda: batch_by_key(dataset, "key", adjacent=True),
        "window computed": lambda: window(lambda row: row["key"] + 1),
        "computed": lambda: batch_by_key(dataset, lambda row: row["key"] + 1),
    }

    def run() -> list[int]:
        sizes = [len(batch["x"]) for batch in methods[method]()]
        return [len(sizes), sum(sizes), max(sizes)]

    return run


def group_large(kind: str, options: dict[str, Any]) -> Callable[[], list[Any]]:
    import tensorflow as tf

    from tfx_bridge.data import batch_by_key

    if kind == "one long row":
        dataset = tf.data.Dataset.range(2000).map(
            lambda n: (0, tf.ones([(1 << 20) // (n + 1) ** 3]))
        )
    else:
        dataset = large_rows(kind)

    def run() -> str:
        try:
            return f"{sum(1 for _ in batch_by_key(dataset, 0, **options)):,} batches"
        except tf.errors.InvalidArgumentError as error:
            assert "max_memory_bytes" in error.message
            return "refused"

    return growth(run)


def show_memory() -> None:
    cases: list[tuple[str, dict[str, Any]]] = [
        *((kind, {"adjacent": True}) for kind in KINDS),
        *((kind, {"max_memory_bytes": 64 << 20}) for kind in ("varying", "strings")),
        ("one long row", {"pad": True}),
    ]
    table = [[*case, *measure(group_large, kind=case[0], options=case[1]).result] for case in cases]
    print_table(["Rows", "Options", "Result", "Grows by, GiB"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--memory", action="store_true", help="only 70 rows of 16 MiB, and padding")
    options = parser.parse_args()
    if options.memory:
        show_memory()
        return
    rows = options.rows
    names = {
        "window": "group_by_window",
        "name": "batch_by_key",
        "window computed": "group_by_window, computed key",
        "computed": "batch_by_key, computed key",
        "strings": "batch_by_key, string keys",
        "adjacent": "batch_by_key, adjacent=True",
    }
    cases = [
        (rows, rows // 1000, ["window", "name", "strings", "adjacent"]),
        (rows, rows // 10, ["window", "name", "adjacent"]),
        (10 * rows, rows // 1000, ["name", "adjacent"]),
        (rows // 5, rows // 1000, ["window computed", "computed"]),
    ]

    table = []
    for count, keys, methods in cases:
        runs = {method: measure(group, method=method, rows=count, keys=keys) for method in methods}
        for method, run in runs.items():
            assert run.result == [keys, count, -(-count // keys)], (method, run.result)
            ratio = runs[methods[0]].seconds / run.seconds if "window" in methods[0] else ""
            table.append(
                [f"{count:,}", f"{keys:,}", names[method], run.seconds, run.peak_gib, ratio]
            )

    print_table(["Rows", "Keys", "Method", "Seconds", "Peak GiB", "Times faster"], table)
    verdict = "met" if table[1][-1] >= TARGET else "MISSED"
    print(f"At least {TARGET:g} times faster than group_by_window: {verdict}")


if __name__ == "__main__":
    main()
