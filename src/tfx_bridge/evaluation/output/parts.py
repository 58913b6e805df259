"""`Part`: the results that one worker writes. Only those that are committed are ever read."""

import base64
import json
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_model_analysis as tfma

from tfx_bridge import storage
from tfx_bridge.storage.formats import Json

OUTPUTS = (tfma.METRICS_KEY, tfma.PLOTS_KEY, tfma.ATTRIBUTIONS_KEY)
_SHARD_BYTES = 2**27
_COMMITTED = ".committed"


class Part:
    """Shards of TFMA's outputs, and a summary. Their names are new, so a retry spoils nothing."""

    def __init__(self, folder: str) -> None:
        self._folder, self._name = folder, uuid.uuid4().hex
        self._summary: Json = {"shards": [], "fields": {}, "slice_rows": {}, "validations": []}
        self._files: list[Any] = []
        self._bytes = 0

    def add_fields(self, fields: Json) -> None:
        """Takes some of details.json."""
        self._summary["fields"] |= fields

    def add_slice(self, messages: Sequence[Any], validation: Any, rows: int | None) -> None:
        """Takes a message for each of `OUTPUTS`. `rows` is None if the size is not to be told."""
        if not self._files or self._bytes > _SHARD_BYTES:
            self._start_shard()
        for file, message in zip(self._files, messages, strict=True):
            file.write(record := message.SerializeToString())
            self._bytes += len(record)
        if rows:
            self._summary["slice_rows"][messages[0].slice_key.SerializeToString().hex()] = rows
        if text := base64.b64encode(validation.SerializeToString()).decode():
            self._summary["validations"].append(text)

    def _start_shard(self) -> None:
        self._close_files()
        self._summary["shards"].append(shard := f"{self._name}-{len(self._summary['shards'])}")
        self._files = [tf.io.TFRecordWriter(shard_path(self._folder, shard, n)) for n in OUTPUTS]

    def close(self) -> str:
        """Returns the name to `commit`."""
        self._close_files()
        storage.write(storage.join(self._folder, self._name), json.dumps(self._summary).encode())
        return self._name

    def _close_files(self) -> None:
        for file in self._files:
            file.close()
        self._files, self._bytes = [], 0


def commit(folder: str, name: str) -> None:
    storage.write(storage.join(folder, name + _COMMITTED), b"")


def committed(folder: str) -> Iterator[Json]:
    """Yields the summaries, with each validation as a serialized message."""
    for name in (each for each in storage.names_in(folder) if each.endswith(_COMMITTED)):
        summary = json.loads(storage.read(storage.join(folder, name.removesuffix(_COMMITTED))))
        yield summary | {"validations": map(base64.b64decode, summary["validations"])}


def shard_path(folder: str, shard: str, output: str) -> str:
    return storage.join(folder, f"{shard}.{output}")
