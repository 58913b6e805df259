import json
import random
import shutil
import signal
import subprocess
import sys
import types

import pytest
import tensorflow as tf

from tests.data import samples
from tests.data.values import plain, plain_rows
from tests.docs_code import ROOT
from tfx_bridge.data import load_dataset, load_tensors, save_dataset, save_tensors
from tfx_bridge.data.manifest import describe, is_saved
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.grouping_note import Grouping, load_grouping

FULL_DISKS = ["full in shard", "full on close", "full in manifest"]


def as_list(dataset):
    return [int(number) for number in dataset.as_numpy_iterator()]


def assert_holds_the_samples(folder):
    for name, wanted in samples.datasets().items():
        loaded = load_dataset(folder / name)
        assert loaded.element_spec == wanted.element_spec
        assert plain_rows(loaded) == plain_rows(wanted)
        assert len(loaded) == len(list(wanted))
    assert plain(load_tensors(folder / "tensors")) == plain(samples.tensors())


@pytest.mark.portable
@pytest.mark.parametrize("version", ["2.16", "2.21"])
def test_what_either_tensorflow_wrote_is_read(version):
    folder = samples.FIXTURES / f"tf-{version}"
    assert describe(folder / "rows")["tensorflow"].startswith(version)
    assert_holds_the_samples(folder)


@pytest.fixture(scope="module")
def other_process(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other_process")
    for name in [*FULL_DISKS, "killed"]:
        save_dataset(tf.data.Dataset.range(4), folder / name)
    command = [sys.executable, "-m", "tests.data.doomed_process", str(folder)]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == -signal.SIGKILL, run.stderr
    return types.SimpleNamespace(folder=folder, report=json.loads(run.stdout))


def test_another_process_gets_the_same_rows_and_can_map_them(other_process):
    assert_holds_the_samples(other_process.folder)
    rows = load_dataset(other_process.folder / "rows")
    assert as_list(rows.map(lambda row, label: tf.reduce_sum(row["tokens"]) + label)) == [7, 0, 5]


def test_no_tfx_is_imported(other_process):
    modules = set(other_process.report["modules"])
    assert "tensorflow" in modules
    assert not modules & {"tfx", "apache_beam", "ml_metadata", "kfp", "tensorflow_transform"}


@pytest.mark.parametrize("name", FULL_DISKS)
def test_a_full_disk_leaves_the_earlier_save_and_nothing_else(other_process, name):
    assert name in other_process.report
    assert as_list(load_dataset(other_process.folder / name)) == [0, 1, 2, 3]
    assert len(list((other_process.folder / name).iterdir())) == 2


def test_a_killed_save_leaves_the_earlier_one_and_the_next_tidies_up(other_process):
    folder = other_process.folder / "killed"
    assert len(list(folder.iterdir())) > 4
    assert as_list(load_dataset(folder)) == [0, 1, 2, 3]
    save_dataset(tf.data.Dataset.range(2), folder)
    assert len(list(folder.iterdir())) == 2


@pytest.fixture(scope="module")
def three_shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three_shards")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfx_bridge.data.store._SHARD_BYTES", 1)
        save_dataset(tf.data.Dataset.range(3 * 1024), folder)
    return folder


@pytest.fixture
def saved(three_shards, tmp_path):
    return shutil.copytree(three_shards, tmp_path / "saved")


def flip_a_bit(content):
    return content[:500] + bytes([content[500] ^ 1]) + content[501:]


SHARD_DAMAGE = {
    "is missing": lambda shards: shards[1].unlink(),
    "has 0 bytes": lambda shards: shards[2].write_bytes(b""),
    "has 100 bytes": lambda shards: shards[0].write_bytes(shards[0].read_bytes()[:100]),
    "was altered": lambda shards: shards[1].write_bytes(flip_a_bit(shards[1].read_bytes())),
}


@pytest.mark.parametrize("message", SHARD_DAMAGE)
def test_a_damaged_shard_is_an_error_before_or_after_loading(saved, message):
    loaded_before = load_dataset(saved)
    SHARD_DAMAGE[message](sorted(saved.glob("*.tfrecord")))
    with pytest.raises(BridgeError, match=rf"\.tfrecord {message}"):
        load_dataset(saved)
    with pytest.raises(tf.errors.OpError):
        list(loaded_before.batch(1024))


@pytest.mark.parametrize("seed", range(2))
def test_a_file_cut_at_any_byte_is_refused(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_bridge.data.blocks._MAX_BLOCK_ROWS", 1)
    monkeypatch.setattr("tfx_bridge.data.store._SHARD_BYTES", 100)
    rng = random.Random(seed)
    values = [rng.randbytes(rng.randrange(40)) for _ in range(rng.randrange(3, 7))]
    save_dataset(tf.data.Dataset.from_tensor_slices(values), tmp_path / "dataset")
    save_tensors(values, tmp_path / "tensors")

    for name, load in {"dataset": load_dataset, "tensors": load_tensors}.items():
        for path in (tmp_path / name).iterdir():
            whole = path.read_bytes()
            # The manifest's last byte is a line end, without which it says the same.
            for length in range(len(whole) - (path.suffix == ".json")):
                path.write_bytes(whole[:length])
                with pytest.raises(BridgeError, match=path.name):
                    load(tmp_path / name)
            path.write_bytes(whole)
        assert len(load(tmp_path / name)) == len(values)


def test_a_valid_shard_in_the_wrong_place_is_an_error(saved):
    first, second, _ = sorted(saved.glob("*.tfrecord"))
    shutil.copy(first, second)
    with pytest.raises(BridgeError, match="was altered"):
        load_dataset(saved)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-20], "damaged"),
        (lambda text: text.replace("3072", "2048"), "damaged"),
        (lambda text: text.replace("int64", "int32"), "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2.*Upgrade"),
    ],
)
def test_an_edited_or_newer_manifest_is_refused(saved, edit, message):
    path = saved / "manifest.json"
    path.write_text(edit(path.read_text()))
    with pytest.raises(BridgeError, match=message):
        load_dataset(saved)


def test_a_source_that_fails_leaves_the_earlier_save(saved):
    before = sorted(saved.iterdir())
    rows = tf.data.Dataset.range(3000).batch(1000).map(lambda n: n // (2500 - n)).unbatch()
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        save_dataset(rows, saved)
    assert sorted(saved.iterdir()) == before
    assert len(load_dataset(saved)) == 3072


def test_describe_needs_no_tensorflow(saved):
    code = (
        "import json, sys; from tfx_bridge.data.manifest import describe; "
        "print(json.dumps(describe(sys.argv[1]))); assert 'tensorflow' not in sys.modules"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", code, str(saved)])) == {
        "kind": "dataset",
        "version": 1,
        "rows": 3072,
        "spec": "int64[]",
        "files": 3,
        "bytes": sum(path.stat().st_size for path in saved.glob("*.tfrecord")),
        "tensorflow": tf.__version__,
    }
    assert is_saved(saved)
    assert not is_saved(saved.parent)


def test_a_grouping_note_opens_and_a_newer_one_is_refused(tmp_path):
    folder = samples.FIXTURES.parent / "grouped_examples_v1"
    assert load_grouping(str(folder)) == Grouping(("user", "day"), ("/data/span-1",))
    assert load_grouping(str(tmp_path)) is None
    (tmp_path / "grouping.json").write_text('{"version": 2}')
    with pytest.raises(BridgeError, match=r"version 2.*Upgrade"):
        load_grouping(str(tmp_path))
