"""The tf.data pipeline behind `Bundle.dataset`: read, shuffle and batch bytes, then parse."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.bundle.files import SplitFiles
from tfx_bridge.bundle.record_sizes import RecordSizes
from tfx_bridge.compat.schemas import feature_specs
from tfx_bridge.data.rows import no_autograph
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.examples.source import BLOCK_BYTES, FORMATS, ExampleSource
from tfx_bridge.labels import LabelTransform, reading
from tfx_bridge.proto import bundle_pb2

_SHUFFLE_BUFFER_BYTES = 128 << 20
_MOST_ROWS_SHUFFLED = 100_000
_GROUPS_SHUFFLED = 256
_FILES_READ_AT_ONCE = 8
_ROWS_PARSED_AT_ONCE = 1024
_MOST_BATCHES_AHEAD = 4
_BYTES_AHEAD = 128 << 20
# One stored byte can become an int64 with its sparse index.
_GROWTH_ON_PARSING = 24


class SplitReader:
    """Reads the files of one split, which `schema` describes, for `features` or all of them."""

    def __init__(
        self,
        files: SplitFiles,
        payload_format: str,
        schema: Any,
        sizes: Iterable[bundle_pb2.RecordSize],
        shuffle: bool,
        seed: int | None,
        features: str | Iterable[str] | None,
    ) -> None:
        format = FORMATS[payload_format].as_written_by_transform(schema)
        self._source = ExampleSource(files.counted(), format, files.compressions())
        self._specs = feature_specs(schema)
        self._chosen = None if features is None else _chosen("features", features, self._specs)
        self._shuffle, self._seed = shuffle, seed
        self._sizes = RecordSizes.of(sizes, self._source.records())

    def batches(self, batch_size: int, steps: int) -> tf.data.Dataset:
        """Returns batches of records, whose number the dataset knows."""
        # Unshuffled rows keep the order of the files, on any machine.
        width = self._sizes.rows_within(BLOCK_BYTES, _FILES_READ_AT_ONCE) if self._shuffle else 1
        records = self._source.dataset(self._shuffle, self._seed, width)
        if self._shuffle:
            rows = self._sizes.rows_within(_SHUFFLE_BUFFER_BYTES, _MOST_ROWS_SHUFFLED)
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
            specs = _chosen("batch_by", batch_by, self._specs)
            adjacent = set(specs) == set(grouped_by)

            def key_of(features: dict[str, Any]) -> Any:
                return tuple(features[name] for name in specs)

        keyed = (
            self._source.dataset(self._shuffle, self._seed)
            .batch(self._sizes.rows_within(BLOCK_BYTES, _ROWS_PARSED_AT_ONCE))
            .map(no_autograph(lambda records: (self._source.format.parse(records, specs), records)))
            .unbatch()
            .map(lambda features, record: (key_of(_trimmed(features, specs)), record))
        )
        limit: dict[str, Any] = {"max_memory_bytes": max_memory_bytes} if max_memory_bytes else {}
        groups = batch_by_key(keyed, lambda key, record: key, adjacent=adjacent, **limit)
        records = groups.map(lambda keys, records: records)
        if not self._shuffle:
            return records
        # Groups that are not streamed are in memory anyway.
        if not adjacent or self._sizes.total_bytes <= _SHUFFLE_BUFFER_BYTES:
            return records.shuffle(_MOST_ROWS_SHUFFLED, self._seed)
        places = records.map(_with_spacers).unbatch().shuffle(_GROUPS_SHUFFLED, self._seed)
        return places.filter(lambda group: tf.size(group) > 0)

    def parse(
        self,
        records: tf.data.Dataset,
        batch_size: int | None,
        labels: Sequence[LabelTransform],
        class_weights: Mapping[str | None, np.ndarray],
        *,
        one_hot: bool,
    ) -> tf.data.Dataset:
        """Turns batches of records into `(features, label, weight)`."""
        tables = {output: tf.constant(each, tf.float32) for output, each in class_weights.items()}
        label_keys = {label.key for label in labels}
        yielded = self._chosen or [name for name in self._specs if name not in label_keys]
        parsed_names = {*yielded, *label_keys, *(label.mask_key for label in labels)}
        specs = {name: spec for name, spec in self._specs.items() if name in parsed_names}

        @no_autograph
        def to_element(serialized: tf.Tensor) -> Any:
            features = self._source.format.parse(serialized, specs)
            targets, weights = {}, {}
            for label in labels:
                output = label.output_name
                batch = reading.assert_known(label, reading.read_labels(label, features))
                targets[output] = reading.dense_labels(label, batch) if one_hot else batch.values
                weights[output] = batch.mask
                if output in tables:
                    weights[output] *= _class_weight(label.key, tables[output], batch)
            features = {name: features[name] for name in yielded}
            if len(labels) == 1:
                return features, *targets.values(), *weights.values()
            return (features, targets, weights) if labels else features

        options = tf.data.Options()
        # By files, workers would get unequal numbers of batches, and with one file an error.
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        # Left to itself, tf.data fills up to half of the machine's memory with batches.
        options.experimental_optimization.map_parallelization = False
        options.experimental_optimization.inject_prefetch = False
        # A dense batch can take hundreds of megabytes, and a group's size is not known.
        ahead = self._batches_ahead(batch_size) if batch_size and not one_hot else 1
        if ahead == 1:
            return records.map(to_element).with_options(options).prefetch(1)
        parsed = records.map(to_element, num_parallel_calls=ahead, deterministic=True)
        return parsed.with_options(options).prefetch(ahead)

    def _batches_ahead(self, batch_size: int) -> int:
        # Padding makes every row of a batch as long as its longest.
        batch_bytes = batch_size * max(1, self._sizes.largest) * _GROWTH_ON_PARSING
        return max(1, min(_MOST_BATCHES_AHEAD, _BYTES_AHEAD // batch_bytes))


def weights_by_output(views: Sequence[Any]) -> dict[str | None, np.ndarray]:
    """Returns the class weights of those of `Bundle.by_output()` that have any."""
    weighable = [v for v in views if v.label_transform.encoding != "multi_hot" and v.has_classes]
    if not weighable:
        raise BridgeError(
            "class_weights=True needs a label with one class at each position: one_hot, or "
            "identity with values 0 and 1."
        )
    return {view.label_transform.output_name: view.class_weights() for view in weighable}


@no_autograph
def _with_spacers(group: tf.Tensor) -> tf.RaggedTensor:
    """Follows a large group with empty ones, so that it takes its bytes' share of the buffer."""
    size = tf.reduce_sum(tf.cast(tf.strings.length(group), tf.int64))
    spacers = size // (_SHUFFLE_BUFFER_BYTES // _GROUPS_SHUFFLED)
    lengths = tf.pad([tf.size(group, tf.int64)], [[0, spacers]])
    return tf.RaggedTensor.from_row_lengths(group, lengths, validate=False)


def _chosen(argument: str, given: str | Iterable[str], specs: dict[str, Any]) -> dict[str, Any]:
    is_several = isinstance(given, Collection | Iterator) and not isinstance(given, str)
    names: list[Any] = list(given) if is_several else [given]
    if not names:
        raise BridgeError(f"{argument} needs at least one feature name.")
    for name in names:
        if not isinstance(name, str):
            raise BridgeError(f"{argument} takes names of features, not a {type(name).__name__}.")
        if name not in specs:
            raise unknown_name(argument, name, "features", specs)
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
