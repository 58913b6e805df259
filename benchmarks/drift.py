"""What drift adds to an evaluation of 30 features, and how often it raises a false alarm."""

import argparse
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import evaluator_workloads as workloads
from benchmarks.harness import measure, print_table

_NUMBERS = [f"x{index}" for index in range(24)]
# The number of values of each category.
_CATEGORIES = {f"c{size}": size for size in (2, 5, 12, 50, 300, 2000)}
_TRAINING_ROWS = 100_000
_KINDS = ("raw records", "transformed records", "raw Parquet", "transformed Parquet")


def _columns(seed: int, size: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    columns = {name: random.lognormal(size=size).astype(np.float32) for name in _NUMBERS}
    words = {n: (random.zipf(1.2, size) % k).astype(str) for n, k in _CATEGORIES.items()}
    return columns | words | {"label": (columns["x0"] > random.lognormal(size=size)) * 1}


def preprocessing_fn(inputs: dict[str, Any]) -> dict[str, Any]:
    import tensorflow_transform as tft

    numbers = {f"{name}_z": tft.scale_to_z_score(inputs[name]) for name in _NUMBERS}
    ids = {f"{name}_id": tft.compute_and_apply_vocabulary(inputs[name]) for name in _CATEGORIES}
    return numbers | ids | {"label": inputs["label"]}


def run_fn(fn_args: Any) -> None:
    """A linear model, which is the least that drift can be added to."""
    import tensorflow as tf

    specs = fn_args.bundle.transform_output.transformed_feature_spec()
    inputs = {n: tf.TensorSpec([None, 1], s.dtype, n) for n, s in specs.items() if n != "label"}

    def serve(features: dict[str, Any]) -> dict[str, Any]:
        x = tf.concat([tf.cast(each, tf.float32) for each in features.values()], axis=1)
        return {"scores": tf.sigmoid(x @ tf.fill([len(inputs), 1], 1e-3))}

    signature = tf.function(serve).get_concrete_function(inputs)
    tf.saved_model.save(tf.Module(), fn_args.serving_model_dir, signature)


def prepare(folder: str, rows: int) -> Callable[[], None]:
    import pyarrow as pa
    import tensorflow as tf
    import tensorflow_transform as tft
    from pyarrow import parquet
    from tfx import v1 as tfx

    from tfx_bridge import LabelTransform, components
    from tfx_bridge.beam_setup import local_beam_args

    def train() -> None:
        columns = {k: v[:, None] for k, v in _columns(0, _TRAINING_ROWS).items()}
        bytes_of = {name: columns[name].astype(bytes) for name in _CATEGORIES}
        workloads.write_rows(folder, _TRAINING_ROWS, columns | bytes_of)
        uri = workloads.examples_uri(folder, _TRAINING_ROWS)
        shutil.copytree(f"{uri}/Split-eval", f"{uri}/Split-train")
        splits = {"split_names": '["train", "eval"]'}
        raw = tfx.dsl.Importer(uri, tfx.types.standard_artifacts.Examples, properties=splits)
        described = tfx.components.StatisticsGen(raw.outputs["result"], exclude_splits=["eval"])
        schema = tfx.components.SchemaGen(described.outputs["statistics"])
        transform = tfx.components.Transform(
            raw.outputs["result"],
            schema.outputs["schema"],
            preprocessing_fn="benchmarks.drift.preprocessing_fn",
            disable_analyzer_cache=True,
        )
        label = LabelTransform("label", encoding="identity")
        bridge = components.TransformedExampleBridge.from_transform(
            transform, label_transform=label
        )
        trainer = components.Trainer(
            run_fn="benchmarks.drift.run_fn", bundle=bridge.outputs["bundle"]
        )
        store = tfx.orchestration.metadata.sqlite_metadata_connection_config(
            f"{folder}/metadata.db"
        )
        nodes = [raw, described, schema, transform, bridge, trainer]
        tfx.orchestration.LocalDagRunner().run(
            tfx.dsl.Pipeline("drift", folder, store, nodes, beam_pipeline_args=local_beam_args())
        )

    def repeat(source: Path, kind: str) -> None:
        records = list(tf.data.TFRecordDataset(str(source), "GZIP").as_numpy_iterator())
        with tf.io.TFRecordWriter(str(Path(folder, kind)), "GZIP") as writer:
            for index in range(rows):
                writer.write(records[index % len(records)])

    def run() -> None:
        train()
        (model,) = Path(folder).glob("Trainer/model/*")
        shutil.copytree(model, f"{folder}/with")
        shutil.copytree(model, f"{folder}/without", ignore=shutil.ignore_patterns("statistics.*"))
        repeat(
            Path(workloads.examples_uri(folder, _TRAINING_ROWS), "Split-eval/examples.gz"),
            _KINDS[0],
        )
        repeat(next(Path(folder).glob("Transform/transformed_examples/*/Split-eval/*")), _KINDS[1])
        columns = _columns(1, rows)
        parquet.write_table(pa.table(columns), Path(folder, _KINDS[2]))
        layer = tft.TFTransformOutput(
            f"{model}/tfx_bridge/transform_graph"
        ).transform_features_layer()
        made = layer({name: tf.constant(each[:, None]) for name, each in columns.items()})
        table = pa.table({name: each.numpy()[:, 0] for name, each in made.items()})
        parquet.write_table(table, Path(folder, _KINDS[3]))

    return run


def evaluation(folder: str, kind: str, record: str) -> Callable[[], int]:
    """The model is its own baseline, so everything is counted twice."""
    from tfx_bridge import evaluate

    model, output = f"{folder}/{record}", f"{folder}/output"
    arguments = {"model": model, "baseline_model": model, "output": output}
    return lambda: len(
        evaluate(f"{folder}/{kind}", None, **arguments).content["drift"][0]["features"]
    )


def statistics_alone(folder: str) -> Callable[[], bool]:
    from tfx_bridge import Bundle
    from tfx_bridge.evaluation.drift.training import training_statistics

    bundle = Bundle.load(next(Path(folder).glob("TransformedExampleBridge/bundle/*")))
    return lambda: training_statistics(bundle) is not None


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--simulations", type=int, default=500)
    options, table = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        measure(prepare, folder=folder, rows=options.rows)
        for kind in _KINDS:
            runs = []
            for _ in range(options.repeats):
                on, off = (
                    measure(evaluation, folder=folder, kind=kind, record=each)
                    for each in ("with", "without")
                )
                assert (on.result, off.result) == (31, 0)
                runs.append([on.seconds, off.seconds, on.seconds / off.seconds])
            table.append([kind, *map(statistics.median, zip(*runs, strict=True))])
        measure(statistics_alone, folder=folder)
    print_table(["Rows", "Seconds with drift", "Without", "Ratio"], table)
    sizes, runs_each = [(300, 5000), (5000, 100), (20_000, 20_000)], options.simulations
    alarms = [measure(false_alarms, trained_on=a, rows=b, runs=runs_each).result for a, b in sizes]
    header = ["Rows in training", "Rows today", f"Runs of {runs_each} with an alarm"]
    print_table(header, [[*pair, count] for pair, count in zip(sizes, alarms, strict=True)])


if __name__ == "__main__":
    main()
