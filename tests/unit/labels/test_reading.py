import pickle

import numpy as np
import pytest
import tensorflow as tf

from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import ResolvedLabelTransform, read_labels
from tfx_bridge.labels.reading import assert_known, dense_labels
from tfx_bridge.labels.vocabulary import without_frequencies

ANIMALS = {"vocabulary": "v", "tokens": (b"cat", b"dog")}


def read(label, **features):
    """Reads eagerly and in a traced function with an unknown batch size, which must agree."""
    features = {
        name: tf.constant(value) if isinstance(value, list) else value
        for name, value in features.items()
    }
    eager = read_labels(label, features)
    rows = tf.data.Dataset.from_tensor_slices(features).batch(100)
    traced = next(iter(rows.map(lambda batch: read_labels(label, batch))))
    for one, other in zip(eager, traced, strict=True):
        np.testing.assert_array_equal(one, other)
    return eager


def test_padding_is_masked_by_id_or_by_feature():
    by_id = read(LabelTransform("y", ignore_id=0), y=[[1, 2, 0]])
    by_feature = read(LabelTransform("y", mask_key="m"), y=[[0, 2, 9]], m=[[1, 1, 0]])
    assert by_id.mask.numpy().tolist() == by_feature.mask.numpy().tolist() == [[1, 1, 0]]


@pytest.mark.parametrize("convert", [lambda ragged: ragged, tf.RaggedTensor.to_sparse])
def test_rows_of_varying_length_are_padded_and_masked(convert):
    batch = read(LabelTransform("y", depth=5), y=convert(tf.ragged.constant([[1, 0, 3], [4]])))
    assert batch.values.numpy().tolist() == [[1, 0, 3], [4, 0, 0]]
    assert batch.mask.numpy().tolist() == [[1, 1, 1], [1, 0, 0]]


def test_a_flat_label_and_its_mask_take_the_given_shape():
    label = LabelTransform("y", shape=(2, 2), mask_key="m")
    batch = read(label, y=[[0, 1, 1, 0]], m=[[1, 1, 0, 1]])
    assert batch.mask.numpy().tolist() == [[[1, 1], [0, 1]]]


def test_a_mask_of_another_shape_is_refused():
    with pytest.raises(BridgeError, match=r"'m' has shape \(2,\).*\(3,\)"):
        read(LabelTransform("y", mask_key="m"), y=[[0, 1, 1]], m=[[1, 1]])


@pytest.mark.parametrize("value", [3, -1, 1.5, float("nan")])
def test_unknown_labels_are_flagged_and_never_count(value):
    label = LabelTransform("y", depth=3)
    batch = read(label, y=[value, 1])
    assert batch.unknown.numpy().tolist() == [True, False]
    assert batch.mask.numpy().tolist() == [0, 1]
    with pytest.raises(BridgeError, match=f"'y' has the value {value}, but depth is 3"):
        assert_known(label, batch)


def test_strings_get_the_ids_that_a_vocabulary_table_gives():
    label = ResolvedLabelTransform("y", **ANIMALS, id_offset=1, num_oov_buckets=3, ignore_id=0)
    words = ["dog", "cat", "emu", "gnu", "yak"]
    entries = tf.lookup.KeyValueTensorInitializer(["cat", "dog"], tf.constant([0, 1], tf.int64))
    expected = tf.lookup.StaticVocabularyTable(entries, 3).lookup(tf.constant(words)) + 1
    batch = read(label, y=[*words, ""])
    assert batch.values.numpy().tolist() == [*expected.numpy(), 0]
    assert batch.mask.numpy().tolist() == [1, 1, 1, 1, 1, 0]
    assert pickle.loads(pickle.dumps(label)) == label


def test_stored_frequencies_are_told_from_tokens_that_start_with_a_number():
    assert without_frequencies((b"7 cat", b"2 big dog")) == (b"cat", b"big dog")
    for entries in [(b"5 stars", b"4 stars"), (b"2 wheels", b"4 doors"), (b"7 cat", b"dog")]:
        assert without_frequencies(entries) == entries
    label = ResolvedLabelTransform("y", **ANIMALS, frequencies_removed=True)
    assert read(label, y=["2 dog", "cat"]).values.numpy().tolist() == [1, 0]


def test_multi_hot_counts_a_repeated_id_once():
    label = LabelTransform("y", encoding="multi_hot", depth=3)
    batch = read(label, y=tf.ragged.constant([[0, 2, 2], []], tf.int64))
    assert dense_labels(label, batch).numpy().tolist() == [[1, 0, 1], [0, 0, 0]]
    assert batch.mask.numpy().tolist() == [1, 1]


def test_identity_positions_follow_the_mask():
    targets = [[0.5, 1.0], [2.0, -1.0]]
    assert read(LabelTransform("y", encoding="identity"), y=targets).mask.shape == (2,)
    padded = read(LabelTransform("y", encoding="identity", ignore_id=-1), y=targets)
    assert padded.mask.numpy().tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("label", "row", "dense"),
    [
        (LabelTransform("y", depth=3), 2, [0, 0, 1]),
        (LabelTransform("y", depth=3, ignore_id=0), [1, 0], [[0, 1, 0], [0, 0, 0]]),
        (LabelTransform("y", depth=2, shape=(2, 1)), [0, 1], [[[1, 0]], [[0, 1]]]),
        (LabelTransform("y", depth=3, encoding="multi_hot"), [0, 2], [1, 0, 1]),
        (LabelTransform("y", encoding="identity"), 1, 1),
        (ResolvedLabelTransform("y", **ANIMALS, depth=2), "dog", [0, 1]),
    ],
)
def test_encode_works_inside_a_map(label, row, dense, batched):
    rows = tf.data.Dataset.from_tensors(row)
    encoded = next(iter((rows.batch(4) if batched else rows).map(label.encode)))
    assert encoded.dtype == tf.float32
    assert encoded.numpy().tolist() == ([dense] if batched else dense)


def test_encode_refuses_an_unknown_label_and_an_unknown_depth():
    with pytest.raises(tf.errors.InvalidArgumentError, match="depth is 3"):
        list(tf.data.Dataset.range(4).map(LabelTransform("y", depth=3).encode))
    with pytest.raises(BridgeError, match=r"bundle\.label_transform"):
        LabelTransform("y", vocabulary="v").encode([1])
