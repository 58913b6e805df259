import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.metrics.metric_types import AggregationType
from tfx import v1 as tfx

from tests.docs_code import ROOT
from tests.report.written import (
    HIDDEN,
    OVERALL,
    Key,
    at_least,
    class_table,
    details_of,
    thresholded,
    write,
    write_records,
)
from tfx_bridge import load_metrics
from tfx_bridge.errors import BridgeError
from tfx_bridge.report import Evaluation, write_report
from tfx_bridge.storage import layout

FIXTURE = ROOT / "tests/fixtures/evaluation_v1"
SHARD = "metrics-00000-of-00001.tfrecord"


@pytest.fixture
def small(tmp_path):
    config = thresholded("accuracy", at_least(0.5))
    return write(tmp_path / "run[1] é", {OVERALL: {"accuracy": 0.75}}, config)


def test_format_1_of_metrics_json_opens_with_no_tensorflow():
    code = f"""
import sys, tfx_bridge
from tfx_bridge.report import Evaluation
frame = tfx_bridge.load_metrics({str(FIXTURE)!r})
print(frame.query("metric == 'categorical_accuracy' and slice == 'region=N'").value.tolist())
print("Not blessed" in Evaluation.load({str(FIXTURE)!r}).html())
print([name for name in sys.modules if name.startswith(("tensorflow", "tfx.", "apache_beam"))])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[0.5, 0.0]", "True", "[]"], done.stderr


def test_format_1_of_details_json_opens(tmp_path):
    write(tmp_path, {OVERALL: {"accuracy": (0.5, 0.25)}})
    shutil.copy(FIXTURE / "details.json", tmp_path)
    label = Evaluation.load(tmp_path).content["labels"][0]
    assert (label["counted"], label["masked"], label["skipped"]) == (3, 4, 1)
    assert load_metrics(tmp_path).query("metric == 'per_class_report.support'").value.sum() == 6


@pytest.mark.parametrize("name", ["results.json", "details.json"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 2}', "format version 2.*Upgrade tfx-bridge"),
        ('{"version": 1, "sli', "is damaged"),
        ('{"version": 1}', "is damaged"),
        ("[]", "is damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(small, name, content, message):
    (small / name).write_text(content)
    with pytest.raises(BridgeError, match=f"{name}.*{message}"):
        load_metrics(small)


def test_every_way_to_name_an_evaluation(small, monkeypatch):
    artifact = tfx.types.standard_artifacts.ModelEvaluation()
    artifact.uri = str(small)
    channel = tfx.dsl.Channel(type(artifact))
    with pytest.raises(BridgeError, match="holds no artifact"):
        load_metrics(channel)
    monkeypatch.chdir(small.parent)
    assert write_report(small.name) == str(small / "report.html")
    places = [small, f"{small}/", f"file://{small}", small / "results.json", artifact, [artifact]]
    for where in [*places, channel.set_artifacts([artifact])]:
        assert load_metrics(where).value.tolist() == [0.75]


def test_a_folder_that_only_gfile_can_reach(small):
    remote = "ram://report/evaluation"
    tf.io.gfile.makedirs(remote)
    for file in small.iterdir():
        with tf.io.gfile.GFile(f"{remote}/{file.name}", "wb") as copy:
            copy.write(file.read_bytes())
    assert write_report(remote) == f"{remote}/report.html"
    assert {"results.json", "report.html"} <= set(tf.io.gfile.listdir(remote))
    assert load_metrics(remote).value.tolist() == [0.75]
    tf.io.gfile.rmtree(remote)


def test_a_folder_with_no_evaluation(tmp_path):
    with pytest.raises(BridgeError, match="does not exist"):
        load_metrics(tmp_path / "typo")
    with pytest.raises(BridgeError, match="none of TFMA's files"):
        write_report(tmp_path)
    assert not list(tmp_path.iterdir())


def test_results_json_is_not_believed_once_tfma_has_written_again(small):
    write_report(small)
    write(small, {OVERALL: {"accuracy": 0.25}})
    assert load_metrics(small).value.tolist() == [0.25]


def test_results_under_their_first_name_are_enough_for_a_report_and_get_the_new_one(tmp_path):
    shutil.copy(FIXTURE / "metrics.json", tmp_path)
    assert "region=N" in Path(write_report(tmp_path)).read_text(encoding="utf-8")
    assert {each.name for each in tmp_path.iterdir()} == {"results.json", "report.html"}
    assert Evaluation.load(tmp_path).content == Evaluation.load(FIXTURE).content


def test_a_users_own_metrics_json_is_left_alone(small):
    (small / "metrics.json").write_text("mine")
    write_report(small)
    layout.clear_evaluation(str(small))
    assert (small / "metrics.json").read_text() == "mine"


def test_tfmas_loader_opens_the_folder_with_no_format_given(tmp_path):
    write_report(write(tmp_path, {OVERALL: {"accuracy": 0.25}}))
    assert len(tfma.load_eval_result(str(tmp_path), output_file_format=None).slicing_metrics) == 1


def test_a_missing_or_cut_shard_is_an_error(small):
    (small / SHARD).write_bytes((small / SHARD).read_bytes()[:-3])
    with pytest.raises(BridgeError, match="is damaged"):
        load_metrics(small)
    (small / SHARD).rename(small / "metrics-00000-of-00002.tfrecord")
    with pytest.raises(BridgeError, match="not one whole set"):
        load_metrics(small)


@pytest.mark.parametrize("disabled", [["eval_config.json"], [SHARD, "validations.tfrecord"]])
def test_disabled_outputs(small, disabled):
    for name in disabled:
        (small / name).unlink()
    write_report(small)
    assert len(load_metrics(small)) == (SHARD not in disabled)
    assert Evaluation.load(small).blessed is (None if SHARD in disabled else True)
    assert (small / "results.json").exists()


def test_parquet_output(small):
    records = list(tf.data.TFRecordDataset(str(small / SHARD)).as_numpy_iterator())
    (small / SHARD).unlink()
    pq.write_table(
        pa.table({"serialized_value": records}), small / "metrics-00000-of-00001.parquet"
    )
    assert load_metrics(small).value.tolist() == [0.75]


def test_every_kind_of_value_survives_as_strict_json(tmp_path):
    values = {
        "nan": math.nan,
        "infinite": math.inf,
        "negative": -math.inf,
        "one": np.array([0.5]),
        "matrix": np.array([[1.0, math.nan], [3.0, 4.0]]),
        "nothing": np.zeros([0, 3]),
        "words": np.array(["a", "b"]),
        "binary": b"\xff\x00",
        "json": '{"a": NaN}',
        "unknown": [1, 2],
    }
    odd = (("big", 2**62), ("empty", ""), ("rate", 0.1), ("unset", math.nan))
    write_report(write(tmp_path, {OVERALL: values, odd: values, (("k", "few"),): HIDDEN}))
    json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    frame = load_metrics(tmp_path)
    assert set(frame.slice) == {"Overall", f'big={2**62}, empty="", rate=0.1, unset=nan'}
    rows = frame[frame.slice == "Overall"].set_index("metric")
    assert rows.value[["infinite", "negative", "one"]].tolist() == [math.inf, -math.inf, 0.5]
    assert math.isnan(rows.value["nan"])
    assert rows.data[["matrix", "words", "binary", "unknown"]].tolist() == [
        [[1.0, None], [3.0, 4.0]],
        ["a", "b"],
        "\\xff\x00",
        "[1, 2]",
    ]


def test_metrics_stored_by_name_alone(small):
    message = tfma.MetricsForSlice(slice_key={})
    for name, value in {"value": 0.5, "lower_bound": 0.4, "upper_bound": 0.6}.items():
        getattr(message.metrics["auc"].bounded_value, name).value = value
    write_records(small / SHARD, [message])
    row = load_metrics(small).iloc[0]
    assert (row.metric, row.value, row.lower, row.upper) == ("auc", 0.5, 0.4, 0.6)


def test_variants_of_one_metric_get_rows_of_their_own(tmp_path):
    micro = AggregationType(micro_average=True)
    keys = [
        Key("recall", example_weighted=True),
        Key("recall", example_weighted=False),
        Key("recall", aggregation_type=micro),
        Key("recall", sub_key=tfma.metrics.SubKey(k=2)),
        Key("recall", sub_key=tfma.metrics.SubKey(class_id=1)),
    ]
    details = details_of(class_table(["cat", "dog"]))
    message = tfma.MetricsForSlice(slice_key={})
    for key in keys:
        message.metric_keys_and_values.add(key=key.to_proto(), value={"double_value": {}})
    write_records(write(tmp_path, {}, details=details) / SHARD, [message])
    frame = load_metrics(tmp_path)[:5]
    assert list(zip(frame.metric, frame.class_name, strict=True)) == [
        ("recall[weighted]", None),
        ("recall[unweighted]", None),
        ("recall[micro_average]", None),
        ("recall[k=2]", None),
        ("recall", "dog"),
    ]


def test_classes_are_compared_by_name_when_the_baseline_has_other_ids(tmp_path):
    details = details_of(class_table(["dog", "cat"]), class_table(["cat", "dog"]))
    frame = load_metrics(write(tmp_path, {OVERALL: {"accuracy": (1.0, 1.0)}}, details=details))
    recall = frame.query("metric == 'per_class_report.recall' and not is_baseline")
    assert dict(zip(recall.class_name, recall.change, strict=True)) == {"dog": -0.1, "cat": 0.1}
