"""What the search for weak slices adds to an evaluation, beside sliceline on the same table."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from benchmarks.harness import REPEATS, ROOT, measure, print_table

_CATEGORIES = {f"c{size}": size for size in (2, 3, 5, 8, 12, 20)}
_PLANTED = "c5 = v0 and x0 ≥ 90"
_FEATURES, _ROW_GROUP = 30, 50_000
# On 400,000 rows, sliceline needs more than 20 GiB.
_ROWS, _SLICELINE_ROWS = 1_000_000, 50_000
# It needs another scikit-learn than TFX's, and so an environment of its own.
_SLICELINE = ["sliceline==0.3.0", "numba", "pandas", "pyarrow"]
_ARGUMENTS: dict[str, dict[str, str]] = {
    "one model": {},
    "a baseline": {"baseline_prediction": "old"},
}


def _table(random: np.random.Generator, size: int) -> pa.Table:
    """A binary model's scores, which are much noisier in 2% of the rows."""
    numbers = range(_FEATURES - len(_CATEGORIES))
    columns = {f"x{at}": 100 * random.random(size, np.float32) for at in numbers}
    for name, count in _CATEGORIES.items():
        columns[name] = np.char.add("v", random.integers(count, size=size).astype(str))
    noise = np.where((columns["x0"] >= 90) & (columns["c5"] == "v0"), 6, 0.3)
    logits = 3 * random.normal(size=size)
    columns["label"] = 1 * (random.logistic(size=size) < logits)
    for name in ("new", "old"):
        columns[name] = 1 / (1 + np.exp(-logits - noise * random.normal(size=size)))
    return pa.table(columns)


def _path(folder: str, rows: int, case: str = "one model") -> str:
    return f"{folder}/{rows}-{case}.parquet"


def write(folder: str, rows: int, given: str) -> Callable[[], None]:
    """Leaves out a column that the case does not use, since it would be searched."""
    unused = list({"old"} - set(_ARGUMENTS[given].values()))
    random, path = np.random.default_rng(0), _path(folder, rows, given)
    with parquet.ParquetWriter(path, _table(random, 1).drop(unused).schema) as writer:
        for start in range(0, rows, _ROW_GROUP):
            writer.write_table(_table(random, min(_ROW_GROUP, rows - start)).drop(unused))
    return lambda: None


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
    times = timeit.repeat(lambda: finder.fit(codes, loss), number=1, repeat=REPEATS)
    best, seconds = finder.top_slices_[0], statistics.median(times)
    found = {name: int(code) for name, code in zip(codes, best, strict=True) if code is not None}
    assert found == {"x0": 9, "c5": 0}, found
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]))


def _added(path: str, case: str) -> list[float]:
    """Returns the medians of the seconds with the search, without, and between, and the memory."""
    runs = []
    for _ in range(REPEATS):
        on, off = (measure(ours, path=path, given=case, find_slices=each) for each in (True, False))
        assert (on.result, off.result) == ([_PLANTED], []), on.result
        runs.append([on.seconds, off.seconds, on.seconds - off.seconds, on.peak_gib, off.peak_gib])
    return list(map(statistics.median, zip(*runs, strict=True)))


def _with_sliceline(folder: str, path: str) -> list[float]:
    python = f"{folder}/venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", f"{folder}/venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qq", "--no-compile", *_SLICELINE], check=True)
    call = f"import benchmarks.slice_search as b; b._sliceline({path!r})"
    return json.loads(subprocess.check_output([python, "-c", call], cwd=ROOT))


def main() -> None:
    table = []
    with tempfile.TemporaryDirectory() as folder:
        for rows, case in [*((_ROWS, each) for each in _ARGUMENTS), (_SLICELINE_ROWS, "one model")]:
            measure(write, folder=folder, rows=rows, given=case)
            table.append([f"{rows:,} rows, {case}", *_added(_path(folder, rows, case), case)])
        seconds, memory = _with_sliceline(folder, _path(folder, _SLICELINE_ROWS))
    table.append([f"{_SLICELINE_ROWS:,} rows, sliceline", "", "", seconds, memory, ""])
    print_table(["", "Seconds", "Without", "The search's seconds", "GiB", "Without"], table)
