"""A bundle's files are exactly those that were counted, and each is read whole."""

import glob
import gzip
import shutil
import zlib
from pathlib import Path

import pytest
import tensorflow as tf
from tensorflow_metadata.proto.v0 import statistics_pb2
from tfx import v1 as tfx

from tests.training.support import artifact, run_bridge, types, write_examples
from tfx_bridge import TransformBundle
from tfx_bridge.errors import BridgeError
from tfx_bridge.executors import group_examples
from tfx_bridge.training.inputs import TrainingInputs

KEYS = ("transformed_examples", "transform_graph", "post_transform_stats")


@pytest.fixture
def outputs(main_run, tmp_path):
    """Transform's outputs, laid out as one execution's."""
    return [shutil.copytree(main_run.transform[k].uri, tmp_path / "T" / k / "4") for k in KEYS]


def shard_of(examples):
    (shard,) = (examples / "Split-train").iterdir()
    return shard


def group(examples, folder):
    given = artifact(types.Examples, examples)
    given.split_names = '["train"]'
    output = {"examples": [artifact(types.Examples, folder)]}
    group_examples.Executor().Do({"input_examples": [given]}, output, {"keys": '["group"]'})


def assert_all_refuse(outputs, tmp_path, message):
    for given in (outputs, outputs[:2]):
        with pytest.raises(BridgeError, match=message):
            run_bridge(tmp_path, *given)
    with pytest.raises(BridgeError, match=message):
        group(outputs[0], tmp_path / "grouped")


@pytest.mark.parametrize("name", ["{}.bak", "copy of {}", ".{}", "more.gz", "x-00000-of-00001.gz"])
def test_a_stray_copy_is_refused(outputs, tmp_path, name):
    shard = shard_of(outputs[0])
    shutil.copy(shard, shard.with_name(name.format(shard.name)))
    assert_all_refuse(outputs, tmp_path, "stray copy")


def test_a_stray_with_other_rows_and_a_missing_shard_are_refused(outputs, tmp_path):
    shard = shard_of(outputs[0])
    (other,) = (outputs[0] / "Split-eval").iterdir()
    stray = shutil.copy(other, shard.with_name("more.gz"))
    assert_all_refuse(outputs, tmp_path, "more.gz is a stray")
    stray.unlink()
    shard.rename(shard.with_name("data-00000-of-00002.gz"))
    assert_all_refuse(outputs, tmp_path, "data-00001-of-00002.gz is missing")


def test_a_file_cut_after_a_whole_record_is_refused(outputs, tmp_path):
    shard = shard_of(outputs[0])
    content = gzip.decompress(shard.read_bytes())
    one_record = content[: 16 + int.from_bytes(content[:8], "little")]
    deflate = zlib.compressobj(wbits=31)
    shard.write_bytes(deflate.compress(one_record) + deflate.flush(zlib.Z_SYNC_FLUSH))
    assert_all_refuse([*outputs[:2], None], tmp_path, "is damaged")


def test_statistics_of_fewer_rows_pass_only_beside_transforms_own_files(outputs, tmp_path):
    path = outputs[2] / "FeatureStats.pb"
    statistics = statistics_pb2.DatasetFeatureStatisticsList.FromString(path.read_bytes())
    statistics.datasets[0].num_examples = 70
    path.write_bytes(statistics.SerializeToString())
    check = run_bridge(tmp_path, *outputs).checks[-1]
    assert not check.made and "70 of these 150 rows" in check.detail
    shard_of(outputs[0]).rename(outputs[0] / "Split-train" / "mine.gz")
    with pytest.raises(BridgeError, match="150 rows and the statistics 70"):
        run_bridge(tmp_path / "again", *outputs)


def test_examples_beside_their_grouped_form_are_refused(outputs, tmp_path):
    shutil.rmtree(outputs[0] / "Split-eval")
    group(outputs[0], tmp_path / "grouped")
    with pytest.raises(BridgeError, match="are in 2 of the transformed_examples"):
        run_bridge(tmp_path, [outputs[0], tmp_path / "grouped"], outputs[1])


@pytest.mark.parametrize("shards", [1, 3, 11])
def test_a_file_that_appears_later_is_never_taken_in(plain_graph, tmp_path, shards):
    rows = [{"row": [row]} for row in range(22)]
    examples = write_examples(tmp_path / "run[1]", {"train": rows, "eval": rows}, shards)
    bundle = run_bridge(tmp_path, examples, plain_graph)
    counted = bundle.files("train")
    assert bundle.file_patterns("train")[0].endswith("/Split-train/*")
    for name in ("data-0.gz.bak", ".data-0.gz", "more.gz"):
        shutil.copy(counted[0], Path(counted[0]).with_name(name))

    fn_args = tfx.components.FnArgs(
        train_files=[f"{examples}/Split-train/*"], eval_files=["elsewhere/*"]
    )
    TrainingInputs({"bundle": [artifact(TransformBundle, bundle)]}, {}).add_to(fn_args)
    assert (fn_args.train_files, fn_args.eval_files) == (
        bundle.file_patterns("train"),
        ["elsewhere/*"],
    )
    for match in (glob.glob, tf.io.gfile.glob):
        assert sorted(match(*fn_args.train_files)) == counted == bundle.files("train")
    with pytest.raises(BridgeError, match=r"data-0\.gz\.bak is not among the files"):
        bundle.check_files()
    if shards == 11:
        shutil.copy(counted[0], Path(counted[0]).with_name("data-99.gz"))
        with pytest.raises(BridgeError, match=r"data-99\.gz is not among the files"):
            bundle.file_patterns("train")
