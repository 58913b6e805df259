"""The Evaluator's largest keys and elements as its input grows, and its memory for many slices."""

import collections
import contextlib
import dataclasses
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import measure, print_table

FILE_ROWS, FILES = 100_000, (8, 32, 128)
_AUC = {"metrics": [{"class_name": name} for name in ("AUC", "BinaryCrossentropy")]}
_QUERIES = {"query_key": "query", "metrics": [{"class_name": "QueryStatistics"}]}
_PLOTS = {"metrics": [{"class_name": n} for n in ("AUC", "ConfusionMatrixPlot", "CalibrationPlot")]}
_INTERVALS = {"compute_confidence_intervals": {"value": True}}
# Each run's config and options, and the steps that are shown of it.
_RUNS: list[tuple[dict, dict, dict[str, str]]] = [
    (
        {"metrics_specs": [_AUC, _QUERIES]},
        {"find_slices": True},
        {
            "MergeBySlice": "States of AUC",
            "MergeCollected": "Counts, charts and the search",
            "GroupQueries": "Rows by query",
            "AwaitParts": "Written results",
        },
    ),
    (
        {"metrics_specs": [_AUC], "options": _INTERVALS},
        {},
        {"MergeBySlice": "States of AUC with intervals", "Copies/GroupDigests": "Digests"},
    ),
]
_WORKERS = ["--runner=FnApiRunner", "--direct_num_workers=2", "--sdk_container_image=unused"]


@dataclasses.dataclass
class Shuffle:
    """Pickled bytes."""

    keys: int = 0
    largest_key: int = 0
    largest_element: int = 0
    total: int = 0


SHUFFLES: dict[str, Shuffle] = collections.defaultdict(Shuffle)


@contextlib.contextmanager
def watched_shuffles() -> Iterator[dict[str, Shuffle]]:
    """Measures every GroupByKey of the pipelines that are built and run here, by its step's name.

    Each task is scored as a bundle of its own, as on a cluster with a worker free for each.
    """
    from unittest import mock

    import apache_beam as beam

    from tfx_bridge.evaluation.output.on_beam import _AddUp

    apply, process = beam.Pipeline.apply, _AddUp.process

    def watched(pipeline: Any, transform: Any, *args: Any, **options: Any) -> Any:
        result = apply(pipeline, transform, *args, **options)
        if type(transform) is beam.GroupByKey and not hasattr(result, "is_watched"):
            result.is_watched, label = True, result.producer.full_label
            _ = result | f"Watch {label}".replace("/", " ") >> beam.Map(_note, label)
        return result

    def alone(dofn: Any, *args: Any) -> Iterator[Any]:
        yield from process(dofn, *args)
        yield from dofn.finish_bundle()
        dofn.start_bundle()

    SHUFFLES.clear()
    with (
        mock.patch.object(beam.Pipeline, "apply", watched),
        mock.patch.object(_AddUp, "process", alone),
    ):
        yield SHUFFLES


def _note(group: Any, label: str) -> None:
    sizes = [len(pickle.dumps(each)) for each in group[1]]
    parts = label.split("/")
    shuffle = SHUFFLES["/".join(parts[: 1 + (parts[0] == "Copies")])]
    shuffle.keys, shuffle.total = shuffle.keys + 1, shuffle.total + sum(sizes)
    shuffle.largest_key = max(shuffle.largest_key, sum(sizes))
    shuffle.largest_element = max(shuffle.largest_element, *sizes)


def _scores(random: Any, rows: int, **limits: int) -> Any:
    """A tenth of the rows have one score and label."""
    import pyarrow as pa

    p = random.random(rows) * (np.arange(rows) % 10 > 0)
    columns = {name: random.integers(limit, size=rows) for name, limit in limits.items()}
    return pa.table({"p": p, "y": (random.random(rows) < p).astype(int), **columns})


def shuffled(folder: str, files: int) -> Callable[[], dict[str, Any]]:
    from pyarrow import parquet

    from tfx_bridge import evaluate
    from tfx_bridge.compat.analysis import config_pb2
    from tfx_bridge.examples import on_beam

    # As at full scale, where the number of tasks grows and their size does not.
    on_beam._MOST_TASK_ROWS = FILE_ROWS
    random, data = np.random.default_rng(0), Path(tempfile.mkdtemp(dir=folder))
    for index in range(files):
        table = _scores(random, FILE_ROWS, shop=50, plan=3, query=files * FILE_ROWS // 10)
        parquet.write_table(table, data / f"{index}.parquet")

    def run() -> dict[str, Any]:
        found = {}
        for fields, options, steps in _RUNS:
            config = config_pb2.EvalConfig(**fields)
            with watched_shuffles() as seen:
                evaluate(
                    data, "y", prediction="p", eval_config=config, beam_args=_WORKERS, **options
                )
            found |= {name: dataclasses.asdict(seen[step]) for step, name in steps.items()}
        return found

    return run


def with_plots(folder: str, slices: int) -> Callable[[], int]:
    """100 rows a slice. Returns the bytes of the output."""
    from tfx_bridge import evaluate
    from tfx_bridge.compat.analysis import config_pb2

    table = _scores(np.random.default_rng(0), 100 * slices, shop=slices)
    arguments = {"eval_config": config_pb2.EvalConfig(metrics_specs=[_PLOTS]), "slices": ["shop"]}

    def run() -> int:
        output = tempfile.mkdtemp(dir=folder)
        evaluate(table, "y", prediction="p", output=output, **arguments)
        return sum(path.stat().st_size for path in Path(output).iterdir())

    return run


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs = [measure(shuffled, folder=folder, files=files).result for files in FILES]
        plotted = measure(with_plots, folder=folder, slices=20_000)

    def sizes(name: str, field: str) -> str:
        return ", ".join(f"{run[name][field] / 1e6:.2g}" for run in runs)

    rows = [
        [
            name,
            sizes(name, "largest_key"),
            sizes(name, "largest_element"),
            last["total"] / FILES[-1] / FILE_ROWS,
        ]
        for name, last in runs[-1].items()
    ]
    print("At", ", ".join(f"{files * FILE_ROWS:,}" for files in FILES), "rows\n")
    print_table(["Shuffle", "Largest key, MB", "Largest element, MB", "Bytes a row"], rows)
    row = [plotted.seconds, plotted.peak_gib, plotted.result / 2**30]
    print_table(["20,000 slices with two plots, seconds", "Peak GiB", "GiB written"], [row])
