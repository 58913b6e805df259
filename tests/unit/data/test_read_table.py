import csv
import io
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tfx_bridge.data import read_table, text_file
from tfx_bridge.data.tables import csv_file, frames, number_columns
from tfx_bridge.errors import BridgeError

pytestmark = pytest.mark.portable

CLEAN = "label,score,region\n1,0.25,Zürich\n0,1e-05,\n1,0.123,NA\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_table(str(tmp_path / "t.csv"), **options)

    return read


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def test_a_clean_file_gives_its_values_and_no_note(read):
    frame = read(CLEAN)
    expected = {"label": [1, 0, 1], "score": [0.25, 1e-5, 0.123], "region": ["Zürich", None, "NA"]}
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected), check_index_type=True)
    assert frame.attrs == {"notes": []}


@pytest.mark.parametrize("label", [None, "label"])
@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), "was read as utf-16"),
        ("Scores, May\n\n" + CLEAN.replace(",", ";").replace(".", ","), "header is on line 3"),
        (CLEAN.replace("region\n", "region\n-,(share),\n"), "Line 2 is a row of units"),
        (",,May\n" + CLEAN, "header is on line 2"),
        (CLEAN + "Total,0.37301,\n,,\n", "Line 5 is a total"),
        (CLEAN.replace("\n", "," * 997 + "\n")[:-1] + "x", "Column 1000 has no name"),
        (CLEAN + "label,score,region\n", "Repeats of the header"),
        ("".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.split())), "Column 1 has no"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_what_is_around_the_table_is_left_out_and_logged(read, caplog, content, note, label):
    frame = read(content, label=label)
    pd.testing.assert_frame_equal(frame, read(CLEAN))
    assert [note in each for each in frame.attrs["notes"]] == [True]
    assert caplog.messages == frame.attrs["notes"]


@pytest.mark.parametrize(
    ("cells", "dtype", "values", "note"),
    [
        (["9007199254740993", "-9007199254740995"], "int64", [2**53 + 1, -(2**53) - 3], ""),
        (["9007199254740993", ""], "Int64", [2**53 + 1, None], ""),
        (["1", "9" * 20], "object", ["1", "9" * 20], "do not fit in 64 bits"),
        (["007", "12", "0"], "object", ["007", "12", "0"], ""),
        (["1,200", "1,000,000", "(5)"], "int64", [1200, 10**6, -5], ""),
        (["1.0", "0.0"], "float64", [1, 0], ""),
        (["1e3", "2"], "float64", [1000, 2], ""),
        (["100%", "0%"], "float64", [1, 0], "numbers in '%'"),
        (["5 kg", "7 kg"], "int64", [5, 7], "numbers in 'kg': '5 kg' is read as 5"),
        (["0.5", "#DIV/0!", "NA"], "float64", [0.5, None, None], "missing: 2, the first on line 3"),
        (["-inf", "0.5"], "float64", [-np.inf, 0.5], ""),
        (["-Infinity", "∞", "1e300"], "float64", [-np.inf, np.inf, 1e300], ""),
        (["TRUE", "false"], "bool", [True, False], ""),
        (["True", ""], "boolean", [True, None], ""),
        (["true", "maybe"], "object", ["true", "maybe"], ""),
        (["1", "2", "0x1F"], "object", ["1", "2", "0x1F"], "text, because of cells like '0x1F'"),
        (["2024-01-31", "None"], "object", ["2024-01-31", "None"], ""),
        ([" a  b ", "two\nlines"], "object", ["a  b", "two\nlines"], ""),
        (["", ""], "float64", [None, None], ""),
    ],
)
def test_types(read, cells, dtype, values, note):
    frame = read(written([("x", "y"), *((cell, "a") for cell in cells)]))
    assert frame.x.dtype == dtype
    assert [None if pd.isna(each) else each for each in frame.x.tolist()] == values
    assert [note in each for each in frame.attrs["notes"]] == [True] * bool(note)


@pytest.mark.parametrize("sign", ["", "+"])
def test_floats_come_back_to_the_last_bit(read, sign):
    rng = random.Random(0)
    values = [rng.random() * 10 ** rng.randint(-300, 300) for _ in range(500)]
    assert read("x\n" + "".join(f"{sign}{each!r}\n" for each in values)).x.tolist() == values


def test_the_label_is_spelled_as_given(read):
    assert list(read(CLEAN, label="LABEL")) == ["LABEL", "score", "region"]


