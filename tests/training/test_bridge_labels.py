"""What the Bridge makes of labels that are absent, too large, mistyped or in the user's file."""

import json
from pathlib import Path

import pytest
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform.tf_metadata import schema_utils

from tests.pipelines import command
from tests.training.support import run_bridge, write_examples, write_graph
from tests.training.test_bundle import FIXTURES, open_stored
from tfx_bridge import Bundle, LabelTransform
from tfx_bridge.bundle import counting
from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import resolve
from tfx_bridge.labels.arguments import MAX_DEPTH

Y = LabelTransform("y")


def bridge(folder, graph, rows, labels=Y):
    rows = [{"row": [index], **row} for index, row in enumerate(rows)]
    return run_bridge(folder, write_examples(folder / "in", {"train": rows}), graph, labels=labels)


@pytest.mark.parametrize("most_padded", [1 << 21, 4])
def test_rows_without_a_label_are_counted(plain_graph, tmp_path, capfd, monkeypatch, most_padded):
    monkeypatch.setattr(counting, "_MOST_PADDED_VALUES", most_padded)
    rows = [{"y": [1]}] * 21 + [{"y": [0, 1, 1]}] * 3 + [{}] * 4 + [{"y": []}] * 2
    encodings = ("one_hot", "identity", "multi_hot")
    labels = [LabelTransform("y", encoding=each, output_name=each) for each in encodings]
    bundle = bridge(tmp_path, plain_graph, rows, labels)
    found = [(b.num_unlabelled("train"), b.num_positions("train")) for b in bundle.by_output()]
    assert found == [(6, 30), (6, 30), (0, 30)]
    text = command.in_this_process(capfd, "inspect", bundle.uri).stdout
    assert "rows without a label 6" in " ".join(text.split())


def test_an_older_bundle_does_not_say_how_many_rows_have_no_label():
    assert open_stored(FIXTURES / "bundle_v1").num_unlabelled("train") is None


def test_an_id_or_a_domain_past_the_limit_is_refused(plain_graph, tmp_path):
    with pytest.raises(BridgeError, match=r"^Label 'y': the id 999999999 .* limit is 16,777,216"):
        bridge(tmp_path, plain_graph, [{"y": [1]}, {"y": [999_999_999]}])
    schema = schema_utils.schema_from_feature_spec({"y": tf.io.FixedLenFeature([], tf.int64)})
    schema.feature[0].int_domain.max = MAX_DEPTH
    with pytest.raises(BridgeError, match="schema gives 16,777,217 classes"):
        resolve(Y, schema, None)


def test_views_list_only_the_classes_that_occur_up_to_the_limit_and_past_it(
    plain_graph, tmp_path, capfd
):
    bundle = bridge(tmp_path, plain_graph, [{"y": [3, MAX_DEPTH - 1, 3]}])
    manifest = Path(bundle.uri, "bundle.json")
    for depth in (MAX_DEPTH, 10**9):
        stored = json.loads(manifest.read_text())
        stored["labels"][0]["label"]["depth"] = depth
        manifest.write_text(json.dumps(stored))
        (label,) = command.printed_json(capfd, "inspect", bundle.uri)["labels"]
        assert (label["num_classes"], label["class_ids"]) == (depth, [3, MAX_DEPTH - 1])
        assert label["counts"] == {"train": [2, 1]}
        assert str(MAX_DEPTH - 1) in Bundle.load(bundle.uri)._repr_html_()
    for use in (lambda b: b.class_names, Bundle.class_weights):
        with pytest.raises(BridgeError, match="1,000,000,000 classes"):
            use(Bundle.load(bundle.uri))


@pytest.mark.parametrize(
    ("last", "label", "message"),
    [
        ({"y": [0.5]}, Y, "'y' has type FLOAT, but the graph gives INT"),
        ({"text": [7]}, Y, "'text' has type INT, but the graph gives BYTES"),
        ({"y": [1] * 5000}, LabelTransform("y", shape=(2, 2)), "needs 4 values a row"),
    ],
)
def test_a_mistake_in_the_last_row_gives_a_short_error(plain_graph, tmp_path, last, label, message):
    rows = [{"y": [1, 0, 1, 0], "text": ["a"]}] * 100
    with pytest.raises(BridgeError, match=message) as refusal:
        bridge(tmp_path, plain_graph, [*rows, last], label)
    assert len(str(refusal.value)) < 700


