"""The tf.data pipeline behind `Bundle.dataset`: read, shuffle and batch bytes, then parse."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfx_bridge.bundle import layout
from tfx_bridge.bundle.bundle import Bundle
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.labels import reading
from tfx_bridge.labels.features import feature_specs

_SHUFFLE_BUFFER_BYTES = 128 << 20
_MOST_ROWS_SHUFFLED = 100_000
_GROUPS_SHUFFLED = 256
_FILES_READ_AT_ONCE = 8
_ROWS_PARSED_AT_ONCE = 1024


class Order(NamedTuple):
    shuffle: bool
    seed: int | None


def batched_records(bundle: Bundle, split: str, batch_size: int, order: Order) -> tf.data.Dataset:
    """Returns batches of serialized examples, whose number the dataset knows."""
    steps = bundle.steps(split, batch_size)
    files = _files(bundle, split, order)
    # Unshuffled rows keep the order of the files, on any machine.
    width = _FILES_READ_AT_ONCE if order.shuffle else 1
    records = files.interleave(_read, cycle_length=width, num_parallel_calls=tf.data.AUTOTUNE)
    if order.shuffle:
        records = records.shuffle(_rows_to_shuffle(bundle.files(split)), order.seed)
    return records.batch(batch_size).apply(tf.data.experimental.assert_cardinality(steps))


def grouped_records(
    bundle: Bundle,
    split: str,
    batch_by: str | Sequence[str] | Callable[..., Any],
    order: Order,
    max_memory_bytes: int | None,
) -> tf.data.Dataset:
    """Returns one batch of serialized examples for each key."""
    from tfx_bridge.data import batch_by_key

    specs = feature_specs(bundle.schema)
    if callable(batch_by):
        key_of, adjacent = batch_by, False
    else:
        names = [batch_by] if isinstance(batch_by, str) else list(batch_by)
        specs = _key_specs(names, specs)
        # Each span is grouped by itself, so a key may come again in the next.
        adjacent = set(names) == set(bundle.grouped_by) and len(bundle.examples_uris) == 1

        def key_of(features: dict[str, Any]) -> Any:
            return tuple(features[name] for name in names)

    keyed = (
        _files(bundle, split, order)
        .interleave(_read, cycle_length=1, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(_ROWS_PARSED_AT_ONCE)
        .map(lambda records: (tf.io.parse_example(records, specs), records))
        .unbatch()
        .map(lambda features, record: (key_of(_trimmed(features, specs)), record))
    )
    limit: dict[str, Any] = {"max_memory_bytes": max_memory_bytes} if max_memory_bytes else {}
    groups = batch_by_key(keyed, lambda key, record: key, adjacent=adjacent, **limit)
    records = groups.map(lambda keys, records: records)
    if not order.shuffle:
        return records
    # Groups that are not streamed are in memory anyway.
    return records.shuffle(_GROUPS_SHUFFLED if adjacent else _MOST_ROWS_SHUFFLED, order.seed)


def parse(
    bundle: Bundle, records: tf.data.Dataset, *, one_hot: bool, class_weights: bool
) -> tf.data.Dataset:
    """Turns batches of serialized examples into `(features, label, weight)`."""
    specs = feature_specs(bundle.schema)
    labels = bundle.label_transforms
    views = [bundle.for_output(label.output_name or "") for label in labels]
    tables = [_weight_table(view) for view in views] if class_weights else []
    if class_weights and all(table is None for table in tables):
        raise BridgeError(
            "class_weights=True needs a label with one class at each position: one_hot, or "
            "identity with values 0 and 1."
        )

    def to_element(serialized: tf.Tensor) -> Any:
        features = tf.io.parse_example(serialized, specs)
        targets, weights = {}, {}
        for index, label in enumerate(labels):
            batch = reading.assert_known(label, reading.read_labels(label, features))
            target = reading.dense_labels(label, batch) if one_hot else batch.values
            weight = batch.mask
            if tables and tables[index] is not None:
                weight *= _class_weight(label.key, tables[index], batch)
            targets[label.output_name], weights[label.output_name] = target, weight
        for label in labels:
            features.pop(label.key, None)
        if len(labels) == 1:
            return features, *targets.values(), *weights.values()
        return (features, targets, weights) if labels else features

    if one_hot:
        # A dense batch can take hundreds of megabytes, so only one is made ahead.
        return (
            records.prefetch(tf.data.AUTOTUNE).map(to_element).with_options(_serial()).prefetch(1)
        )
    return records.map(to_element, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def _serial() -> tf.data.Options:
    options = tf.data.Options()
    options.experimental_optimization.map_parallelization = False
    return options


def _files(bundle: Bundle, split: str, order: Order) -> tf.data.Dataset:
    paths = bundle.files(split)
    files = tf.data.Dataset.from_tensor_slices((paths, list(map(layout.compression, paths))))
    return files.shuffle(len(paths), order.seed) if order.shuffle else files


def _read(path: tf.Tensor, compression: tf.Tensor) -> tf.data.Dataset:
    return tf.data.TFRecordDataset(path, compression)


def _rows_to_shuffle(paths: Sequence[str]) -> int:
    for path in paths:
        for sample in _read(path, layout.compression(path)).take(16).batch(16):
            row_bytes = 1 + int(tf.reduce_max(tf.strings.length(sample)))
            return max(2, min(_MOST_ROWS_SHUFFLED, _SHUFFLE_BUFFER_BYTES // row_bytes))
    return 1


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


def _weight_table(bundle: Bundle) -> tf.Tensor | None:
    if bundle.label_transform.encoding == "multi_hot" or not bundle.has_classes:
        return None
    return tf.constant(bundle.class_weights(), tf.float32)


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
