"""The one reader of examples, and its one format."""

import gzip
import struct

import google_crc32c
import numpy as np
import pytest
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.examples import tfrecord
from tfx_bridge.examples.example_format import FeatureValues
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.examples.survey import Survey
from tfx_bridge.examples.tf_example import TFExample

ROWS = [
    {"id": FeatureValues("int64", [index]), "words": FeatureValues("string", [b"a"] * (index % 3))}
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
            write(tmp_path / "packed.tfrecord", RECORDS[3:7], "GZIP"),
            write(tmp_path / "deflated", RECORDS[7:], "ZLIB"),
        ]
    )
    assert [each.records for each in source.blocks(4)] == [RECORDS[:4], RECORDS[4:8], RECORDS[8:]]
    assert source.file_and_place(list(source.blocks(4))[1].origins[0]) == (source.files[2], 1)
    assert list(source.dataset(False, None).as_numpy_iterator()) == RECORDS
    assert source.count_rows(100) == 10
    found = {name: (each.dtype, each.length) for name, each in Survey(source).features.items()}
    assert found == {"id": ("int64", 1), "words": ("string", None)}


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
            ExampleSource([str(tmp_path / name)]).count_rows(1)
    with pytest.raises(BridgeError, match=r"not a tf\.train\.Example"):
        TFExample().row(b"\xff")


@pytest.mark.parametrize(("seed", "compression"), enumerate(["GZIP", "GZIP", "ZLIB"]))
def test_a_compressed_file_cut_at_any_byte_is_refused(tmp_path, seed, compression):
    random = np.random.default_rng(seed)
    records = [random.bytes(random.integers(1, 8)) * 3 for _ in range(60)]
    write(path := tmp_path / "rows.gz", records, compression)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(BridgeError, match="cut short"):
            list(ExampleSource([str(path)]).records())
    path.write_bytes(whole + whole)
    assert list(ExampleSource([str(path)]).records()) == 2 * records


def test_a_plain_file_is_refused_if_a_record_is_cut_or_any_byte_is_changed(tmp_path):
    write(path := tmp_path / "rows", RECORDS[:3])
    whole, ends = path.read_bytes(), np.cumsum([0, *(len(each) + 16 for each in RECORDS)])
    damaged = [whole[:size] for size in range(len(whole)) if size not in ends]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(BridgeError, match="damaged"):
            list(ExampleSource([str(path)]).records())


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_records_may_span_the_pieces_that_are_read(tmp_path, monkeypatch, compression):
    monkeypatch.setattr(tfrecord, "_PIECE_BYTES", 37)
    random = np.random.default_rng(0)
    records = [random.bytes(random.integers(4)) * random.integers(300) for _ in range(200)]
    source = ExampleSource([write(tmp_path / "rows", records, compression)])
    assert list(source.records()) == records


def test_a_plain_file_may_start_as_a_gzip_file_does(tmp_path):
    record = bytes(0x088B1F)
    source = ExampleSource([write(tmp_path / "rows", [record])])
    assert list(source.records()) == list(source.dataset(False, 0).as_numpy_iterator()) == [record]


def test_a_record_past_the_limit_is_refused_by_its_header(tmp_path):
    length = struct.pack("<Q", 2**40)
    header = length + struct.pack("<I", tfrecord._masked(google_crc32c.value(length)))
    (tmp_path / "rows").write_bytes(gzip.compress(header))
    with pytest.raises(BridgeError, match="limit is 256 MiB"):
        ExampleSource([str(tmp_path / "rows")]).count_rows(1)


def test_blocks_fit_their_bytes_even_when_padded(tmp_path):
    records = [b"small"] * 1000 + [bytes(2**16)] * 50 + [b"small", bytes(2**18)] * 5
    source = ExampleSource([write(tmp_path / "rows", records)])
    blocks = [each.records for each in source.blocks(10_000, 2**18)]
    assert [record for block in blocks for record in block] == records
    assert max(len(block) * max(map(len, block)) for block in blocks) <= 2**18
    assert len(blocks[0]) == 1000
