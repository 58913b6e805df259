"""The Evaluator beside stock TFMA on data that misleads a sample: its time and its growth."""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import evaluator_cases as cases
from benchmarks.evaluator_workloads import examples_uri
from benchmarks.harness import measure, peak_gib, print_table

CLASSES = 4
# For each: its title, the rows, and the number of files.
WORKLOADS = {
    "hidden": ("30,000 short texts; a hidden layer of 128 x 256 a row", 30_000, 1),
    "records": ("1,000 small records, then 500 of 1 MiB", 1500, 1),
    "long_row": ("20,000 lists of 3 ids, then one of 200,000", 20_001, 1),
    "one_file": ("2,000 rows in one file", 2000, 1),
    "many_files": ("2,000 rows in 2,000 files", 2000, 2000),
}


def make(folder: str, workload: str) -> Callable[[], None]:
    import tensorflow as tf

    table = tf.Variable(tf.random.stateless_normal([1000, 256], [0, 0]))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def serve(examples: Any) -> dict[str, Any]:
        ids = tf.io.parse_example(examples, {"ids": tf.io.RaggedFeature(tf.int64)})["ids"]
        if workload == "hidden":
            ids = ids.to_tensor(shape=[None, 128])
        hidden = tf.reduce_mean(tf.tanh(tf.gather(table, ids)), axis=1)
        return {"scores": tf.nn.softmax(hidden[:, :CLASSES])}

    module = tf.Module()
    module.table = table
    tf.saved_model.save(module, f"{folder}/model/Format-Serving", serve)
    _, size, files = WORKLOADS[workload]
    split = Path(examples_uri(folder, size), "Split-eval")
    split.mkdir(parents=True)

    def records(indices: Iterable[int]) -> Iterable[bytes]:
        for index in indices:
            random, example = np.random.default_rng(index), tf.train.Example()
            features = example.features.feature
            length = 200_000 if workload == "long_row" and index == size - 1 else 3
            features["ids"].int64_list.value.extend(random.integers(1000, size=length))
            features["label"].int64_list.value.append(random.integers(CLASSES))
            features["group"].int64_list.value.append(index % 3)
            is_large = workload == "records" and index >= 1000
            features["blob"].bytes_list.value.append(random.bytes(2**20 if is_large else 1))
            yield example.SerializeToString()

    def write() -> None:
        for file in range(files):
            with tf.io.TFRecordWriter(str(split / f"part-{file}.gz"), "GZIP") as writer:
                for record in records(range(file, size, files)):
                    writer.write(record)

    return write


def evaluate(folder: str, size: int, evaluator: str) -> Callable[[], Any]:
    if evaluator == "ours":
        run = cases.ours(folder, size)
    else:
        run = cases.stock(folder, size, sparse=True, label_key="label")

    before = peak_gib()
    return lambda: {"values": run()["Overall"], "growth": peak_gib() - before}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS)
    only, rows = parser.parse_args().only, []
    for workload, (title, size, _) in WORKLOADS.items():
        if only in (None, workload):
            with tempfile.TemporaryDirectory() as folder:
                measure(make, folder=folder, workload=workload)
                ours, stock = (
                    measure(evaluate, folder=folder, size=size, evaluator=each)
                    for each in ("ours", "stock")
                )
            np.testing.assert_allclose(ours.result["values"], stock.result["values"], 1e-5)
            growth = [each.result["growth"] for each in (ours, stock)]
            rows.append([title, ours.seconds, stock.seconds, *growth])
    print_table(["Data", "Ours, s", "Stock, s", "Ours grows, GiB", "Stock grows, GiB"], rows)


if __name__ == "__main__":
    main()
