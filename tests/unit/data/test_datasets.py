import collections
import dataclasses
import gc
import json

import numpy as np
import pytest
import tensorflow as tf

from tests.data.values import Pair, from_rows, plain, plain_rows, random_row, random_spec
from tfx_bridge.data import load_dataset, load_tensors, save_dataset, save_tensors
from tfx_bridge.data.manifest import describe
from tfx_bridge.errors import BridgeError

Dataset = tf.data.Dataset
slices = Dataset.from_tensor_slices


def assert_round_trip(dataset, folder):
    save_dataset(dataset, folder)
    loaded = load_dataset(folder)
    wanted = plain_rows(dataset)
    assert repr(loaded.element_spec) == repr(dataset.element_spec)
    assert plain_rows(loaded) == wanted
    assert len(loaded) == len(wanted)
    return loaded


def numbers(count):
    return Dataset.range(count)


def as_list(dataset):
    return [int(number) for number in dataset.as_numpy_iterator()]


DATASETS = {
    "many blocks": lambda: slices(np.arange(2100 * 2.0).reshape(-1, 2)).batch(2, True),
    "no rows": lambda: slices({"a": tf.ragged.constant([[1], []])}).take(0),
    "rows of no values": lambda: Dataset.from_tensors((tf.zeros([2, 0]), 1)).repeat(3),
    "odd nests": lambda: slices(
        (
            collections.OrderedDict(z=[1], a=[2.0]),
            {2: [True], 1: [1j]},
            {b"\xff": Pair(np.array([2**64 - 1], np.uint64), None)},
            {(1, "a"): (tf.constant([1.5], tf.bfloat16),)},
            (),
        )
    ),
    "special floats": lambda: slices([np.nan, -0.0, np.inf, 1e-45]),
    "unknown rank": lambda: from_rows([1, [2, 3], [[]]], tf.TensorSpec(None, tf.int32, "x")),
    "empty batches": lambda: numbers(3).map(lambda n: tf.fill([n % 2, n], "é\0")),
    "uniform ragged": lambda: Dataset.from_tensors(
        tf.RaggedTensor.from_uniform_row_length(tf.ragged.constant([[1], [], [2, 3], [4]]), 2)
    ),
    "ragged rows": lambda: slices(
        (
            tf.ragged.constant([[["a"], []], [], [[]]], row_splits_dtype=tf.int32),
            tf.ragged.constant([[], [[1, 2]], []], ragged_rank=1),
        )
    ),
    "ragged beside sparse": lambda: slices((tf.ragged.constant([[1], []]), tf.sparse.eye(2))),
    "unordered sparse": lambda: Dataset.from_tensors(tf.SparseTensor([[4], [1]], [1, 2], [9])),
}


