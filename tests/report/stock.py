"""Runs stock TFMA on precomputed predictions."""

import apache_beam as beam
import pyarrow as pa
import tensorflow_model_analysis as tfma
from google.protobuf import text_format

from tfx_bridge.compat.analysis import config_pb2


def evaluate(folder, config_text, columns):
    """`columns` gives each feature's values: a number, a string or a list for each row."""
    config = text_format.Parse(config_text, config_pb2.EvalConfig())
    arrays = {name: _array(values) for name, values in columns.items()}
    models = [
        tfma.EvalSharedModel(
            model_name=spec.name,
            model_type="materialized_prediction",
            is_baseline=spec.is_baseline,
            construct_fn=lambda: None,
        )
        for spec in config.model_specs
    ]
    with beam.Pipeline(runner="FnApiRunner") as pipeline:
        _ = (
            pipeline
            | beam.Create([pa.RecordBatch.from_pydict(arrays)])
            | tfma.ExtractEvaluateAndWriteResults(
                eval_config=config,
                eval_shared_model=models if len(models) > 1 else None,
                output_path=str(folder),
            )
        )
    return str(folder)


def _array(values):
    rows = [value if isinstance(value, list) else [value] for value in values]
    kind = {str: pa.large_binary(), int: pa.int64(), float: pa.float32()}[type(rows[0][0])]
    return pa.array(rows, pa.large_list(kind))
