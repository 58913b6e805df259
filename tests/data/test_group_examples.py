import itertools
import json

import numpy as np
import pytest
import tensorflow as tf
from tfx import v1 as tfx

from tests.training.support import artifact, serialize, write_examples
from tfx_bridge.components import GroupExamples
from tfx_bridge.errors import BridgeError, root_message
from tfx_bridge.examples.grouping import key_of
from tfx_bridge.examples.grouping_note import load_grouping
from tfx_bridge.examples.tf_example import TFExample
from tfx_bridge.executors.group_examples import Executor

Examples = tfx.types.standard_artifacts.Examples


def span(folder, splits, shards=1, **custom_properties):
    examples = artifact(Examples, write_examples(folder, splits, shards))
    examples.split_names = json.dumps(list(splits))
    for name, value in custom_properties.items():
        examples.set_string_custom_property(name, value)
    return examples


def group(spans, keys, folder, beam_args=()):
    output = artifact(Examples, folder)
    executor = Executor(Executor.Context(beam_pipeline_args=list(beam_args)))
    executor.Do({"input_examples": spans}, {"examples": [output]}, {"keys": json.dumps(keys)})
    return output


def read_shards(folder):
    paths = sorted(map(str, folder.iterdir()))
    return [list(tf.data.TFRecordDataset(path, "GZIP").as_numpy_iterator()) for path in paths]


@pytest.mark.portable
def test_each_key_is_adjacent_and_in_one_shard_over_all_spans(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"row": [row], "user": [f"u{rng.zipf(1.5) % 20}"], "day": [int(rng.integers(3))]}
        for row in range(600)
    ]
    spans = [
        span(tmp_path / "first", {"train": rows[:400], "eval": []}, shards=3),
        span(tmp_path / "second", {"eval": [], "train": rows[400:]}, shards=2),
    ]
    spans[1].set_int_custom_property("span", 7)
    workers = ["--direct_num_workers=3", "--direct_running_mode=in_memory"]
    output = group([*spans, spans[0]], ["user", "day"], tmp_path / "out", workers)

    shards = read_shards(tmp_path / "out" / "Split-train")
    assert sum(map(bool, shards)) > 1
    spec = {"row": tf.io.FixedLenFeature([], tf.int64)}
    numbers = [tf.io.parse_example(shard, spec)["row"].numpy() for shard in shards if shard]
    assert sorted(np.concatenate(numbers)) == list(range(600))
    keys = [(*row["user"], *row["day"]) for row in rows]
    runs = [key for shard in numbers for key, _ in itertools.groupby(shard, keys.__getitem__)]
    assert sorted(runs) == sorted(set(keys))

    assert not any(read_shards(tmp_path / "out" / "Split-eval"))
    assert (json.loads(output.split_names), output.span) == (["train", "eval"], 7)
    note = load_grouping(output.uri)
    assert (note.keys, note.source_uris) == (("user", "day"), (spans[0].uri, spans[1].uri))


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        ({"a": [0.0]}, {"a": [-0.0]}, True),
        ({"a": [np.nan]}, {"a": [-np.nan]}, True),
        ({"a": [1.0]}, {"a": [1.0000001]}, False),
        ({"a": [2**53]}, {"a": [2**53 + 1]}, False),
        ({"a": ["x"], "b": ["yz"]}, {"a": ["xy"], "b": ["z"]}, False),
        ({"a": [1, 2], "b": [3]}, {"a": [1], "b": [2, 3]}, False),
        ({"a": [1], "b": [2]}, {"b": [2], "a": [1], "other": [3]}, True),
    ],
)
def test_keys_are_equal_exactly_when_their_values_are(first, second, equal):
    names = list(first)
    assert (
        len({key_of(serialize(row), names, TFExample()) for row in (first, second)}) == 1
    ) is equal


def test_a_sequence_example_is_keyed_by_its_context():
    sequence = tf.train.SequenceExample()
    sequence.context.feature["a"].int64_list.value.append(5)
    sequence.feature_lists.feature_list["a"].feature.add().int64_list.value.append(6)
    assert key_of(sequence.SerializeToString(), ["a"], TFExample()) == key_of(
        serialize({"a": [5]}), ["a"], TFExample()
    )


def test_a_row_without_a_value_for_the_key_is_an_error():
    example = tf.train.Example()
    example.features.feature["a"].SetInParent()
    with pytest.raises(BridgeError, match="no value for 'a'"):
        key_of(example.SerializeToString(), ["a"], TFExample())


def test_a_misspelled_key_lists_the_features_and_leaves_no_note(tmp_path):
    examples = span(tmp_path / "in", {"train": [{"user": [1], "day": [2]}]})
    with pytest.raises(Exception, match="usr") as failure:
        group([examples], ["usr"], tmp_path / "out")
    assert root_message(failure.value).endswith("'user', 'day'.")
    assert load_grouping(str(tmp_path / "out")) is None


@pytest.mark.parametrize(
    ("make_spans", "message"),
    [
        (lambda at: [], "no Examples"),
        (lambda at: [span(at, {})], "lists no splits"),
        (lambda at: [span(at, {"train": []}, shards=0)], "'train' has no files"),
        (lambda at: [span(at, {"train": []}, payload_format="FORMAT_PROTO")], "FORMAT_PROTO"),
        (lambda at: [span(at / "a", {"train": []}), span(at / "b", {"eval": []})], "must agree"),
    ],
)
def test_unusable_examples_are_refused_before_beam_starts(make_spans, message, tmp_path):
    with pytest.raises(BridgeError, match=message):
        group(make_spans(tmp_path / "in"), ["user"], tmp_path / "out")


@pytest.mark.parametrize("key", ["", [], ["user", 1], lambda row: row["user"]])
def test_the_key_must_be_feature_names(key):
    with pytest.raises(BridgeError, match="feature's name"):
        GroupExamples(examples=tfx.dsl.Channel(type=Examples), key=key)