@pytest.mark.parametrize("name", DATASETS)
def test_spec_values_order_and_count_come_back(name, tmp_path):
    assert_round_trip(DATASETS[name](), tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_random_datasets_come_back(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_bridge.data.blocks._MAX_BLOCK_ROWS", 4)
    monkeypatch.setattr("tfx_bridge.data.blocks.BLOCK_BYTES", [1, 1 << 20, 300][seed % 3])
    monkeypatch.setattr("tfx_bridge.data.store._SHARD_BYTES", 200)
    rng = np.random.default_rng(seed)
    spec = random_spec(rng)
    rows = [random_row(rng, spec) for _ in range(rng.integers(1, 10))]
    assert_round_trip(from_rows(rows, spec), tmp_path / "dataset")
    save_tensors(rows, tmp_path / "tensors")
    assert plain(load_tensors(tmp_path / "tensors")) == plain(rows)


def test_ragged_rows_still_batch_after_loading(tmp_path):
    loaded = assert_round_trip(slices(tf.ragged.constant([[1, 2], [], [3]])), tmp_path)
    gc.collect()
    assert loaded.batch(3).get_single_element().to_list() == [[1, 2], [], [3]]


def test_a_dataset_can_be_saved_over_its_own_source(tmp_path):
    save_dataset(numbers(4), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    save_dataset(load_dataset(tmp_path).concatenate(Dataset.range(4, 8)), tmp_path)
    assert as_list(load_dataset(tmp_path)) == list(range(8))
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".tfrecord", ".txt"]


@pytest.mark.parametrize("name", ["run[1]", "données d'été *?%s"])
def test_any_folder_name_works(name, tmp_path):
    save_dataset(numbers(5), str(tmp_path / name))
    assert as_list(load_dataset(tmp_path / name)) == list(range(5))


def test_a_file_system_that_only_gfile_knows_works(tmp_path):
    folder = f"ram://{tmp_path.name}/saved"
    save_dataset(numbers(3), folder)
    save_dataset(numbers(5), folder)
    assert as_list(load_dataset(folder)) == list(range(5))
    assert describe(folder)["rows"] == 5


def test_the_source_is_read_once(tmp_path):
    once = iter(range(5))
    save_dataset(Dataset.from_generator(lambda: once, tf.int64, []), tmp_path)
    assert as_list(load_dataset(tmp_path)) == list(range(5))


@pytest.mark.parametrize(
    "endless",
    [lambda d: d.repeat(), lambda d: d.repeat().filter(lambda n: n > 0).batch(2).prefetch(1)],
)
def test_an_infinite_dataset_is_refused(endless, tmp_path):
    with pytest.raises(BridgeError, match=r"infinite.*take\(\)"):
        save_dataset(endless(numbers(3)), tmp_path)
    save_dataset(endless(numbers(3)).take(4), tmp_path)
    assert describe(tmp_path)["rows"] == 4


@dataclasses.dataclass
class Custom:
    value: object

    def __tf_flatten__(self):
        return None, (self.value,)

    @classmethod
    def __tf_unflatten__(cls, _, parts):
        return cls(*parts)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda at: save_dataset(at, numbers(1)), "takes a tf.data.Dataset first"),
        (lambda at: save_dataset(numbers(1).window(1), at), "flat_map"),
        (lambda at: save_dataset(Dataset.from_tensors(Custom(1)), at), "Custom cannot be saved"),
        (lambda at: save_dataset(numbers(1), ""), "is empty"),
        (lambda at: save_dataset(numbers(1), None), "Expected a path"),
        (lambda at: save_dataset(numbers(1), __file__), "is a file"),
        (lambda at: save_tensors({"a": numbers(1)}, at), "save_dataset"),
        (lambda at: save_tensors(object(), at), "cannot make a tensor of this object"),
        (lambda at: load_dataset(at / "absent"), "Nothing is saved"),
        (lambda at: load_dataset([]), "list of 0"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(call, message, tmp_path):
    with pytest.raises(BridgeError, match=message):
        call(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_plain_save_is_named_for_what_it_is(tmp_path):
    numbers(3).save(str(tmp_path))
    with pytest.raises(BridgeError, match=r"written by tf.data.Dataset.save.*Dataset.load"):
        load_dataset(tmp_path)


def test_other_content_is_never_replaced(tmp_path):
    save_tensors(7, tmp_path)
    with pytest.raises(BridgeError, match="its own folder"):
        save_dataset(numbers(1), tmp_path)
    with pytest.raises(BridgeError, match="Open it with load_tensors"):
        load_dataset(tmp_path)
    assert load_tensors(tmp_path) == 7
    (tmp_path / "manifest.json").write_text(json.dumps({"name": "a web app"}))
    with pytest.raises(BridgeError, match="another folder"):
        save_tensors(7, tmp_path)


def test_tensors_keep_their_nest_and_are_made_from_arrays_and_scalars(tmp_path):
    ragged = tf.ragged.constant([[["a"], []], []])
    save_tensors(
        {
            "z": [np.arange(3.0), tf.Variable([[1, 2]]), None],
            "a": Pair([[1, 2], [3, 4]], (ragged, "é", np.array(["x", "yz"]))),
        },
        tmp_path,
    )
    wanted = {
        "z": [tf.range(3, dtype=tf.float64), tf.constant([[1, 2]]), None],
        "a": Pair(
            tf.constant([[1, 2], [3, 4]]), (ragged, tf.constant("é"), tf.constant(["x", "yz"]))
        ),
    }
    loaded = load_tensors(tmp_path)
    tf.nest.assert_same_structure(loaded, wanted)
    assert list(loaded) == ["z", "a"]
    assert plain(loaded) == plain(wanted)


def test_a_large_tensor_is_stored_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_bridge.data.tensors._PIECE_BYTES", 100)
    monkeypatch.setattr("tfx_bridge.data.store._SHARD_BYTES", 300)
    table = tf.reshape(tf.range(231.0), [7, 33])
    save_tensors(table, tmp_path)
    assert describe(tmp_path)["files"] > 2
    assert plain(load_tensors(tmp_path)) == plain(table)


def test_a_kfp_artifact_gets_the_row_count_and_spec(tmp_path):
    from kfp import dsl

    artifact = dsl.Dataset(uri=str(tmp_path), metadata={"owner": "search"})
    save_dataset(slices(({"ids": tf.ragged.constant([[1], []])}, [0.5, 1.5])), artifact)
    spec = "({'ids': ragged int32[?]}, float32[])"
    assert artifact.metadata == {"owner": "search", "row_count": 2, "element_spec": spec}
    assert len(load_dataset(artifact)) == 2


def test_a_kfp_artifact_in_a_bucket_is_written_where_the_launcher_collects_it(tmp_path):
    from kfp import dsl

    class Staged(dsl.Dataset):
        path = str(tmp_path / "staged")

    save_dataset(numbers(2), Staged(uri="minio://bucket/staged"))
    assert len(load_dataset(tmp_path / "staged")) == 2
