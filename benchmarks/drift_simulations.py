"""How often drift raises a false alarm on 30 features and a label."""

from collections.abc import Callable

import numpy as np

from benchmarks.harness import measure, print_table

_NUMBERS = [f"x{index}" for index in range(24)]
# The number of values of each category.
_CATEGORIES = {f"c{size}": size for size in (2, 5, 12, 50, 300, 2000)}


def _columns(seed: int, size: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    columns = {name: random.lognormal(size=size).astype(np.float32) for name in _NUMBERS}
    words = {n: (random.zipf(1.2, size) % k).astype(str) for n, k in _CATEGORIES.items()}
    return columns | words | {"label": (columns["x0"] > random.lognormal(size=size)) * 1}


def false_alarms(trained_on: int, rows: int, runs: int) -> Callable[[], int]:
    import tensorflow as tf

    from tfx_bridge.evaluation.drift.distribution import Distribution
    from tfx_bridge.evaluation.drift.training import described
    from tfx_bridge.evaluation.drift.views import Values
    from tfx_bridge.evaluation.drift.watch import Feature, Watch

    def is_flagged(seed: int) -> bool:
        old, new = (
            {name: Values.of(tf.constant(each), size) for name, each in _columns(own, size).items()}
            for own, size in ((2 * seed, trained_on), (2 * seed + 1, rows))
        )
        features = [
            Feature(key, key, (), False, list(map(Distribution.from_json, each["distributions"])))
            for key in old
            for each in described(key, old[key], None, None, is_id=False)
        ]
        counts = [d.count(new[each.key]) for each in features for d in each.distributions]
        return any(each["drifted"] for each in Watch(features).findings(np.concatenate(counts)))

    return lambda: sum(map(is_flagged, range(runs)))


def main() -> None:
    sizes, runs_each = [(300, 5000), (5000, 100), (20_000, 20_000)], 500
    alarms = [measure(false_alarms, trained_on=a, rows=b, runs=runs_each).result for a, b in sizes]
    header = ["Rows in training", "Rows today", f"Runs of {runs_each} with an alarm"]
    print_table(header, [[*pair, count] for pair, count in zip(sizes, alarms, strict=True)])


if __name__ == "__main__":
    main()
