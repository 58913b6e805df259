"""The Evaluator on tables of 30 floats: beside polars, beside tf.data, and with many slices."""

import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import evaluator_workloads as workloads
from benchmarks.harness import REPEATS, Measurement, measure, print_table

_NAMES = [f"x{index}" for index in range(30)]
_WEIGHTS = np.random.default_rng(0).normal(size=(len(_NAMES), 1)).astype(np.float32) / 3
_METRICS = ("ExampleCount", "AUC", "BinaryAccuracy", "BinaryCrossentropy")
_METRICS += ("MeanLabel", "MeanPrediction")
_ROW_GROUP, _RECORDS_A_FILE = 2**20, 100_000
# With the overall slice, these make 6 slices and 2,000.
_VALUES = {"group": 5, "shop": 1999}


def _columns(random: np.random.Generator, size: int) -> dict[str, np.ndarray]:
    x = random.standard_normal((size, len(_NAMES)), np.float32)
    score = 1 / (1 + np.exp(-(x @ _WEIGHTS)[:, 0].astype(float)))
    columns = {"label": (random.random(size) < score) * 1, "score": score}
    columns |= {name: random.integers(count, size=size) for name, count in _VALUES.items()}
    return dict(zip(_NAMES, x.T, strict=True)) | columns


def make_parquet(folder: str, sizes: list[int]) -> Callable[[], None]:
    import pyarrow as pa
    from pyarrow import parquet

    def write() -> None:
        for size in sizes:
            random, path = np.random.default_rng(0), _parquet_file(folder, size)
            path.parent.mkdir(parents=True)
            with parquet.ParquetWriter(path, pa.table(_columns(random, 1)).schema) as writer:
                for start in range(0, size, _ROW_GROUP):
                    writer.write_table(pa.table(_columns(random, min(_ROW_GROUP, size - start))))

    return write


def make_records(folder: str, sizes: list[int]) -> Callable[[], None]:
    import tensorflow as tf

    def serve(examples: Any) -> dict[str, Any]:
        specs = dict.fromkeys(_NAMES, tf.io.FixedLenFeature([1], tf.float32))
        features = tf.io.parse_example(examples, specs)
        return {"scores": tf.sigmoid(tf.concat([features[n] for n in _NAMES], axis=1) @ _WEIGHTS)}

    def write() -> None:
        signature = tf.function(serve).get_concrete_function(tf.TensorSpec([None], tf.string))
        tf.saved_model.save(tf.Module(), f"{folder}/model/Format-Serving", signature)
        columns = _columns(np.random.default_rng(0), few := sizes[0])
        workloads.write_rows(folder, few, {k: v[:, None] for k, v in columns.items()})
        # Writing records is slow, so the larger input is copies of the smaller.
        small, large = (Path(workloads.examples_uri(folder, n), "Split-eval") for n in sizes)
        large.mkdir(parents=True)
        for index in range(copies := sizes[1] // few):
            shutil.copy(small / "examples.gz", large / f"examples-{index:05}-of-{copies:05}.gz")

    return write


def _parquet_file(folder: str, size: int) -> Path:
    return Path(folder, f"parquet-{size}", "Split-eval", "rows.parquet")


def component(folder: str, size: int, kind: str, by: str = "group") -> Callable[[], Any]:
    """Times a whole pipeline of importers and the Evaluator. `kind` is "parquet" or "records"."""
    from tfx import v1 as tfx

    from tfx_bridge import components
    from tfx_bridge.beam_setup import local_beam_args
    from tfx_bridge.compat.analysis import config_pb2

    types, root = tfx.types.standard_artifacts, tempfile.mkdtemp(dir=folder)
    is_stored = kind == "parquet"
    uri = (
        _parquet_file(folder, size).parents[1]
        if is_stored
        else workloads.examples_uri(folder, size)
    )
    nodes = {
        "examples": tfx.dsl.Importer(str(uri), types.Examples, False, {"split_names": '["eval"]'})
    }
    nodes |= {} if is_stored else {"model": tfx.dsl.Importer(f"{folder}/model", types.Model)}
    evaluator = components.Evaluator(
        **{name: node.with_id(name).outputs["result"] for name, node in nodes.items()},
        eval_config=config_pb2.EvalConfig(
            model_specs=[{"label_key": "label", "prediction_key": "score" * is_stored}],
            metrics_specs=[{"metrics": [{"class_name": name} for name in _METRICS]}],
            slicing_specs=[{}, {"feature_keys": [by]}],
        ),
    )
    whole = tfx.dsl.Pipeline(
        pipeline_name="benchmark",
        pipeline_root=root,
        components=[*nodes.values(), evaluator],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            f"{root}/metadata.db"
        ),
        beam_pipeline_args=local_beam_args(),
    )

    def run() -> str:
        tfx.orchestration.LocalDagRunner().run(whole)
        return f"{root}/Evaluator/evaluation/{len(nodes) + 1}"

    return run


