"""`Bundle.dataset` shared among workers, and the bounds on what it holds."""

import json

import pytest
import tensorflow as tf
from tensorflow.python.distribute.input_ops import auto_shard_dataset

from tests.training.support import run_bridge, write_examples
from tfx_bridge import Bundle
from tfx_bridge.bundle.record_sizes import RecordSizes
from tfx_bridge.examples.grouping_note import Grouping

ROWS = [{"row": [row], "y": [row // 4], "text": ["x" * row]} for row in range(120)]
MIB = 1 << 20


@pytest.fixture(scope="module")
def bundle(plain_graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    write_examples(folder / "in", {"train": ROWS})
    write_examples(folder / "in", {"many": ROWS}, shards=3)
    Grouping(("y",), (str(folder / "source"),)).write(str(folder / "in"))
    return run_bridge(folder, folder / "in", plain_graph)


def rows_of(dataset):
    return [row for features in dataset for row in features["row"].numpy().tolist()]


# `auto_shard_dataset` is how MultiWorkerMirroredStrategy shares a dataset, without its servers.
@pytest.mark.portable
@pytest.mark.parametrize(
    ("share", "arguments"),
    [
        (auto_shard_dataset, {"split": "train", "batch_size": 8}),
        (auto_shard_dataset, {"split": "many", "batch_size": 8}),
        (auto_shard_dataset, {"split": "train", "batch_by": "y"}),
        (tf.data.Dataset.shard, {"split": "many", "batch_size": 8}),
        (tf.data.Dataset.shard, {"split": "many", "batch_by": "row"}),
    ],
)
def test_workers_with_no_seed_get_each_row_once_in_a_new_order(bundle, share, arguments):
    copies = [Bundle.load(bundle.uri).dataset(**arguments, shuffle=True) for _ in range(2)]
    workers = [share(dataset, 2, index) for index, dataset in enumerate(copies)]
    first, second = ([row for each in workers for row in rows_of(each)] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(120))
    assert first != second


def test_each_call_has_its_own_order_except_in_a_cluster(bundle, monkeypatch):
    assert rows_of(bundle.dataset("train", 8)) != rows_of(bundle.dataset("train", 8))
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"chief": ["a"], "worker": ["b"]}}))
    assert rows_of(bundle.dataset("train", 8)) == rows_of(bundle.dataset("train", 8))


def test_large_streamed_groups_take_more_of_the_buffer(bundle, monkeypatch):
    monkeypatch.setattr("tfx_bridge.bundle.dataset._SHUFFLE_BUFFER_BYTES", 1024)
    groups = [rows_of([group]) for group in bundle.dataset("train", batch_by="y")]
    assert sorted(groups) == [list(range(at, at + 4)) for at in range(0, 120, 4)] != groups
    # No group comes out much earlier than it went in, so few were held at once.
    assert max(group[0] // 4 - place for place, group in enumerate(groups)) < 10


def test_the_bridge_stores_the_size_of_every_record(bundle):
    stored = bundle._split("many").record_sizes
    largest = max(
        map(len, tf.data.TFRecordDataset(bundle.files("many"), "GZIP").as_numpy_iterator())
    )
    assert sum(size.num_examples for size in stored) == 120
    assert largest <= stored[-1].size_bytes < 1.25 * largest


@pytest.mark.parametrize(
    ("sizes", "least", "most"),
    [
        ([100] * 1000 + [MIB] * 500, 100, 129),
        ([100] * 5000 + [200 * MIB], 5001, 5001),
        ([200 * MIB] * 3, 1, 1),
        ([], 1, 1),
    ],
)
def test_the_buffer_is_sized_by_the_largest_records_but_one(sizes, least, most):
    histogram = RecordSizes()
    histogram.add(sizes)
    assert least <= histogram.rows_within(128 * MIB, 100_000) <= most
