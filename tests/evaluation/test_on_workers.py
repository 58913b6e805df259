"""What is shuffled and written when several workers evaluate, beside one process."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma

from benchmarks.shuffles import watched_shuffles
from tfx_bridge import evaluate, fan_in
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.evaluation.output import copies, parts, stages
from tfx_bridge.examples.source import ExampleSource

WORKERS = ["--runner=FnApiRunner", "--direct_num_workers=2", "--sdk_container_image=unused"]
ROWS = 2400
METRICS = [{"class_name": name} for name in ("AUC", "BinaryCrossentropy", "CalibrationPlot")]


def frame(rows=ROWS, digits=1):
    """Most rows have many copies."""
    random = np.random.default_rng(0)
    p = random.uniform(0.1, 0.9, rows).round(digits)
    return pd.DataFrame({"p": p, "y": (random.random(rows) < p) * 1, "g": np.arange(rows) % 3})


def records(folder, table, files):
    folder.mkdir()
    for index in range(files):
        with tf.io.TFRecordWriter(str(folder / f"{index}.gz"), "GZIP") as file:
            for p, y, g in table[index::files].itertuples(index=False):
                example = tf.train.Example()
                example.features.feature["p"].float_list.value.append(p)
                example.features.feature["y"].int64_list.value.append(y)
                example.features.feature["g"].int64_list.value.append(g)
                file.write(example.SerializeToString(deterministic=True))
    return str(folder)


def run(data, specs=({"metrics": METRICS},), intervals=False, **options):
    config = config_pb2.EvalConfig(
        metrics_specs=specs, options={"compute_confidence_intervals": {"value": intervals}}
    )
    return evaluate(data, "y", prediction="p", slices=["g"], eval_config=config, **options)


def assert_same(first, second):
    frames = (each.frame().sort_values(["slice", "metric"]) for each in (first, second))
    pd.testing.assert_frame_equal(*(each.reset_index(drop=True) for each in frames), rtol=1e-9)


@pytest.mark.parametrize("intervals", [False, True])
@pytest.mark.parametrize("files", [1, 12])
def test_records_are_shuffled_only_if_the_files_are_few(tmp_path, monkeypatch, files, intervals):
    monkeypatch.setattr(copies, "_ROWS_A_KEY", 500)
    data = records(tmp_path / "rows", frame(), files)
    with watched_shuffles() as seen:
        on_workers = run(data, intervals=intervals, beam_args=WORKERS)
    assert_same(on_workers, run(data, intervals=intervals))
    assert on_workers.frame().lower.notna().any() == intervals
    of_records = sum(seen[step].total for step in ("Spread", "Copies/Join"))
    assert (of_records > 20 * ROWS) == (files == 1)


def test_no_key_takes_every_bundle_or_every_copy_of_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(fan_in, "FAN_IN", 2)
    data = records(tmp_path / "rows", frame(digits=0).assign(p=0.5), 16)
    with watched_shuffles() as seen:
        on_workers = run(data, intervals=True, beam_args=WORKERS)
    assert_same(on_workers, run(data, intervals=True))
    for step in ("MergeBySlice", "MergeCollected"):
        assert seen[step].largest_key <= 12 * seen[step].largest_element
    assert seen["Copies/GroupDigests"].total < 2 * ROWS


def test_queries_get_more_buckets_as_they_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "_MOST_BUCKET_ROWS", 400)
    specs, largest = [{"query_key": "q", "metrics": [{"class_name": "MinLabelPosition"}]}], []
    for rows in (ROWS, 4 * ROWS):
        table = frame(rows, digits=9).assign(q=np.arange(rows) % (rows // 4))
        with watched_shuffles() as seen:
            on_workers = run(table, specs, beam_args=WORKERS)
        assert seen["GroupQueries"].keys == 1 + rows // 400
        largest.append(seen["GroupQueries"].largest_key)
    assert largest[1] < 3 * largest[0]
    monkeypatch.undo()
    assert_same(on_workers, run(table, specs))


def test_the_rows_of_compressed_files_are_estimated(tmp_path):
    data = records(tmp_path / "rows", frame(digits=9), 3)
    source = ExampleSource(tf.io.gfile.glob(f"{data}/*"))
    assert all(ROWS / 6 < rows < ROWS / 1.5 for _, rows in source.sized_shares())


def test_shards_open_in_tfma_and_a_lost_workers_part_is_left_out(tmp_path, monkeypatch):
    expected, write = run(frame()), stages.Stages.write_slice

    def also_by_a_lost_worker(self, part, *sliced):
        write(self, lost := parts.Part(self.output.waiting), *sliced)
        lost.close()
        write(self, part, *sliced)

    monkeypatch.setattr(parts, "_SHARD_BYTES", 1)
    monkeypatch.setattr(stages.Stages, "write_slice", also_by_a_lost_worker)
    assert_same(run(frame(), output=tmp_path), expected)
    assert len(list(tmp_path.glob("plots-*-of-00004.tfrecord"))) == 4
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]
    loaded = tfma.load_eval_result(str(tmp_path))
    assert len(loaded.slicing_metrics) == len(loaded.plots) == 4
