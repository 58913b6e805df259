import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.data.values import Pair, from_rows, plain, random_row, random_spec
from tfx_bridge.data import batch_by_key
from tfx_bridge.errors import BridgeError

slices = tf.data.Dataset.from_tensor_slices
both_modes = pytest.mark.parametrize("adjacent", [False, True])


def numbered(keys):
    return slices({"key": keys, "row": np.arange(len(keys))})


def row_numbers(batches):
    return [batch["row"].numpy().tolist() for batch in batches]


@pytest.mark.portable
def test_tuples_with_50_ids_give_50_batches():
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(50), rng.integers(1, 90, 50)))
    tokens = rng.integers(99, size=(len(ids), 5))
    batches = list(batch_by_key(slices(({"tokens": tokens}, ids % 2, ids)), 2))
    assert [set(batch[2].numpy()) for batch in batches] == [{i} for i in dict.fromkeys(ids)]
    for encodings, _, batch_ids in batches:
        np.testing.assert_array_equal(encodings["tokens"], tokens[ids == int(batch_ids[0])])


def test_groups_come_in_first_seen_order_with_rows_in_input_order():
    assert row_numbers(batch_by_key(numbered(["b", "a", "b", "c"]), "key")) == [[0, 2], [1], [3]]


@both_modes
def test_one_key_with_10001_rows_is_one_batch(adjacent):
    batches = batch_by_key(numbered(np.full(10_001, 7)), "key", adjacent)
    assert row_numbers(batches) == [list(range(10_001))]


@pytest.mark.portable
def test_an_endless_stream_is_read_only_a_block_ahead():
    read = itertools.count()

    def stream():
        for key in itertools.chain([0, 0, 1, 2, 2, 2], itertools.count(3)):
            next(read)
            yield {"key": key, "text": "x"}

    spec = {"key": tf.TensorSpec([], tf.int64), "text": tf.TensorSpec([], tf.string)}
    rows = tf.data.Dataset.from_generator(stream, output_signature=spec)
    assert [len(b["key"]) for b in batch_by_key(rows, "key", adjacent=True).take(3)] == [2, 1, 3]
    assert next(read) < 2000


def test_an_endless_group_streams_when_it_may_be_split():
    batches = batch_by_key(numbered([1]).repeat(), "key", adjacent=True, max_batch_size=1500)
    assert batches.cardinality() == tf.data.INFINITE_CARDINALITY
    assert [len(rows) for rows in row_numbers(batches.take(3))] == [1500] * 3


def test_with_adjacent_a_key_that_comes_back_starts_a_new_batch():
    assert row_numbers(batch_by_key(numbered([0, 0, 1, 0]), "key", True)) == [[0, 1], [2], [3]]


@both_modes
def test_no_rows_give_no_batches(adjacent):
    assert row_numbers(batch_by_key(numbered([1]).take(0), "key", adjacent)) == []


@both_modes
def test_a_field_of_no_values_is_batched(adjacent):
    rows = tf.data.Dataset.from_tensors((1, tf.zeros([2, 0]))).repeat(3)
    assert [empty.shape for _, empty in batch_by_key(rows, 0, adjacent)] == [[3, 2, 0]]


@both_modes
@pytest.mark.parametrize(
    "keys",
    [
        np.array([2**53, 2**53, 2**53 + 1, -(2**63), -(2**63)]),
        np.array([2**64 - 1, 2**64 - 1, 2**63, 0, 0], np.uint64),
        np.array([0.0, -0.0, 1e-45, np.nan, -np.nan], np.float32),
        np.array([1.0, 1.0, 1.0 + 2**-52, np.inf, np.inf]),
        np.array([b"", b"", b"\0", b"\xff", b"\xff"], object),
        [["a", "bc"], ["a", "bc"], ["ab", "c"], ["abc", ""], ["abc", ""]],
        [[5], [5], [6], [7], [7]],
        tf.ragged.constant([[1, 2], [1, 2], [1], [], []]),
        tf.ragged.constant([["a"], ["a"], [], ["a", ""], ["a", ""]]).to_sparse(),
    ],
    ids=["int64", "uint64", "float32", "float64", "bytes", "pair", "[1]", "ragged", "sparse"],
)
def test_keys_that_are_nearly_equal_stay_apart(keys, adjacent):
    rows = slices({"key": keys, "row": np.arange(5)})
    assert row_numbers(batch_by_key(rows, "key", adjacent)) == [[0, 1], [2], [3, 4]]


