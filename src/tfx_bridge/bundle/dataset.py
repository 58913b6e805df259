"""The tf.data pipeline behind `Bundle.dataset`: read, shuffle and batch bytes, then parse."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.labels import LabelTransform, reading
from tfx_bridge.labels.schema import feature_specs

_SHUFFLE_BUFFER_BYTES = 128 << 20
_MOST_ROWS_SHUFFLED = 100_000
_GROUPS_SHUFFLED = 256
_FILES_READ_AT_ONCE = 8
_ROWS_PARSED_AT_ONCE = 1024


class SplitReader:
    """Reads the files of one split, which `schema` describes."""

    def __init__(self, files: Sequence[str], schema: Any, shuffle: bool, seed: int | None) -> None:
        self._source, self._specs = ExampleSource(files), feature_specs(schema)
        self._shuffle, self._seed = shuffle, seed

    def batches(self, batch_size: int, steps: int) -> tf.data.Dataset:
        """Returns batches of records, whose number the dataset knows."""
        # Unshuffled rows keep the order of the files, on any machine.
        width = _FILES_READ_AT_ONCE if self._shuffle else 1
        records = self._source.dataset(self._shuffle, self._seed, width)
        if self._shuffle:
            rows = self._source.rows_within(_SHUFFLE_BUFFER_BYTES, _MOST_ROWS_SHUFFLED)
            records = records.shuffle(max(2, rows), self._seed)
        return records.batch(batch_size).apply(tf.data.experimental.assert_cardinality(steps))

    def groups(
        self,
        batch_by: str | Sequence[str] | Callable[..., Any],
        grouped_by: Sequence[str],
        max_memory_bytes: int | None,
    ) -> tf.data.Dataset:
        """Returns one batch of records for each key."""
        from tfx_bridge.data import batch_by_key

        if callable(batch_by):
            specs, key_of, adjacent = self._specs, batch_by, False
        else:
            names = [batch_by] if isinstance(batch_by, str) else list(batch_by)
            specs, adjacent = _key_specs(names, self._specs), set(names) == set(grouped_by)

            def key_of(features: dict[str, Any]) -> Any:
                return tuple(features[name] for name in names)

        keyed = (
            self._source.dataset(self._shuffle, self._seed)
            .batch(_ROWS_PARSED_AT_ONCE)
            .map(lambda records: (self._source.format.parse(records, specs), records))
            .unbatch()
            .map(lambda features, record: (key_of(_trimmed(features, specs)), record))
        )
        limit: dict[str, Any] = {"max_memory_bytes": max_memory_bytes} if max_memory_bytes else {}
        groups = batch_by_key(keyed, lambda key, record: key, adjacent=adjacent, **limit)
        records = groups.map(lambda keys, records: records)
        # Groups that are not streamed are in memory anyway.
        held = _GROUPS_SHUFFLED if adjacent else _MOST_ROWS_SHUFFLED
        return records.shuffle(held, self._seed) if self._shuffle else records

    def parse(
        self,
        records: tf.data.Dataset,
        labels: Sequence[LabelTransform],
        class_weights: Mapping[str | None, np.ndarray],
        *,
        one_hot: bool,
    ) -> tf.data.Dataset:
        """Turns batches of records into `(features, label, weight)`."""
        tables = {output: tf.constant(each, tf.float32) for output, each in class_weights.items()}

        def to_element(serialized: tf.Tensor) -> Any:
            features = self._source.format.parse(serialized, self._specs)
            targets, weights = {}, {}
            for label in labels:
                output = label.output_name
                batch = reading.assert_known(label, reading.read_labels(label, features))
                targets[output] = reading.dense_labels(label, batch) if one_hot else batch.values
                weights[output] = batch.mask
                if output in tables:
                    weights[output] *= _class_weight(label.key, tables[output], batch)
            for label in labels:
                features.pop(label.key, None)
            if len(labels) == 1:
                return features, *targets.values(), *weights.values()
            return (features, targets, weights) if labels else features

        ahead = tf.data.AUTOTUNE
        if not one_hot:
            return records.map(to_element, num_parallel_calls=ahead).prefetch(ahead)
        # A dense batch can take hundreds of megabytes, so only one is made ahead.
        serial = tf.data.Options()
        serial.experimental_optimization.map_parallelization = False
        return records.prefetch(ahead).map(to_element).with_options(serial).prefetch(1)


def _key_specs(names: Sequence[str], specs: dict[str, Any]) -> dict[str, Any]:
    if not names:
        raise BridgeError("batch_by needs at least one feature name.")
    for name in names:
        if name not in specs:
            raise unknown_name("batch_by", name, "features", specs)
    return {name: specs[name] for name in names}


def _trimmed(row: dict[str, Any], specs: dict[str, Any]) -> dict[str, Any]:
    """Gives each list feature its own length. Left with its block's, equal keys would differ."""
    lists = {
        name: tf.SparseTensor(value.indices, value.values, tf.shape(value.values, tf.int64))
        for name, value in row.items()
        if isinstance(specs[name], tf.io.VarLenFeature)
    }
    return row | lists


def _class_weight(key: str, table: tf.Tensor, batch: reading.LabelBatch) -> tf.Tensor:
    ids = tf.cast(batch.values, tf.int64)
    if ids.shape.rank > batch.mask.shape.rank:
        if ids.shape[-1] != 1:
            raise BridgeError(
                f"class_weights=True needs one class at each position, but label {key!r} has "
                f"{ids.shape[-1]} values there."
            )
        ids = ids[..., 0]
    # An ignored id need not be a class: -100 is a common one.
    return tf.gather(table, tf.where(batch.mask != 0, ids, tf.zeros_like(ids)))
