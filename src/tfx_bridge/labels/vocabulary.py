"""Reading a Transform vocabulary, and looking strings up in it as Transform does."""

import re
from typing import Any

import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.labels.arguments import LabelArguments
from tfx_bridge.labels.vocabulary_file import read_vocabulary

_COUNTED_ENTRY = re.compile(rb"(\d+(?:\.\d+)?(?:e[-+]?\d+)?) (.+)", re.DOTALL)
_WHOLE_LINE, _LINE_NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER


def read_tokens(label: LabelArguments, transform_output: Any) -> tuple[tuple[bytes, ...], bool]:
    """Returns the vocabulary's entries by id, and whether frequencies were taken off them."""
    if transform_output is None:
        raise BridgeError(
            f"Label {label.key!r} names the vocabulary {label.vocabulary!r}, which lives in the "
            "transform graph. Pass bundle= or transform_graph=."
        )
    entries, is_own, tables = read_vocabulary(label, transform_output)
    by_line = {table for table in tables if table.value == _LINE_NUMBER}
    if len(by_line) == 1:
        ((column, _, delimiter),) = by_line
        if column == _WHOLE_LINE:
            return entries, False
        if (column, delimiter) == (1, b" ") and not is_own:
            return tuple(entry.partition(b" ")[2] for entry in entries), True
        return tuple(entry.split(delimiter)[column] for entry in entries), False
    if not is_own:
        tokens = without_frequencies(entries)
        return tokens, tokens != entries
    if any(max(table.key, table.value) >= 0 for table in tables):
        raise BridgeError(
            f"The transform graph reads several columns of {label.vocabulary!r}, so the ids of "
            f"label {label.key!r} need not be its line numbers. Write the file with one entry a "
            "line, or leave vocabulary= out and give depth=."
        )
    return entries, False


def without_frequencies(entries: tuple[bytes, ...]) -> tuple[bytes, ...]:
    """Removes the counts that `store_frequency=True` puts before each entry.

    This is for a vocabulary that no text table of the graph reads, where nothing records that
    option. It is recognized by its result: every entry starts with a number, the numbers never
    rise, and what follows them is distinct. Entries that only look so ("4 doors", "2 wheels")
    still get the right ids: `lookup` tries both forms.
    """
    matches = [match for match in map(_COUNTED_ENTRY.fullmatch, entries) if match]
    counts = [float(match[1]) for match in matches]
    tokens = tuple(match[2] for match in matches)
    if len(set(tokens)) == len(entries) and counts == sorted(counts, reverse=True):
        return tokens
    return entries


def lookup(label: LabelArguments, strings: tf.Tensor) -> tf.Tensor:
    """Maps strings to ids, and to -1 where there is neither an entry nor a bucket."""
    if not (label.has_names if label.is_resolved else label.tokens):
        raise BridgeError(
            f"Label {label.key!r} holds strings, and looking them up needs its vocabulary. "
            "Set class_names=; or set vocabulary=, and use bundle.label_transform, which carries "
            "the entries."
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
