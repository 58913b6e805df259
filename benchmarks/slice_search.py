"""What the search for weak slices adds to an evaluation, beside sliceline on the same table."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from benchmarks.harness import ROOT, measure, print_table

_CATEGORIES = {f"c{size}": size for size in (2, 3, 5, 8, 12, 20)}
_PLANTED = "c5 = v0 and x0 ≥ 90"
_ROW_GROUP = 50_000
_ARGUMENTS: dict[str, dict[str, str]] = {
    "one model": {},
    "a baseline": {"baseline_prediction": "old"},
    "a baseline and weights": {"baseline_prediction": "old", "weight": "weight"},
    "a baseline and an interval_key": {"baseline_prediction": "old", "interval_key": "user"},
}


def _table(random: np.random.Generator, size: int, features: int) -> pa.Table:
    """A binary model's scores, which are much noisier in 2% of the rows."""
    numbers = range(features - len(_CATEGORIES))
    columns = {f"x{at}": 100 * random.random(size, np.float32) for at in numbers}
    for name, count in _CATEGORIES.items():
        columns[name] = np.char.add("v", random.integers(count, size=size).astype(str))
    noise = np.where((columns["x0"] >= 90) & (columns["c5"] == "v0"), 6, 0.3)
    logits = 3 * random.normal(size=size)
    columns["label"] = 1 * (random.logistic(size=size) < logits)
    for name in ("new", "old"):
        columns[name] = 1 / (1 + np.exp(-logits - noise * random.normal(size=size)))
    columns["weight"], columns["user"] = random.random(size), random.integers(10**5, size=size)
    return pa.table(columns)


def _path(folder: str, rows: int, features: int, case: str = "one model") -> str:
    return f"{folder}/{rows}-{features}-{case}.parquet"


def write(folder: str, rows: int, features: int, given: str) -> Callable[[], None]:
    """Leaves out the columns that the case does not use, since they would be searched."""
    unused = list({"old", "weight", "user"} - set(_ARGUMENTS[given].values()))
    random, path = np.random.default_rng(0), _path(folder, rows, features, given)
    with parquet.ParquetWriter(path, _table(random, 1, features).drop(unused).schema) as writer:
        for start in range(0, rows, _ROW_GROUP):
            writer.write_table(_table(random, min(_ROW_GROUP, rows - start), features).drop(unused))
    return lambda: None


def as_records(folder: str, rows: int) -> Callable[[], None]:
    import tensorflow as tf

    from tfx_bridge.examples.source import ExampleSource

    def run() -> None:
        with tf.io.TFRecordWriter(f"{folder}/records", "GZIP") as writer:
            for record in ExampleSource.of([_path(folder, rows, 30)]).records():
                writer.write(record)

    return run


def ours(path: str, given: str, find_slices: bool) -> Callable[[], list[str]]:
    from tfx_bridge import evaluate

    def run() -> list[str]:
        with tempfile.TemporaryDirectory() as output:
            arguments = {"output": output, "find_slices": find_slices, **_ARGUMENTS[given]}
            return list(evaluate(path, "label", prediction="new", **arguments).weak_slices().slice)

    return run


def _sliceline(path: str) -> None:
    """Runs in sliceline's environment. It takes only categories, so numbers become deciles."""
    from sliceline.slicefinder import Slicefinder

    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") * 9 // 10
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    frame = pd.read_parquet(path)
    label, scores = frame.pop("label"), frame.pop("new")
    loss = -np.log(np.where(label, scores, 1 - scores).clip(1e-7))
    binned = {
        n: pd.factorize(c, sort=True)[0] if n in _CATEGORIES else c // 10 for n, c in frame.items()
    }
    # It numbers slices with doubles, and among 30 features loses pairs that are far apart.
    codes = pd.DataFrame({"x0": None, "c5": None} | binned).astype(int)
    finder = Slicefinder(0.95, 1, 2, 30, verbose=False)
    finder.fit(codes[:1000], loss[:1000])  # Numba compiles.
    start = time.perf_counter()
    best = finder.fit(codes, loss).top_slices_[0]
    seconds = time.perf_counter() - start
    found = {name: int(code) for name, code in zip(codes, best, strict=True) if code is not None}
    assert found == {"x0": 9, "c5": 0}, found
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]))


def _added(path: str, case: str, repeats: int) -> list[float]:
    """Returns the medians of the seconds with the search, without, and between, and the memory."""
    runs = []
    for _ in range(repeats):
        on, off = (measure(ours, path=path, given=case, find_slices=each) for each in (True, False))
        assert (on.result, off.result) == ([_PLANTED], []), on.result
        runs.append([on.seconds, off.seconds, on.seconds - off.seconds, on.peak_gib, off.peak_gib])
    return list(map(statistics.median, zip(*runs, strict=True)))


def _beside_sliceline(python: str, folder: str, repeats: int) -> None:
    """Doubles the rows until sliceline runs out of memory."""
    table: list[list[Any]] = []
    for rows in (12_500 * 2**power for power in range(6)):
        measure(write, folder=folder, rows=rows, features=30, given="one model")
        call = f"import benchmarks.slice_search as b; b._sliceline({_path(folder, rows, 30)!r})"
        runs = [
            subprocess.run([python, "-c", call], cwd=ROOT, capture_output=True, text=True)
            for _ in range(repeats)
        ]
        if runs[0].returncode:
            print(f"sliceline fails on {rows:,} rows:", runs[0].stderr.strip().splitlines()[-1:])
            break
        medians = map(statistics.median, zip(*(json.loads(e.stdout) for e in runs), strict=True))
        table.append([rows, *medians, _added(_path(folder, rows, 30), "one model", repeats)[2]])
    print_table(["Rows", "sliceline, seconds", "Its GiB", "Seconds that our search adds"], table)
    (few, first, *_), (many, last, *_) = table[0], table[-1]
    print(f"An added row takes sliceline {(last - first) / (many - few) * 1e6:.0f} µs.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sliceline", metavar="PYTHON", help="one that has it, pandas and pyarrow")
    options, table = parser.parse_args(), []
    rows, repeats = options.rows, options.repeats
    runs = [(rows, 30, case, repeats) for case in _ARGUMENTS]
    runs += [(4 * rows, 30, "one model", 1), (rows, 500, "a baseline", 1)]
    with tempfile.TemporaryDirectory() as folder:
        for size, features, case, count in runs:
            measure(write, folder=folder, rows=size, features=features, given=case)
            on, off, added, *memory = _added(_path(folder, size, features, case), case, count)
            table.append(
                [
                    f"{size:,} rows, {features} features, {case}",
                    on,
                    off,
                    added / size * 1e6,
                    *memory,
                ]
            )
        measure(as_records, folder=folder, rows=rows)
        on, off, added, *memory = _added(str(Path(folder, "records")), "one model", 1)
        table.append(["The first, as gzipped TFRecords", on, off, added / rows * 1e6, *memory])
        print_table(["", "Seconds", "Without", "Added µs a row", "GiB", "Without"], table)
        if options.sliceline:
            _beside_sliceline(options.sliceline, folder, repeats)


if __name__ == "__main__":
    main()
