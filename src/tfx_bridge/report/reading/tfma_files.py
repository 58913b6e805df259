"""Reads the messages that TFMA wrote, and refuses an output that is not whole."""

import re
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from tfx_bridge import storage
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError
from tfx_bridge.report.folder import Folder
from tfx_bridge.storage import layout


def eval_run(folder: Folder) -> Any:
    """Returns the stored `EvalRun`, which is empty if that output was disabled."""
    run, path = config_pb2.EvalRun(), folder.path(layout.EVAL_CONFIG)
    if layout.EVAL_CONFIG in folder.names:
        try:
            json_format.Parse(storage.read(path), run, ignore_unknown_fields=True)
        except (json_format.ParseError, UnicodeDecodeError) as error:
            raise _damaged(path) from error
    return run


def messages(folder: Folder, output: str, message_class: Any) -> Iterator[Any]:
    names = folder.shards(output)
    totals = {int(total) for name in names for total in re.findall(r"-of-(\d+)", name)}
    if totals and totals != {len(names)}:
        raise BridgeError(
            f"The {output} files in {folder.uri} are not one whole set: {', '.join(names[:5])}. "
            "Run the evaluation again, into an empty folder."
        )
    for path in map(folder.path, names):
        try:
            yield from map(message_class.FromString, _records(path))
        except (tf.errors.DataLossError, DecodeError) as error:
            raise _damaged(path) from error


def _records(path: str) -> Iterator[bytes]:
    if path.endswith(".parquet"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        table = pq.read_table(pa.BufferReader(storage.read(path)), columns=["serialized_value"])
        return iter(table.column(0).to_pylist())
    # Unlike tf.data, this starts no TensorFlow runtime, which would take time and claim a GPU.
    return iter(tf.compat.v1.io.tf_record_iterator(path))


def _damaged(path: str) -> BridgeError:
    return BridgeError(f"{path} is damaged. Run the evaluation again, with the cache off.")
