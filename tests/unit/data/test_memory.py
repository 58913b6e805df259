"""What is held at once is shown here by counts and sizes. benchmarks.large_rows measures it."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.data.values import plain_rows
from tfx_bridge.data import batch_by_key, blocks, load_dataset, save_dataset, save_tensors
from tfx_bridge.errors import BridgeError

MIB = 1 << 20
KINDS = {
    "varying": lambda size: tf.zeros([size], tf.uint8),
    "strings": lambda size: tf.strings.substr(b"x" * 3 * MIB, 0, size),
    "ragged": lambda size: tf.RaggedTensor.from_row_lengths(
        tf.zeros([size], tf.uint8), [size], validate=False
    ),
    "sparse": lambda size: tf.SparseTensor(
        tf.range(size // 9, dtype=tf.int64)[:, None], tf.ones([size // 9], tf.uint8), [MIB]
    ),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def sized_rows(kind, sizes):
    """(row number, a value of that many bytes), and a variable that counts the rows made."""
    made = tf.Variable(0)

    def row(number, size):
        with tf.control_dependencies([made.assign_add(1)]):
            return tf.identity(number), KINDS[kind](size)

    return tf.data.Dataset.from_tensor_slices(sizes).enumerate().map(row), made


@each_kind
def test_a_record_is_at_most_two_mib_or_one_row(kind, tmp_path):
    sizes = [9] * 301 + [100_000] * 40 + [3 * MIB] * 3 + [9] * 30 + [3 * MIB]
    rows, _ = sized_rows(kind, sizes)
    save_dataset(rows, tmp_path)

    records = tf.data.TFRecordDataset(list(map(str, tmp_path.glob("*.tfrecord"))))
    stored = [
        (len(tf.io.parse_tensor(tf.io.parse_tensor(record, tf.string)[0], tf.int64)), len(record))
        for record in records.as_numpy_iterator()
    ]
    assert all(count == 1 or size <= 2 * MIB for count, size in stored)
    assert stored[0][0] > 301
    assert plain_rows(load_dataset(tmp_path)) == plain_rows(rows)


@pytest.mark.parametrize("longest", [9, 50_000, MIB])
def test_strings_in_memory_are_stacked_by_their_longest_row(longest):
    texts = [["x", "y"]] * 600 + [["x" * longest] * 2] * 30
    rows = tf.data.Dataset.from_tensor_slices(texts).repeat(2).skip(1)
    stacked = list(blocks.stack(rows, is_mapped=False).as_numpy_iterator())
    assert [row.tolist() for block in stacked for row in block] == [
        [text.encode() for text in row] for row in (texts * 2)[1:]
    ]
    assert all(len(block) == 1 or sum(map(len, block.flat)) <= 2 * MIB for block in stacked)
    assert len(stacked[0]) > 8


@each_kind
def test_the_limit_stops_reading_within_a_few_large_rows(kind):
    rows, made = sized_rows(kind, [9] * 100 + [MIB] * 400)
    with pytest.raises(tf.errors.InvalidArgumentError, match="max_memory_bytes=3,145,728"):
        next(iter(batch_by_key(rows, 0, max_memory_bytes=3 * MIB)))
    assert int(made) <= 100 + 40


@pytest.mark.parametrize("kind", ["varying", "strings"])
def test_streaming_reads_only_a_few_large_rows_ahead(kind):
    rows, made = sized_rows(kind, [9] * 100 + [MIB] * 400)
    # What tf.data itself reads ahead depends on the machine.
    options = tf.data.Options()
    options.autotune.enabled = False
    batches = iter(batch_by_key(rows, 0, adjacent=True).with_options(options))
    assert [int(key[0]) for key, _ in itertools.islice(batches, 110)] == list(range(110))
    assert int(made) <= 110 + 40


@pytest.mark.parametrize("adjacent", [False, True])
def test_padding_to_one_very_long_row_is_refused_before_it_is_made(adjacent):
    lengths = np.array([1] * 1000 + [5 * MIB])  # 5 GB once padded.
    values = tf.RaggedTensor.from_row_lengths(np.zeros(lengths.sum(), np.uint8), lengths)
    rows = tf.data.Dataset.from_tensor_slices((np.zeros_like(lengths), values))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"by padding it .*max_batch_size"):
        next(iter(batch_by_key(rows, 0, adjacent, pad=True)))
    split = batch_by_key(rows, 0, adjacent, max_batch_size=1000, pad=True)
    assert [padded.shape for _, padded in split] == [[1000, 1], [1, 5 * MIB]]


def test_the_text_that_pads_counts_towards_the_limit():
    rows = tf.data.Dataset.from_tensor_slices(([0, 0], tf.ragged.constant([["a"] * 100, []])))
    assert len(list(batch_by_key(rows, 0, pad=True, max_memory_bytes=10_000))) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="by padding"):
        list(batch_by_key(rows, 0, pad_values="?" * 100, max_memory_bytes=10_000))


@each_kind
def test_a_row_whose_parts_together_pass_the_limit_is_refused(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_bridge.data.store.MAX_RECORD_BYTES", 3 * MIB)
    rows, _ = sized_rows(kind, [9, 2 * MIB])
    with pytest.raises(BridgeError, match="smaller batches") as refusal:
        save_dataset(rows.map(lambda _, value: (value, value)), tmp_path)
    assert isinstance(refusal.value, tf.errors.InvalidArgumentError)
    assert not list(tmp_path.iterdir())


def test_a_row_that_is_declared_too_large_is_refused_unread(tmp_path):
    rows = tf.data.Dataset.from_generator(pytest.fail, output_signature=tf.TensorSpec([1 << 30]))
    with pytest.raises(BridgeError, match="row of over 2 GB"):
        save_dataset(rows, tmp_path)


def test_a_string_too_large_for_a_record_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_bridge.data.store.MAX_RECORD_BYTES", 500)
    with pytest.raises(BridgeError, match="string of over 2 GB"):
        save_tensors("x" * 501, tmp_path)


def test_a_streamed_group_that_never_ends_is_refused_at_the_limit():
    endless = tf.data.Dataset.from_tensors((7, tf.zeros(1000))).repeat()
    limits = {"adjacent": True, "max_memory_bytes": 4 << 20}
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"one group.*max_batch_size"):
        next(iter(batch_by_key(endless, 0, **limits)))
    batches = batch_by_key(endless, 0, max_batch_size=900, **limits).take(5)
    assert [len(keys) for keys, _ in batches] == [900] * 5
