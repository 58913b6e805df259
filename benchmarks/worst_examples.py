"""How much longer a whole evaluation takes when it collects its worst examples."""

import argparse
import gc
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

from benchmarks import evaluator_cases as cases, evaluator_workloads as workloads, one_import
from benchmarks.harness import measure, print_table

_COLLECTED, _SEQUENCES = 50, 256


def in_turns(folder: str, work: str, size: int, kind: str, runs: int) -> Callable[[], Any]:
    """Returns the seconds without and with, in one process, since they differ by so little."""

    def seconds(worst_examples: int) -> float:
        if work == "sequences":
            run = cases.ours(folder, size, worst_examples=worst_examples, ignore_id=0)
        else:
            run = one_import.pipeline(folder, work, size, kind, worst_examples=worst_examples)
        gc.collect()
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    def pair(order: int) -> tuple[float, float]:
        timed = {count: seconds(count) for count in (0, _COLLECTED)[::order]}
        return timed[0], timed[_COLLECTED]

    seconds(_COLLECTED)
    return lambda: [pair(-1 if run % 2 else 1) for run in range(runs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=15)
    options, rows = parser.parse_args(), []
    for work in (*one_import.CONFIGS, "sequences"):
        size = _SEQUENCES if work == "sequences" else options.rows
        with tempfile.TemporaryDirectory() as folder:
            if work == "sequences":
                measure(workloads.make_sequences, folder=folder, sizes=[size])
            else:
                measure(one_import.make, folder=folder, work=work, sizes=[size])
            for kind in ["label"] if work == "sequences" else ["ours", "label"]:
                case = {"folder": folder, "work": work, "size": size, "kind": kind}
                pairs = measure(in_turns, **case, runs=options.runs).result
                # A host's speed drifts by more than this costs, so only neighbours are compared.
                low, middle, high = statistics.quantiles(100 * (b / a - 1) for a, b in pairs)
                without = statistics.median(pair[0] for pair in pairs)
                rows.append([work, kind == "label", without, middle, low, high])
    more = ["Median % more", "Lower quartile", "Upper quartile"]
    print_table(["Work", "Label transform", "Without, s", *more], rows)


if __name__ == "__main__":
    main()
