"""Parquet stays in columns, and gives what the equal Examples would."""

import contextlib
import io
import logging

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from pyarrow import parquet

from tests.evaluation.tables.churn import assert_binary, customers, numbers_of
from tfx_bridge import evaluate, storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.output import progress
from tfx_bridge.examples import parquet as reader
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.examples.table_rows import TableRows

pytestmark = pytest.mark.portable
ROWS = customers()


@pytest.mark.parametrize("seed", range(4))
def test_columns_are_parsed_as_their_examples_are(seed):
    random = np.random.default_rng(seed)

    def cells(make, length):
        return [
            None if random.random() < 0.3 else [make() for _ in range(length())] for _ in range(40)
        ]

    kinds = {tf.int64: lambda: int(random.integers(9)), tf.string: lambda: "é" * random.integers(3)}
    kinds[tf.float32] = lambda: float(np.float32(random.normal()))
    for dtype, make in kinds.items():
        pairs, default = cells(make, lambda: 2), [make(), make()]
        table = {"one": [each and each[0] for each in pairs], "pair": pairs}
        table["list"] = cells(make, lambda: random.integers(4))
        rows = TableRows(pa.table(table), np.arange(40))[5:]
        for specs in (
            dict.fromkeys([*table, "absent"], tf.io.VarLenFeature(dtype)),
            {
                "list": tf.io.RaggedFeature(dtype),
                "one": tf.io.FixedLenFeature([], dtype, default[0]),
            },
            {"pair": tf.io.FixedLenFeature([2, 1], dtype, np.reshape(default, (2, 1)).tolist())},
        ):
            found = (rows.parse(specs), tf.io.parse_example(rows.serialized(), specs))
            own, theirs = (tf.nest.flatten(each, expand_composites=True) for each in found)
            assert [t.numpy().tolist() for t in own] == [t.numpy().tolist() for t in theirs]


def test_what_spark_writes(tmp_path):
    rows = ROWS.assign(
        plan=ROWS.plan.replace({"plus": "a/b"}).mask(ROWS.age < 25), day=ROWS.age % 2
    )
    for (day, plan), part in rows.fillna("__HIVE_DEFAULT_PARTITION__").groupby(["day", "plan"]):
        (folder := tmp_path / f"rows/day={day}/plan={plan.replace('/', '%2F')}").mkdir(parents=True)
        part.drop(columns=["day", "plan"]).to_parquet(folder / "part-00000.snappy.parquet")
        (folder / ".part-00000.snappy.parquet.crc").write_bytes(b"crc")
    (tmp_path / "rows/_SUCCESS").touch()
    for data in (tmp_path / "rows", f"{tmp_path}/rows/*"):
        found = evaluate(
            data, "churned", prediction="score", slices=["plan", "day"], output=tmp_path / "e"
        )
        assert_binary(found.overall(), rows.churned, rows.score)
        assert found.content["notes"] == []
    for name, chosen in [("day=1", rows.day == 1), ("plan=a/b", rows.plan == "a/b")]:
        assert numbers_of(found, name)["example_count"] == chosen.sum()
    assert numbers_of(found, "plan=<missing>")["example_count"] == rows.plan.isna().sum()
    (tmp_path / "rows/_delta_log").mkdir()
    with pytest.raises(BridgeError, match="Delta table"):
        evaluate(tmp_path / "rows", "churned", prediction="score", output=tmp_path / "e")


def test_files_may_differ_in_their_columns_and_types(tmp_path):
    ROWS[:300].drop(columns="plan").to_parquet(tmp_path / "a.parquet")
    ROWS[:0].to_parquet(tmp_path / "b.parquet")
    ROWS[300:].astype({"calls": float}).to_parquet(tmp_path / "c.parquet", write_statistics=False)
    data, slices = f"{tmp_path}/*.parquet", ["plan", "calls"]
    found = evaluate(data, "churned", prediction="score", slices=slices, output=tmp_path / "e")
    assert numbers_of(found, "plan=<missing>")["example_count"] == 300
    assert numbers_of(found, "calls=2.0")["example_count"] == (ROWS.calls == 2).sum()


def test_only_the_needed_columns_are_read_but_the_worst_rows_are_whole(tmp_path, monkeypatch):
    ROWS.to_parquet(tmp_path / "rows", row_group_size=100)
    asked, batches = [], reader._batches
    monkeypatch.setattr(reader, "BATCH_ROWS", 100)
    monkeypatch.setattr(reader, "_batches", lambda *args: asked.append(args[1:]) or batches(*args))
    found = evaluate(
        tmp_path / "rows", "churned", prediction="score", output=tmp_path / "e", worst_examples=1
    )
    place = (ROWS.churned - ROWS.score).abs().idxmax()
    *_, last_scored, worst = asked
    assert (set(last_scored[1]), worst[0].first) == ({"churned", "score"}, place // 100 * 100)
    row = found.worst_examples().iloc[0]
    assert row["place"] == place
    assert row["features"] == ROWS.iloc[place].to_dict()


@pytest.mark.parametrize(
    "intervals", [{}, {"thresholds_on": "interval"}], ids=["plain", "intervals"]
)
def test_workers_share_a_file_by_row_group(tmp_path, monkeypatch, intervals):
    ROWS.to_parquet(path := tmp_path / "rows", row_group_size=50)
    monkeypatch.setattr(reader, "BATCH_ROWS", 100)
    assert [part.row_groups for *_, part in ExampleSource.of([str(path)]).shares()][-2:] == [
        [8, 9],
        [10, 11],
    ]
    workers = ["--runner=FnApiRunner", "--direct_num_workers=2", "--sdk_container_image=unused"]
    arguments = {"prediction": "score", "slices": ["plan"], "output": tmp_path / "e", **intervals}
    here, there = (
        evaluate(path, "churned", beam_args=each, **arguments)
        .frame(per_class=False)
        .set_index(["slice", "metric"])
        for each in ((), workers)
    )
    columns = ["value", "lower", "upper"]
    np.testing.assert_allclose(there.loc[here.index, columns], here[columns])


def test_a_remote_row_group_is_read_from_front_to_back(tmp_path, monkeypatch):
    random, reads = np.random.default_rng(0), []
    table = pa.table({name: random.random(400_000) for name in "abc"})
    parquet.write_table(table, tmp_path / "rows", row_group_size=len(table))
    tf.io.gfile.copy(tmp_path / "rows", "ram://parquet/rows", overwrite=True)

    class Recorded(io.BytesIO):
        def read(self, size=-1):
            reads.extend([self.tell()] * (size > 2**17))
            return super().read(size)

    monkeypatch.setattr(storage, "open_bytes", lambda _: Recorded((tmp_path / "rows").read_bytes()))
    source = ExampleSource(["ram://parquet/rows"], reader.Parquet())
    assert sum(map(len, source.blocks(1000))) == len(table)
    assert (len(reads), reads) == (3, sorted(reads))


@pytest.mark.parametrize("where", ["terminal", "notebook", "file"])
def test_a_long_run_shows_its_progress(tmp_path, monkeypatch, caplog, where):
    module = "ipykernel.iostream" if where == "notebook" else "io"
    stream = type(
        "Stream", (io.StringIO,), {"__module__": module, "isatty": lambda _: where == "terminal"}
    )()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with contextlib.redirect_stderr(stream), caplog.at_level(logging.INFO, "tfx_bridge.evaluation"):
        evaluate(ROWS, "churned", prediction="score", output=tmp_path)
    assert ("/600" in stream.getvalue()) == (where != "file")
    assert "Scored 600 of 600 rows" in caplog.text
