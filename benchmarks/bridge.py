"""The Bridge beside stock StatisticsGen on the same transformed examples, at two sizes.

With the argument `uneven`: the Bridge, GroupExamples and `Bundle.dataset` on many small files, and
on rows whose sizes differ widely.
"""

import atexit
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import measure, peak_gib, print_table

SIZES = (40_000, 400_000)
CLASSES, TOKENS, DISTINCT_ROWS = 30_004, 72, 5_000
READERS = ("Bridge", "GroupExamples", "dataset")
# The rows of each file, as (number of labels, bytes of text).
SMALL, LARGE, LONG = (3, 10), (3, 1 << 20), (200_000, 10)
UNEVEN = {
    "2,000 rows in one file": [[SMALL] * 2000],
    "2,000 files of one row": [[SMALL]] * 2000,
    "1,000 small records, then 500 of 1 MiB": [[SMALL] * 1000 + [LARGE] * 500],
    "A label of 200,000 ids among 2,000 of 3": [[SMALL] * 1000 + [LONG] + [SMALL] * 1000],
}


def write_graph(folder, spec):
    import apache_beam as beam
    import tensorflow_transform.beam as tft_beam
    from tensorflow_transform import DatasetMetadata

    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(f"{folder}/temp"):
        data = pipeline | beam.Create([]), DatasetMetadata.from_feature_spec(spec)
        _ = data | tft_beam.AnalyzeDataset(dict) | tft_beam.WriteTransformFn(f"{folder}/graph")


def write_sources(folder):
    """Writes a transform graph, and examples of each size with a tenth of the rows in eval."""
    import tensorflow as tf

    spec = {
        "input_ids": tf.io.FixedLenFeature([TOKENS], tf.int64),
        "label_ids": tf.io.FixedLenFeature([TOKENS], tf.int64),
        "source": tf.io.FixedLenFeature([1], tf.string),
    }
    write_graph(folder, spec)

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


def at(artifact_type, uri):
    artifact = artifact_type()
    artifact.uri = uri
    return [artifact]


def run_executor(folder, size, component):
    from tfx import v1 as tfx

    from tfx_bridge import Bundle, LabelTransform, TransformBundle
    from tfx_bridge.beam_setup import local_beam_args
    from tfx_bridge.components import TransformedExampleBridge
    from tfx_bridge.labels import labels_to_json

    types = tfx.types.standard_artifacts
    examples = at(types.Examples, f"{folder}/{size}")
    examples[0].split_names = json.dumps(["train", "eval"])
    outputs = {"statistics": at(types.ExampleStatistics, f"{folder}/{component}-{size}")}
    if component == "bridge":
        executor = TransformedExampleBridge.EXECUTOR_SPEC.executor_class
        graph = at(types.TransformGraph, f"{folder}/graph")
        inputs = {"transformed_examples": examples, "transform_graph": graph}
        outputs["bundle"] = at(TransformBundle, f"{folder}/bundle-{size}")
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


def write_uneven(folder):
    import tensorflow as tf

    spec = {
        "key": tf.io.FixedLenFeature([], tf.int64),
        "ids": tf.io.VarLenFeature(tf.int64),
        "text": tf.io.FixedLenFeature([], tf.string),
    }
    write_graph(folder, spec)

    random, options = np.random.default_rng(0), tf.io.TFRecordOptions("GZIP", compression_level=1)
    for name in UNEVEN:
        files, split = UNEVEN[name], Path(folder, name, "Split-train")
        split.mkdir(parents=True)
        for index, rows in enumerate(files):
            path = split / f"examples-{index:05}-of-{len(files):05}.gz"
            with tf.io.TFRecordWriter(str(path), options) as writer:
                for labels, text_bytes in rows:
                    features = (example := tf.train.Example()).features.feature
                    features["key"].int64_list.value.append(random.integers(200))
                    features["ids"].int64_list.value.extend(random.integers(9, size=labels))
                    features["text"].bytes_list.value.append(
                        random.bytes(text_bytes // 2).hex().encode()
                    )
                    writer.write(example.SerializeToString())
    atexit.register(os._exit, 0)
    return lambda: None


def run_uneven(folder, name, reader):
    """The timed function returns how many GiB it adds to the process's peak memory."""
    from tfx import v1 as tfx

    from tfx_bridge import Bundle, LabelTransform, TransformBundle
    from tfx_bridge.executors import bridge, group_examples
    from tfx_bridge.labels import labels_to_json

    types, bundle = tfx.types.standard_artifacts, f"{folder}/{name} bundle"
    examples = at(types.Examples, f"{folder}/{name}")
    examples[0].split_names = json.dumps(["train"])

    def run_bridge():
        graph = at(types.TransformGraph, f"{folder}/graph")
        statistics = at(types.ExampleStatistics, f"{folder}/{name} statistics")
        bridge.Executor().Do(
            {"transformed_examples": examples, "transform_graph": graph},
            {"bundle": at(TransformBundle, bundle), "statistics": statistics},
            {"label_transform": labels_to_json([LabelTransform("ids")])},
        )

    def run_grouping():
        outputs = {"examples": at(types.Examples, f"{folder}/{name} grouped")}
        group_examples.Executor().Do({"input_examples": examples}, outputs, {"keys": '["key"]'})

    def run_dataset():
        rows = sum(len(ids) for _, ids, _ in Bundle.load(bundle).dataset("train", 8))
        assert rows == sum(map(len, UNEVEN[name]))

    def run():
        before = peak_gib()
        dict(zip(READERS, (run_bridge, run_grouping, run_dataset), strict=True))[reader]()
        return peak_gib() - before

    return run


def main_uneven():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        measure(write_uneven, folder=folder)
        for name in UNEVEN:
            runs = [measure(run_uneven, folder=folder, name=name, reader=each) for each in READERS]
            rows.append((name, *(figure for run in runs for figure in (run.seconds, run.result))))
    print_table(
        ["Examples", *(f"{each} {unit}" for each in READERS for unit in ("s", "+GiB"))], rows
    )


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
    main_uneven() if sys.argv[1:] == ["uneven"] else main()
