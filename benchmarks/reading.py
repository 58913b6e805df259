"""The example source, which uses tf.data, beside TFX's TFXIO: files to tensors inside Beam."""

import statistics
import tempfile

from benchmarks import evaluator_workloads as workloads
from benchmarks.harness import measure, print_table

# For each: what makes it, its rows, and each feature's length and dtype.
WORKLOADS = {
    "table": (
        workloads.make_table,
        1_000_000,
        {"x": (workloads.FLOATS, "float32"), "label": (1, "int64"), "group": (1, "int64")},
    ),
    "sequences": (
        workloads.make_sequences,
        100_000,
        {"ids": (workloads.LENGTH, "int64"), "label": (workloads.LENGTH, "int64")},
    ),
}
BLOCK_ROWS = 2048


def read(folder, workload, reader):
    import apache_beam as beam
    import tensorflow as tf
    from tensorflow_transform.tf_metadata.schema_utils import schema_from_feature_spec
    from tfx_bsl.public import tfxio

    from tfx_bridge.examples.on_beam import read_blocks
    from tfx_bridge.examples.source import ExampleSource

    _, size, features = WORKLOADS[workload]
    specs = {name: tf.io.FixedLenFeature([n], dtype) for name, (n, dtype) in features.items()}
    pattern = f"{workloads.examples_uri(folder, size)}/*/*"

    def ours(pipeline):
        source = ExampleSource(tf.io.gfile.glob(pattern))
        blocks = read_blocks(pipeline, source, BLOCK_ROWS)
        return blocks | beam.Map(lambda rows: rows.parse(specs))

    def stock(pipeline):
        # The Evaluator needs the records too, for signatures that take serialized examples.
        source = tfxio.TFExampleRecord(
            pattern,
            schema=schema_from_feature_spec(specs),
            raw_record_column_name="record",
            telemetry_descriptors=["benchmark"],
        )
        adapter = source.TensorAdapter()
        batches = pipeline | source.BeamSource(BLOCK_ROWS)
        return batches | beam.Map(lambda batch: adapter.ToBatchTensors(batch))

    def run():
        with beam.Pipeline("FnApiRunner") as pipeline:
            _ = (
                {"ours": ours, "tfxio": stock}[reader](pipeline)
                | "Labels" >> beam.Map(lambda columns: int(tf.reduce_sum(columns["label"])))
                | beam.CombineGlobally(sum)
                | beam.io.WriteToText(f"{folder}/{reader}", shard_name_template="")
            )
        return int(tf.io.gfile.GFile(f"{folder}/{reader}").read())

    return run


def main():
    rows = []
    for name, (make, size, _) in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as folder:
            measure(make, folder=folder, sizes=[size])
            runs = [
                [measure(read, folder=folder, workload=name, reader=r) for r in ("ours", "tfxio")]
                for _ in range(3)
            ]
        assert all(ours.result == stock.result for ours, stock in runs)
        ours, stock = (statistics.median(run[at].seconds for run in runs) for at in (0, 1))
        rows.append((name, f"{size:,}", ours, stock, stock / ours))
    print_table(["Examples", "Rows", "Ours s", "TFXIO s", "Times faster"], rows)


if __name__ == "__main__":
    main()
