"""The one reader of examples, and its one format."""

import pytest
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.example_format import Values
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.examples.tf_example import TFExample

ROWS = [
    {"id": Values("int64", [index]), "words": Values("string", [b"a"] * (index % 3))}
    for index in range(10)
]
RECORDS = [TFExample().record(row) for row in ROWS]


def write(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def test_blocks_and_the_dataset_agree_whatever_the_files_are_called(tmp_path):
    source = ExampleSource(
        [
            write(tmp_path / "plain [1].gz", RECORDS[:3]),
            write(tmp_path / "empty", []),
            write(tmp_path / "packed.tfrecord", RECORDS[3:], "GZIP"),
        ]
    )
    assert list(source.blocks(4)) == [RECORDS[:3], RECORDS[3:7], RECORDS[7:]]
    assert list(source.dataset(False, None).as_numpy_iterator()) == source.sample() == RECORDS
    assert source.count_rows(100) == 10
    assert source.rows_within(2 * len(RECORDS[2]) + 2, most=5) == 2
    assert source.stored_features(RECORDS) == {"id": ("int64", 1), "words": ("string", None)}


def test_every_view_of_a_record_has_the_same_values():
    examples, specs = TFExample(), {"words": tf.io.RaggedFeature(tf.string)}
    words = [row["words"].values for row in ROWS]
    assert examples.parse(tf.constant(RECORDS), specs)["words"].to_list() == words
    assert [list(examples.row(record, ["words"])["words"].values) for record in RECORDS] == words
    assert [each or [] for each in examples.to_arrow(RECORDS).to_pydict()["words"]] == words


def test_what_is_not_examples_is_refused(tmp_path):
    (tmp_path / "text").write_text("these are not records")
    for name, message in [("text", "damaged"), ("absent", "are gone")]:
        with pytest.raises(BridgeError, match=message):
            ExampleSource([str(tmp_path / name)]).sample()
    with pytest.raises(BridgeError, match=r"not a tf\.train\.Example"):
        TFExample().row(b"\xff")
