"""The Bridge beside stock StatisticsGen on the same transformed examples, at two sizes."""

import atexit
import json
import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import measure, print_table

SIZES = (40_000, 400_000)
CLASSES, TOKENS, DISTINCT_ROWS = 30_004, 72, 5_000


def write_sources(folder):
    """Writes a transform graph, and examples of each size with a tenth of the rows in eval."""
    import apache_beam as beam
    import tensorflow as tf
    import tensorflow_transform.beam as tft_beam
    from tensorflow_transform import DatasetMetadata

    spec = {
        "input_ids": tf.io.FixedLenFeature([TOKENS], tf.int64),
        "label_ids": tf.io.FixedLenFeature([TOKENS], tf.int64),
        "source": tf.io.FixedLenFeature([1], tf.string),
    }
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(f"{folder}/temp"):
        data = pipeline | beam.Create([]), DatasetMetadata.from_feature_spec(spec)
        _ = data | tft_beam.AnalyzeDataset(dict) | tft_beam.WriteTransformFn(f"{folder}/graph")

    random, records = np.random.default_rng(0), []
    for index in range(DISTINCT_ROWS):
        ids = 1 + random.zipf(1.1, TOKENS + 1) % (CLASSES - 1)
        ids[random.integers(10, TOKENS + 2) :] = 0
        example = tf.train.Example()
        example.features.feature["input_ids"].int64_list.value.extend(ids[:-1])
        example.features.feature["label_ids"].int64_list.value.extend(ids[1:])
        example.features.feature["source"].bytes_list.value.append(b"source %d" % (index % 20))
        records.append(example.SerializeToString())
    for size in SIZES:
        for split, rows in {"train": size * 9 // 10, "eval": size // 10}.items():
            path = Path(folder, str(size), f"Split-{split}", "examples.gz")
            path.parent.mkdir(parents=True)
            options = tf.io.TFRecordOptions("GZIP", compression_level=1)
            with tf.io.TFRecordWriter(str(path), options) as writer:
                for index in range(rows):
                    writer.write(records[index % DISTINCT_ROWS])
    # This process can crash in Python's last garbage collection, when its work is done.
    atexit.register(os._exit, 0)
    return lambda: None


def run_executor(folder, size, component):
    from tfx import v1 as tfx

    from tfx_bridge import Bundle, LabelTransform, TransformBundle
    from tfx_bridge.beam_setup import local_beam_args
    from tfx_bridge.components import TransformedExampleBridge
    from tfx_bridge.labels import labels_to_json

    def at(artifact_type, name):
        artifact = artifact_type()
        artifact.uri = f"{folder}/{name}"
        return [artifact]

    types = tfx.types.standard_artifacts
    examples = at(types.Examples, size)
    examples[0].split_names = json.dumps(["train", "eval"])
    outputs = {"statistics": at(types.ExampleStatistics, f"{component}-{size}")}
    if component == "bridge":
        executor = TransformedExampleBridge.EXECUTOR_SPEC.executor_class
        graph = at(types.TransformGraph, "graph")
        inputs = {"transformed_examples": examples, "transform_graph": graph}
        outputs["bundle"] = at(TransformBundle, f"bundle-{size}")
        label = LabelTransform("label_ids", depth=CLASSES, ignore_id=0)
        properties = {"label_transform": labels_to_json([label])}
    else:
        executor = tfx.components.StatisticsGen.EXECUTOR_SPEC.executor_class
        inputs, properties = {"examples": examples}, {}

    def run():
        context = executor.Context(beam_pipeline_args=local_beam_args())
        executor(context).Do(inputs, outputs, properties)
        if component == "bridge":
            assert Bundle.load(outputs["bundle"][0]).num_examples("eval") == size // 10

    return run


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        measure(write_sources, folder=folder)
        for size in SIZES:
            ours, stock = (
                measure(run_executor, folder=folder, size=size, component=component)
                for component in ("bridge", "stock")
            )
            ratio = ours.seconds / stock.seconds
            rows.append(
                (f"{size:,}", ours.seconds, stock.seconds, ratio, ours.peak_gib, stock.peak_gib)
            )
    header = ["Rows", "Bridge s", "StatisticsGen s", "Ratio", "Bridge GiB", "StatisticsGen GiB"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
