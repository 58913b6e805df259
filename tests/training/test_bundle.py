import collections
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.training.support import ROWS
from tfx_bridge import Bundle
from tfx_bridge.bundle import load_model_record
from tfx_bridge.errors import BridgeError

FIXTURES = Path(__file__).parent.parent / "fixtures"


def word_counts(split, once_a_row=False):
    rows = (row["text"][0].split() for row in ROWS[split])
    return collections.Counter(word for row in rows for word in (set(row) if once_a_row else row))


def named_counts(bundle, split):
    pairs = zip(bundle.class_names, bundle.label_counts(split), strict=True)
    return {name: count for name, count in pairs if count}


@pytest.mark.portable
def test_counts_each_split_and_weights_by_train_alone(main_run):
    bundle = main_run.bundle
    assert bundle.splits == ("train", "eval")
    assert [bundle.num_examples(split) for split in bundle.splits] == [100, 50]
    assert [bundle.steps("train", size) for size in (32, 50, 1000)] == [4, 2, 1]
    assert bundle.label_counts("train").tolist() == [90, 10]
    assert bundle.label_counts("eval").tolist() == [10, 40]
    np.testing.assert_allclose(bundle.class_weights(), [100 / 180, 5.0])
    np.testing.assert_allclose(bundle.with_train_splits("eval").class_weights(), [2.5, 0.625])
    assert bundle.with_train_splits("train", "eval").class_weights().tolist() == [0.75, 1.5]


def test_a_class_that_occurs_only_in_eval_has_no_train_count_and_no_weight(main_run):
    bundle = main_run.all_kinds.for_output("rare")
    assert bundle.label_counts("train").tolist() == [90, 10, 0]
    assert bundle.label_counts("eval").tolist() == [9, 40, 1]
    np.testing.assert_allclose(bundle.class_weights(), [100 / 180, 5.0, 0.0])
    assert bundle.label_transform.depth_is_lower_bound


@pytest.mark.parametrize("kind", ["wide", "image"])
def test_2000_classes_that_occur_once_are_counted_exactly(main_run, kind):
    assert main_run.all_kinds.for_output(kind).label_counts("train").tolist() == [1] * 2000


def test_depth_comes_from_the_vocabulary_and_its_buckets_or_from_the_schema(main_run):
    strings, ids = map(main_run.all_kinds.for_output, ("string", "from_schema"))
    assert strings.num_classes == ids.num_classes == 5
    assert strings.class_names == ["cat", "dog", "owl", "<oov 0>", "<oov 1>"]
    assert not ids.label_transform.depth_is_lower_bound
    # Our lookup of the strings against Transform's own.
    assert strings.label_counts("eval").tolist() == ids.label_counts("eval").tolist()
    assert strings.label_counts("eval")[3:].sum() == 5


@pytest.mark.parametrize("kind", ["padded", "masked", "ragged"])
def test_sequences_are_counted_and_weighted_by_token(main_run, kind):
    bundle, expected = main_run.all_kinds.for_output(kind), word_counts("train")
    assert named_counts(bundle, "train") == expected
    assert bundle.num_positions("train") == expected.total()
    weights = [
        expected.total() / (4 * expected[n]) if expected[n] else 0 for n in bundle.class_names
    ]
    np.testing.assert_allclose(bundle.class_weights(), weights)


def test_multi_hot_counts_a_class_once_a_row(main_run):
    bundle = main_run.all_kinds.for_output("tags")
    assert named_counts(bundle, "eval") == word_counts("eval", once_a_row=True)


def test_identity_labels_have_classes_only_if_they_are_binary(main_run):
    binary, regression = map(main_run.all_kinds.for_output, ("binary", "regression"))
    assert (binary.num_classes, binary.class_names) == (2, ["0", "1"])
    np.testing.assert_allclose(binary.class_weights(), [100 / 180, 5.0])
    assert binary.label_transform.keras_loss().name == "binary_crossentropy"
    assert regression.label_transform.keras_loss().name == "mean_squared_error"
    assert not regression.has_classes and regression.num_positions("train") == 100
    with pytest.raises(BridgeError, match="'x' is a regression target"):
        regression.class_weights()


def test_skipped_labels_are_counted_apart(main_run):
    bundle = main_run.all_kinds.for_output("skipping")
    assert bundle.label_counts("eval").tolist() == [9, 40]
    assert (bundle.num_unknown("train"), bundle.num_unknown("eval")) == (0, 1)