def test_many_string_keys_never_collide():
    batches = batch_by_key(numbered([f"user {i % 3000}" for i in range(6000)]), "key")
    assert row_numbers(batches) == [[i, i + 3000] for i in range(3000)]


def test_a_name_is_found_in_nested_and_named_rows():
    keys, row = [1, 2, 1], [0, 1, 2]
    nested = batch_by_key(slices(({"user": {"id": keys}}, row)), "id")
    assert [label.numpy().tolist() for _, label in nested] == [[0, 2], [1]]
    named = batch_by_key(slices(Pair(keys, row)), "left")
    assert [pair.right.numpy().tolist() for pair in named] == [[0, 2], [1]]
    last = batch_by_key(slices((row, None, keys)), -1)
    assert [(rows.numpy().tolist(), none) for rows, none, _ in last] == [
        ([0, 2], None),
        ([1], None),
    ]


def test_a_key_function_is_called_as_map_would_call_it():
    def size_and_name(number, name):
        size = "large" if number > 1 else "small"
        return size, {"name": name}

    batches = batch_by_key(slices(([0, 1, 2, 3, 4], list("aaaba"))), size_and_name)
    assert [numbers.numpy().tolist() for numbers, _ in batches] == [[0, 1], [2, 4], [3]]
    picked = batch_by_key(slices(([0, 1, 2], {"name": list("aba")})), lambda _, more: more["name"])
    assert [numbers.numpy().tolist() for numbers, _ in picked] == [[0, 2], [1]]
    odd = batch_by_key(tf.data.Dataset.range(5), lambda number: number % 2 == 1)
    assert [batch.numpy().tolist() for batch in odd] == [[0, 2, 4], [1, 3]]


@pytest.fixture
def sentences():
    ids = tf.ragged.constant([[1], [2, 3, 4], [5, 6]])
    return slices({"key": [0, 1, 0], "ids": ids, "words": tf.strings.as_string(ids)})


def test_rows_of_varying_length_are_ragged(sentences):
    batches = batch_by_key(sentences, "key")
    assert [batch["ids"].to_list() for batch in batches] == [[[1], [5, 6]], [[2, 3, 4]]]


@pytest.mark.parametrize(
    ("options", "number", "text"),
    [
        ({"pad": True}, 0, b""),
        ({"pad_values": -1}, -1, b""),
        ({"pad_values": {"words": "?"}}, 0, b"?"),
    ],
)
def test_padding_goes_to_the_longest_row_of_each_batch(sentences, options, number, text):
    first, second = batch_by_key(sentences, "key", **options).as_numpy_iterator()
    assert first["ids"].tolist() == [[1, number], [5, 6]]
    assert first["words"].tolist() == [[b"1", text], [b"5", b"6"]]
    assert second["ids"].tolist() == [[2, 3, 4]]


@both_modes
def test_the_result_repeats_maps_and_trains(adjacent):
    x = np.linspace(-1, 1, 12, dtype=np.float32)[:, None]
    batches = batch_by_key(slices((x, 3 * x, np.arange(12) // 4)), 2, adjacent)
    assert batches.element_spec[0] == tf.TensorSpec([None, 1], tf.float32)
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.2), "mse")
    steps = []
    counter = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: steps.append(step)
    )
    pairs = batches.map(lambda x, y, _: (x, y)).repeat(10)
    model.fit(pairs, epochs=2, callbacks=[counter], verbose=0, shuffle=False)
    assert steps == list(range(3 * 10)) * 2
    assert model.get_weights()[0].item() == pytest.approx(3, abs=0.01)


def test_each_pass_reads_the_input_anew():
    batches = batch_by_key(numbered(np.arange(40) % 4).shuffle(40, seed=1), "key")
    assert row_numbers(batches) != row_numbers(batches)


