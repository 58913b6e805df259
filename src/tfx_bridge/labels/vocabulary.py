"""Reading a Transform vocabulary, and looking strings up in it as Transform does."""

import re
from typing import Any

import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.labels.arguments import LabelArguments

_COUNTED_ENTRY = re.compile(rb"(\d+(?:\.\d+)?(?:e[-+]?\d+)?) (.+)", re.DOTALL)


def read_entries(label: LabelArguments, transform_output: Any) -> tuple[bytes, ...]:
    if transform_output is None:
        raise BridgeError(
            f"Label {label.key!r} names the vocabulary {label.vocabulary!r}, which lives in the "
            "transform graph. Pass bundle= or transform_graph=."
        )
    try:
        return tuple(transform_output.vocabulary_by_name(label.vocabulary))
    except ValueError as error:
        folders = tf.io.gfile.walk(transform_output.transform_savedmodel_dir)
        assets = (files for path, _, files in folders if path.rstrip("/").endswith("/assets"))
        names = [name.removesuffix(".tfrecord.gz") for name in next(assets, ())]
        what = f"The vocabulary of label {label.key!r}"
        raise unknown_name(what, str(label.vocabulary), "vocabularies", names) from error


def without_frequencies(entries: tuple[bytes, ...]) -> tuple[bytes, ...]:
    """Removes the counts that `store_frequency=True` puts before each entry.

    Transform does not record that option, so it is recognized by its result: every entry starts
    with a number, the numbers never rise, and what follows them is distinct. Entries that only
    look so ("4 doors", "2 wheels") still get the right ids: `lookup` tries both forms.
    """
    matches = [match for match in map(_COUNTED_ENTRY.fullmatch, entries) if match]
    counts = [float(match[1]) for match in matches]
    tokens = tuple(match[2] for match in matches)
    if len(set(tokens)) == len(entries) and counts == sorted(counts, reverse=True):
        return tokens
    return entries


def lookup(label: LabelArguments, strings: tf.Tensor) -> tf.Tensor:
    """Maps strings to ids, and to -1 where there is neither an entry nor a bucket."""
    if not label.is_resolved or label.vocabulary is None:
        raise BridgeError(
            f"Label {label.key!r} holds strings, and looking them up needs its vocabulary. "
            "Set vocabulary=, and use bundle.label_transform, which carries the entries."
        )
    table = _table(label)
    index = table.lookup(strings)
    if label.frequencies_removed:
        uncounted = table.lookup(tf.strings.regex_replace(strings, "^[0-9.e+-]+ ", ""))
        index = tf.where(index < 0, uncounted, index)
    if label.num_oov_buckets:
        bucket = tf.strings.to_hash_bucket_fast(strings, label.num_oov_buckets)
        index = tf.where(index < 0, bucket + len(label.tokens), index)
    return tf.where(index < 0, index, index + label.id_offset)


def _table(label: LabelArguments) -> tf.lookup.StaticHashTable:
    if "_table" not in vars(label):
        # Built outside any function being traced, so that all of them share it.
        with tf.init_scope():
            ids = tf.range(len(label.tokens), dtype=tf.int64)
            entries = tf.lookup.KeyValueTensorInitializer(tf.constant(label.tokens, tf.string), ids)
            vars(label)["_table"] = tf.lookup.StaticHashTable(entries, default_value=-1)
    return vars(label)["_table"]