def test_statistics_schema_and_graph(main_run):
    bundle = main_run.bundle
    (train,) = bundle.statistics("train").datasets
    (label,) = (feature for feature in train.features if feature.path.step == ["label"])
    assert (train.num_examples, label.num_stats.mean) == (100, pytest.approx(0.1))
    assert bundle.schema == bundle.transform_output.transformed_metadata.schema
    assert bundle.transform_output.vocabulary_size_by_name("animals") == 3
    assert "rows={'train': 100, 'eval': 50}" in repr(bundle)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda b: b.num_examples("test"), "'test'.*'eval', 'train'"),
        (lambda b: b.steps("train", 0), "positive integer"),
        (lambda b: b.steps("train", 2.5), "positive integer"),
        (lambda b: b.num_classes, r"for_output\(name\)"),
        (lambda b: b.for_output("lable"), "'lable'.*'label'"),
        (lambda b: b.dataset("train"), "batch_size="),
        (lambda b: b.dataset("train", batch_by="grup"), "'grup'.*'group'"),
        (lambda b: b.for_output("tags").dataset("train", 2, class_weights=True), "one class"),
    ],
)
def test_bad_arguments(main_run, use, message):
    with pytest.raises(BridgeError, match=message):
        use(main_run.all_kinds)


@pytest.fixture
def stored(tmp_path):
    """A copy of a pipeline root in format version 1, away from where it was written."""
    return Path(shutil.copytree(FIXTURES / "bundle_v1", tmp_path / "run[1] é"))


def open_stored(root):
    return Bundle.load(root / "Bridge/bundle/2")


@pytest.mark.portable
def test_opens_format_1_in_a_root_that_has_moved(stored):
    bundle = open_stored(stored)
    bundle.check_files()
    assert named_counts(bundle, "train") == {"cat": 3, "dog": 1}
    ((_, labels, _),) = bundle.dataset("train", batch_size=9, shuffle=False)
    assert labels.numpy().tolist() == [0, 1, 0, 0]
    record = load_model_record(stored / "Trainer/model/3")
    assert record.label_transforms == bundle.label_transforms


@pytest.mark.portable
def test_opens_format_2(stored):
    shutil.copytree(FIXTURES / "bundle_v2", stored, dirs_exist_ok=True)
    bundle = open_stored(stored)
    assert (bundle.label_transform.given_names, bundle.payload_format) == (
        ("cat", "dog"),
        "FORMAT_PARQUET",
    )
    assert bundle.label_transform.prediction == "ids"
    ((_, labels, _),) = bundle.dataset("train", batch_size=9, shuffle=False)
    assert labels.numpy().tolist() == [0, 1, 0, 0]
    assert load_model_record(stored / "Trainer/model/3").label_transforms == bundle.label_transforms


def test_counts_need_neither_tensorflow_nor_tfx(stored):
    code = (
        "import sys; from tfx_bridge import Bundle; b = Bundle.load(sys.argv[1]); b.check_files();"
        "print(b.class_weights()[1], b.class_names, b.statistics('eval').datasets[0].num_examples,"
        "{'tensorflow', 'tfx', 'apache_beam'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, open_stored(stored).uri]
    assert subprocess.check_output(command, text=True) == "2.0 ['cat', 'dog'] 2 set()\n"


@pytest.mark.parametrize(
    ("manifest", "load"),
    [
        ("Bridge/bundle/2/bundle.json", open_stored),
        (
            "Trainer/model/3/tfx_bridge/record.json",
            lambda r: load_model_record(r / "Trainer/model/3"),
        ),
    ],
)
def test_refuses_a_newer_or_damaged_manifest(stored, manifest, load):
    path = stored / manifest
    text = path.read_text()
    path.write_text(json.dumps({**json.loads(text), "format_version": 3, "labels": "changed"}))
    with pytest.raises(BridgeError, match=r"format version 3.*Upgrade"):
        load(stored)
    path.write_text(text[:40])
    with pytest.raises(BridgeError, match="is damaged"):
        load(stored)


def test_files_that_are_gone_or_changed_give_one_clear_error(stored):
    bundle = open_stored(stored)
    shard = Path(bundle.files("train")[0])
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(BridgeError, match=f"{shard.name}, which has changed"):
        bundle.dataset("train", batch_size=2)
    shard.unlink()
    with pytest.raises(BridgeError, match=f"{shard.name}, which is gone"):
        bundle.dataset("train", batch_size=2)
    shutil.rmtree(bundle.transform_graph_uri)
    with pytest.raises(BridgeError, match=r"saved_model\.pb, which is gone"):
        _ = bundle.transform_output
    assert bundle.num_examples("train") == 4
    shutil.rmtree(bundle.uri)
    with pytest.raises(BridgeError, match=r"no bundle at .* does not exist"):
        open_stored(stored)