@pytest.mark.parametrize("payload", [np.zeros((300, 250), np.float32), ["x" * 1000] * 300])
def test_past_the_memory_limit_it_points_to_group_examples(payload):
    rows = slices({"key": np.arange(300) // 100, "payload": payload})
    assert len(list(batch_by_key(rows, "key", max_memory_bytes=400_000))) == 3
    assert len(list(batch_by_key(rows, "key", adjacent=True, max_memory_bytes=1))) == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"=200,000 .*GroupExamples"):
        next(iter(batch_by_key(rows, "key", max_memory_bytes=200_000)))


@pytest.mark.parametrize(
    ("make_rows", "options", "message"),
    [
        (lambda: numbered([1]), {"key": "kye"}, "no field 'kye'.*'key', 'row'"),
        (lambda: numbered([1]), {"key": []}, "key must be"),
        (lambda: numbered([1]), {"key": lambda row: None}, "one or more tensors"),
        (lambda: numbered([1j]), {"key": "key"}, "not complex128"),
        (lambda: slices(([1], [2])), {"key": 2}, "tuples of 2"),
        (lambda: slices([1]), {"key": "id"}, "no named fields"),
        (lambda: slices(({"a": [1]}, {"a": [2]})), {"key": "a"}, r"row\[0\]\['a'\] and row\[1\]"),
        (lambda: numbered([1]), {"key": "key", "max_batch_size": 0}, "max_batch_size"),
        (lambda: numbered([1]).repeat(), {"key": "key"}, "infinite"),
        (lambda: numbered([1]).window(1), {"key": "key"}, "flat_map"),
        (lambda: from_rows([1], tf.TensorSpec(None)), {"key": abs}, "ensure_shape"),
        (lambda: numbered([1]).batch(1), {"key": "key", "pad_values": 0.5}, "cannot pad a int"),
        (lambda: numbered([1]), {"key": "key", "pad_values": {"x": 0}}, r"names \['x'\]"),
        (lambda: [1, 2], {"key": 0}, "takes a tf.data.Dataset"),
    ],
)
def test_bad_input_is_refused_before_any_row_is_read(make_rows, options, message):
    with pytest.raises(BridgeError, match=message):
        batch_by_key(make_rows(), **options)


def reference_batches(keys, adjacent, limit):
    if adjacent:
        groups = [list(rows) for _, rows in itertools.groupby(range(len(keys)), keys.__getitem__)]
    else:
        groups = [[row for row, k in enumerate(keys) if k == key] for key in dict.fromkeys(keys)]
    limit = limit or len(keys)
    return [group[at : at + limit] for group in groups for at in range(0, len(group), limit)]


@both_modes
@pytest.mark.parametrize("seed", range(6))
def test_random_compound_keys_group_as_in_plain_python(seed, adjacent):
    rng = np.random.default_rng(seed)
    lengths = rng.choice([1, 2, 5, 255, 256, 257, 700], 20)
    names, scores = (np.repeat(rng.choice(of, 20), lengths) for of in (["a", "b"], [0.5, 1.5, 2]))
    limit = [None, 1, 3, 256, 300, None][seed]
    rows = slices({"name": names, "score": scores, "row": np.arange(len(names))})
    batches = batch_by_key(rows, ["name", "score"], adjacent, limit)
    assert row_numbers(batches) == reference_batches(
        list(zip(names, scores, strict=True)), adjacent, limit
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_rows_stack_as_ragged_batch_stacks_them(seed, monkeypatch):
    monkeypatch.setattr("tfx_bridge.data.blocks.BLOCK_BYTES", [1, 400, 1 << 20][seed % 3])
    rng = np.random.default_rng(seed)
    spec, adjacent = (tf.TensorSpec([], tf.int64), random_spec(rng)), seed % 2 == 1
    keys = np.repeat(rng.integers(3, size=4), rng.integers(1, 5, 4)).tolist()
    rows = [(key, random_row(rng, spec[1])) for key in keys]
    groups = reference_batches(keys, adjacent, None)
    wanted = iter(groups)
    one_group = tf.data.Dataset.from_generator(
        lambda: (rows[index] for index in next(wanted)), output_signature=spec
    ).ragged_batch(len(rows))
    batches = batch_by_key(from_rows(rows, spec), 0, adjacent)
    assert batches.element_spec == one_group.element_spec
    assert [plain(batch) for batch in batches] == [plain(next(iter(one_group))) for _ in groups]