def with_polars(folder: str, size: int) -> Callable[[], dict[str, float]]:
    import polars as pl

    y, p = pl.col("label"), pl.col("score")
    positives, clipped = y.sum().cast(pl.Float64), p.clip(1e-7, 1 - 1e-7)
    above = (p.rank() * y).sum() - positives * (positives + 1) / 2
    metrics = {
        "example_count": pl.len(),
        "auc": above / (positives * (pl.len() - positives)),
        "binary_accuracy": ((p > 0.5) == (y == 1)).mean(),
        "binary_crossentropy": -pl.when(y == 1).then(clipped).otherwise(1 - clipped).log().mean(),
        "mean_label": y.mean(),
        "mean_prediction": p.mean(),
    }

    def run() -> dict[str, float]:
        rows = pl.scan_parquet(_parquet_file(folder, size))
        overall, _ = pl.collect_all([rows.select(**metrics), rows.group_by("group").agg(**metrics)])
        return overall.row(0, named=True)

    return run


def with_tf_data(folder: str, size: int) -> Callable[[], dict[str, float]]:
    """Only reads the records and calls the model."""
    import tensorflow as tf

    model = tf.saved_model.load(f"{folder}/model/Format-Serving")
    files = tf.io.gfile.glob(f"{workloads.examples_uri(folder, size)}/*/*")

    def run() -> dict[str, float]:
        batches = tf.data.TFRecordDataset(files, "GZIP").batch(4096).prefetch(2)
        scores = [model.signatures["serving_default"](each)["scores"] for each in batches]
        return {"mean_prediction": float(np.concatenate(scores).mean(dtype=float))}

    return run


def check_agree(ours: Measurement, theirs: Measurement) -> None:
    from tfx_bridge.report import Evaluation

    found = Evaluation.load(ours.result).overall()
    for name, value in theirs.result.items():
        np.testing.assert_allclose(found[name], value, 1e-5, err_msg=name)


def added_row(folder: str, kind: str, sizes: list[int]) -> list[list[Any]]:
    peer, runs = with_polars if kind == "parquet" else with_tf_data, []
    measure(make_parquet if kind == "parquet" else make_records, folder=folder, sizes=sizes)
    for _ in range(REPEATS):
        ours = [measure(component, folder=folder, size=size, kind=kind) for size in sizes]
        theirs = [measure(peer, folder=folder, size=size) for size in sizes]
        check_agree(ours[1], theirs[1])
        added = [1e6 * (b.seconds - a.seconds) / (sizes[1] - sizes[0]) for a, b in (ours, theirs)]
        runs.append([added, [ours[1].peak_gib, ours[0].peak_gib]])
    times, memory = zip(*runs, strict=True)
    return [
        _medians(
            f"An added row of {kind}, µs, beside {peer.__name__.removeprefix('with_')}", times
        ),
        _medians(f"GiB for {sizes[1]:,} rows of {kind}, beside {sizes[0]:,}", memory),
    ]


def many_slices(folder: str, size: int) -> list[list[Any]]:
    measure(make_parquet, folder=folder, sizes=[size])
    runs = [
        [
            measure(component, folder=folder, size=size, kind="parquet", by=by).seconds
            for by in ("shop", "group")
        ]
        for _ in range(REPEATS)
    ]
    return [_medians(f"Seconds for {size:,} rows in 2,000 slices, beside 6", runs)]


def _medians(work: str, pairs: Any) -> list[Any]:
    columns = (*zip(*pairs, strict=True), [first / second for first, second in pairs])
    return [work, *map(statistics.median, columns)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = added_row(folder, "parquet", [2_000_000, 20_000_000])
        table += added_row(folder, "records", [_RECORDS_A_FILE, 10 * _RECORDS_A_FILE])
        table += many_slices(folder, 300_000)
    print_table(["Work", "Ours", "Beside", "Ratio"], table)
