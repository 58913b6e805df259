"""Runs each benchmark case in a fresh process, so that its time and peak memory are its own."""

import dataclasses
import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
# A ratio is the median of so many runs.
REPEATS = 3


@dataclasses.dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_gib: float
    result: Any


def measure(case: Callable[..., Callable[[], Any]], **arguments: Any) -> Measurement:
    """Calls `case(**arguments)` in a new process, then times the function that it returns.

    So imports and preparation stay out of the time, but not out of the peak memory. `case` is a
    top-level function; its arguments and the result of the timed function are JSON values.
    """
    module = sys.modules[case.__module__].__spec__
    assert module is not None, "run benchmarks with python -m"
    environment = {**os.environ, "NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "2"}
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder) / "answer.json"
        request = json.dumps([module.name, case.__name__, arguments, str(answer)])
        command = [sys.executable, "-m", "benchmarks.harness", request]
        run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(
                f"{case.__name__} exited with {run.returncode}:\n{run.stderr[-4000:]}"
            )
        measured = Measurement(**json.loads(answer.read_text()))
    shown = ", ".join(f"{name}={value}" for name, value in arguments.items() if name != "folder")
    print(
        f"{case.__name__}({shown}): {measured.seconds:.2f} s, {measured.peak_gib:.2f} GiB",
        file=sys.stderr,
    )
    return measured


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Prints a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|")
    print(flush=True)


def peak_gib() -> float:
    """The most memory that this process has held so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30


def _run_case(module: str, name: str, arguments: dict[str, Any], answer: str) -> None:
    timed = getattr(importlib.import_module(module), name)(**arguments)
    start = time.perf_counter()
    result = timed()
    seconds = time.perf_counter() - start
    Path(answer).write_text(
        json.dumps({"seconds": seconds, "peak_gib": peak_gib(), "result": result})
    )


if __name__ == "__main__":
    _run_case(*json.loads(sys.argv[1]))