def test_a_series_and_columns_named_by_numbers(read):
    assert read(",score\n0,0.5\n1,0.7\n").to_dict("list") == {"score": [0.5, 0.7]}
    assert list(read("y,0,1\n1,0.2,0.8\n")) == ["y", "0", "1"]
    assert list(read("y,0,1\ncat,0.2,0.8\n", label="y")) == ["y", "0", "1"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1,0.5,a\n0,0.7,b\n", {}, "no header: line 1"),
        ("0.5\n0.7\n", {}, "no header: line 1"),
        (",,\n,,\n", {}, "is empty"),
        ("a,b\n", {}, "header but no rows"),
        ("a,b\n1,2\n3\n" + "4,5\n" * 200, {}, "line 3: the row has 1 cells"),
        ("a,b\n" + "1,2\n" * 200 + "3\n" * 200, {}, "line 202: the row has 1 cells"),
        ('a,b\n1,"\n2,"\n3,x\n', {}, "line 2: a quote opens"),
        ('a,b\n1,"1,200"\n', {}, "line 2, column 'b'.*ambiguous.*--decimal.*decimal="),
        (CLEAN, {"decimal": "comma"}, "line 2, column 'score': '0.25' does not fit"),
        (CLEAN, {"decimal": ","}, 'must be "point" or "comma"'),
        (CLEAN, {"label": "labels"}, "no column 'labels'.*--label.*label=.*mean 'label'"),
        (CLEAN, {"label": 0}, "must be the name of a column"),
        (",".join(f"c{i}" for i in range(2001)), {}, "2,001 columns, and the limit is 2,000"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_is_refused_with_its_cause(read, content, options, message):
    with pytest.raises(BridgeError, match=message):
        read(content, **options)


def test_files_past_the_limits_are_refused(tmp_path, read, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(frames.LIMITS.file_bytes + 1)
    with pytest.raises(BridgeError, match="limit of 1,024 MiB"):
        read_table(tmp_path / "huge.csv")
    monkeypatch.setattr(text_file, "MAX_LINES", 4)
    assert len(read(CLEAN)) == 3
    with pytest.raises(BridgeError, match="more lines than the limit of 4"):
        read(CLEAN + "1,1,a\n")


KINDS = [
    ["0", "12", "-3", "-0", "007", "9007199254740993"],
    ["0.5", "1.234", "1e-05", "1.", ".5", "-inf", "12", "1,234.5", "1E400"],
    ["0,5", "1,234", "1.234", "1.234,5", "7"],
    ["1,234", "1.234", "5"],
    ["$5", "45%", "3 kg", "+1", "(2)", "1 200", "8", "Inf", "1e5x", "1e5"],
    ["a", "inf", "id7", "2024-01-02", "é b", 'a "b"', "x\ny", "1,2\n3,4\n5,6", "a;b|c\td", "c0"],
]
ODD = ["", "", "NA", "#N/A", " 4 ", "\xa05\u2003", "\x1c6\x85", "Total", "true", '"']


def random_table(rng):
    kinds = [
        rng.sample(kind, rng.randint(1, 3)) for kind in rng.choices(KINDS, k=rng.randint(1, 3))
    ]
    rows = [[f"c{at}" for at in range(len(kinds))]]
    for _ in range(rng.randint(1, 8)):
        rows.append([rng.choice(ODD if rng.random() < 0.1 else kind) for kind in kinds])
    separator = rng.choice(",;\t|")
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    lines = written(rows, delimiter=separator, quoting=quoting).splitlines()
    if rng.random() < 0.4:
        extra = ["", " ", separator * (len(kinds) - 1), lines[0], lines[-1] + separator, "note"]
        lines.insert(rng.randint(0, len(lines)), rng.choice(extra))
    return "\n".join(lines)


def test_the_bulk_and_the_careful_reading_agree(read, monkeypatch):
    def outcome(content, decimal):
        try:
            frame = read(content, decimal=decimal, encoding="utf-8")
        except BridgeError as error:
            return str(error)
        return repr(frame.to_dict("list")), list(map(str, frame.dtypes)), frame.attrs

    rng = random.Random(0)
    cases = [(random_table(rng), rng.choice([None, None, "point", "comma"])) for _ in range(80)]
    in_bulk = [outcome(*case) for case in cases]
    monkeypatch.setattr(csv_file, "are_plain", lambda lines, *_: np.zeros(len(lines), bool))
    monkeypatch.setattr(number_columns, "_plain_readings", lambda _: None)
    monkeypatch.setattr(number_columns, "_SURELY_TEXT", "^$")

    assert sum(isinstance(each, tuple) for each in in_bulk) > len(cases) / 2
    for case, expected in zip(cases, in_bulk, strict=True):
        assert outcome(*case) == expected, case


def test_reading_needs_neither_tensorflow_nor_tfx():
    code = "from tfx_bridge.data import read_table; import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pandas", "tensorflow", "tfx"} & set(modules) == {"pandas"}