@pytest.mark.portable
@pytest.mark.parametrize("tf1", [False, True])
def test_the_graph_says_how_a_vocabulary_file_is_read(tmp_path, tf1):
    files = {"vocab.txt": "4 doors\r\n2 wheels", "a/same.txt": "a\n", "b/same.txt": "b\n"}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode())

    def preprocessing_fn(inputs):
        ids = {
            name: tft.apply_vocabulary(inputs["s"], tf.constant(str(tmp_path / name)))
            for name in files
        }
        compute = tft.compute_and_apply_vocabulary
        return {
            **{f"id{index}": each for index, each in enumerate(ids.values())},
            "plain": compute(inputs["s"], vocab_filename="plain.txt"),
            "counted": compute(inputs["t"], vocab_filename="counted", store_frequency=True),
        }

    spec = dict.fromkeys("st", tf.io.FixedLenFeature([], tf.string))
    rows = [{"s": s, "t": s[2:]} for s in ("4 doors", "4 doors", "2 wheels")]
    graph = write_graph(tmp_path / "graph", spec, preprocessing_fn, rows, force_tf_compat_v1=tf1)
    output = tft.TFTransformOutput(str(graph))

    def names(vocabulary):
        label = LabelTransform("id0", vocabulary=vocabulary)
        return resolve(label, output.transformed_metadata.schema, output).class_names

    for vocabulary in ("vocab.txt", str(tmp_path / "vocab.txt"), "plain.txt"):
        assert names(vocabulary) == ("4 doors", "2 wheels")
    assert names("counted") == ("doors", "wheels")
    with pytest.raises(BridgeError, match="either of two files"):
        names("same.txt")


def test_class_names_and_items_with_no_vocabulary(plain_graph, tmp_path, capfd):
    labels = [
        LabelTransform("text", class_names=["owl", "<b>", "cat"], output_name="named"),
        LabelTransform("y", prediction="ranked_ids", output_name="items"),
        LabelTransform("text", prediction="ids", output_name="text"),
        LabelTransform("text", encoding="multi_hot", prediction="ranked_ids", output_name="titles"),
    ]
    rows = [{"y": [10**12, 5], "text": ["cat", "owl"]}, {"y": [7], "text": ["cat"]}]
    bundle = bridge(tmp_path, plain_graph, rows, labels)
    named, *others = bundle.by_output()
    assert (named.class_names, named.label_counts("train").tolist()) == (
        ["owl", "<b>", "cat"],
        [1, 0, 2],
    )
    assert [(b.has_classes, b.num_positions("train")) for b in others] == [
        (False, 3),
        (False, 3),
        (False, 2),
    ]
    ((_, read, weights),) = bundle.dataset("train", 2, shuffle=False)
    assert read["named"].numpy().tolist() == [[2, 0], [2, 0]]
    assert read["items"].numpy().tolist() == [[10**12, 5], [7, 0]]
    assert read["text"].numpy().tolist() == [[b"cat", b"owl"], [b"cat", b""]]
    assert weights["items"].numpy().tolist() == [[1, 1], [1, 0]]
    assert "owl" in command.in_this_process(capfd, "inspect", bundle.uri).stdout
    assert "owl" in bundle._repr_html_()
    with pytest.raises(BridgeError, match="'emu', which is not in class_names"):
        bridge(tmp_path / "unknown", plain_graph, [{"text": ["emu"]}], labels[0])


def test_a_bundle_is_written_in_the_newest_format(plain_graph, tmp_path):
    bundle = bridge(tmp_path, plain_graph, [{"y": [1]}], Y)
    assert json.loads(Path(bundle.uri, "bundle.json").read_text())["format_version"] == 2
