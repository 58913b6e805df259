import csv
import io
import random
import unicodedata

import pytest

from tests.pipelines import samples
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.classifier.data import read_rows

CLEAN = samples.table()
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
CELLS = list(csv.reader(io.StringIO(CLEAN)))
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def with_mass(spell, **dialect):
    rows = ([bill, spell(float(mass)), *rest] for bill, mass, *rest in CELLS[1:])
    return written([CELLS[0], *rows], **dialect)


SAVED_AS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "excel unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "european excel": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "bars": CLEAN.replace(",", "|"),
    "all quoted": written(CELLS, quoting=csv.QUOTE_ALL),
    "quoted decimal commas": written([cell.replace(".", ",") for cell in row] for row in CELLS),
    "spaces around cells": CLEAN.replace(",", " , "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + ",,,\n  \n",
    "a title": "Penguins, by species; 2024\n\n" + CLEAN,
    "a padded title that is the label's name": "species,,,\n,,,\n" + CLEAN,
    "export details": "Target,species\nRows,200\n" + CLEAN,
    "a title with commas above semicolons": "Size, mass, species\n" + EUROPEAN,
    "a separator line": "sep=;\n" + EUROPEAN,
    "a row of units": HEADER + "mm,g,,\n" + BODY,
    "a total and a footer": CLEAN + "Total,812345.5,,200\nSource: our survey\n",
    "two exports joined": HEADER + "".join(LINES[:90]) + "\ufeff" + HEADER + "".join(LINES[90:]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "a pandas index": written([index or "", *row] for index, row in enumerate(CELLS)),
    "row numbers": written([index or "id", *row] for index, row in enumerate(CELLS)),
    "names": written([f"bird #{index}", *row] for index, row in enumerate(CELLS)),
    "capital header": HEADER.upper() + BODY,
    "columns reversed": written(row[::-1] for row in CELLS),
    "rows reversed": HEADER + "".join(LINES[::-1]),
    "n/a for empty numbers": CLEAN.replace("\n,", "\nN/A,"),
    "thousands commas": with_mass(lambda mass: f"{mass:,.2f}"),
    "thousands points": with_mass(lambda m: f"{m:_.2f}".replace(".", ",").replace("_", ".")),
    "thousands spaces": with_mass(lambda mass: f"{mass:,.2f}".replace(",", "\u202f")),
    "units in cells": with_mass(lambda mass: f"{mass} g"),
    "currency": with_mass(lambda mass: f"${mass:,.2f}"),
    "one label mistyped": CLEAN.replace("Gentoo", "gentoo.", 1),
}

REFUSED = {
    "header only": (HEADER, "header but no rows"),
    "too few rows": (HEADER + "".join(LINES[:12]), "too small to split.* 12 rows"),
    "no such label": (CLEAN.replace("species", "specie"), "no column 'species'.*mean 'specie'"),
    "no such label, under a title": ("A, b\n" + EUROPEAN.replace("species", "y"), "'mass', 'île'"),
    "one column": ("species\n" + "a\nb\n" * 20, "only one column"),
    "one class": (HEADER + "".join(line for line in LINES if "Adé" in line), "only one class"),
    "a measurement as label": (CLEAN.replace("mass,île,species", "species,île,x"), "too few to"),
    "too many classes": (
        "x,species\n" + "".join(f"1,c{i}\n" for i in range(1001)),
        "limit is 1,000",
    ),
    "too many columns": ("species" + "".join(f",c{i}" for i in range(500)), "limit is 500"),
    "too many rows": ("x,species\n" + "1,a\n" * 250_001, "limit of 250,000"),
    "no feature": ("x,species\n" + ",a\n,b\n" * 20, "no column to learn.*'x' is empty"),
    "duplicate names": (CLEAN.replace("île", "mass"), "2 columns are named 'mass'"),
    "a short row": (HEADER + "1.5,Gentoo\n" + BODY, "line 2: the row has 2 cells"),
    "unquoted decimal commas": (CLEAN.replace(".", ","), "line 2: the row has 6 cells"),
    "an open quote": (HEADER + LINES[0] + '1,2,"Dream,Gentoo\n' + BODY, "line 3: a quote"),
    "a huge cell": (CLEAN + f"1,2,{'x' * 200_000},Gentoo\n", "line 202: .*longer than the limit"),
    "a word among numbers": (
        CLEAN + "40.1,heavy,Dream,Gentoo\n",
        "line 202, column 'mass': 'heavy",
    ),
    "another unit": (with_mass(lambda m: f"{m} g") + "1,4 kg,Dream,Gentoo\n", "'4 kg' is not a"),
    "infinity": (CLEAN + "40.1,inf,Dream,Gentoo\n", "'inf' is infinite"),
    "both decimal marks": (EUROPEAN + "40.1;1;Dream;Gentoo\n", "line 202.*'40.1' does not fit"),
    "a workbook": ("PK\x03\x04...", "Excel"),
}


def read(folder, content, label="species", **options):
    path = folder / "données [2024].csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(path, label, **options)


def all_rows(data):
    return [row for rows in data.records.splits.values() for row in rows]


def two_columns(cells, separator=";"):
    rows = [(cell, label) for cell in cells for label in "ab" * 10]
    return written([("x", "species"), *rows], delimiter=separator)


def test_the_clean_file_gives_its_own_values(tmp_path):
    data = read(tmp_path, CLEAN)

    expected = [
        {"label": species, "mass": float(mass)}
        | ({"bill_length_mm": float(bill)} if bill else {})
        | ({"ile": island} if island else {})
        for bill, mass, island, species in CELLS[1:]
    ]
    assert sorted(all_rows(data), key=lambda r: r["mass"]) == sorted(
        expected, key=lambda r: r["mass"]
    )
    assert data.class_counts("train") == {"Adélie": 91, "Gentoo": 26, "<Chinstrap>": 13}
    assert data.class_counts("eval") == {"Adélie": 28, "Gentoo": 8, "<Chinstrap>": 4}
    assert data.majority_scores() == pytest.approx((0.7, 2 * 28 / (28 + 40) / 3))
    assert (data.slice_features, data.notes) == (("ile",), ())


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_files_records(tmp_path, form):
    assert read(tmp_path, SAVED_AS[form]).records == read(tmp_path, CLEAN).records


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, case):
    content, message = REFUSED[case]
    with pytest.raises(BridgeError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1.234", "2.500"], ",", {1.234, 2.5}),
        (["1,234", "0,500"], ";", {1.234, 0.5}),
        (["1,234", "2,500"], ";", {1.234, 2.5}),
        (["1.234", "2,5"], ";", {1234, 2.5}),
        (["1,234", "1,000,000"], ",", {1234, 1e6}),
        (["(2.5)", "3.5-", "\u22121e2", "50%"], ",", {-2.5, -3.5, -100, 0.5}),
        (["1", "2", "3+"], ",", {"1", "2", "3+"}),
    ],
)
def test_spellings_of_numbers(tmp_path, cells, separator, values):
    assert {row["x"] for row in all_rows(read(tmp_path, two_columns(cells, separator)))} == values


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"),
    [("1.234", ";", 1.234, 1234), ("1,234", ",", 1234, 1.234)],
)
def test_an_ambiguous_number_needs_the_decimal_option(tmp_path, cell, separator, point, comma):
    content = two_columns([cell], separator)
    with pytest.raises(BridgeError, match=f"line 2, column 'x': '{cell}' is ambiguous.*--decimal"):
        read(tmp_path, content)
    assert all_rows(read(tmp_path, content, decimal="point"))[0]["x"] == point
    assert all_rows(read(tmp_path, content, decimal="comma"))[0]["x"] == comma


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["0", "1", "1.0", "NA"], {"0", "1"}),
        (["None", "NA", "Mild"], {"None", "NA", "Mild"}),
        (["a", "A", "1.1", "1.10", "007", "7"], {"a", "A", "1.1", "1.10", "007", "7"}),
        (["species", "two\nlines", 'say "hi", twice'], {"species", "two lines", 'say "hi", twice'}),
    ],
)
def test_class_names(tmp_path, labels, classes):
    content = written([("x", "species"), *((i % 7, label) for i in range(20) for label in labels)])
    assert set(read(tmp_path, content).class_counts("eval")) == classes


def test_whatever_is_left_out_is_reported(tmp_path):
    data = read(tmp_path, CLEAN + "40.5,4000.5,Dream,\n41.5,4100.5,Dream,Emperor\nTotal,1,,\n")

    assert data.class_counts("train")["Emperor"] == 1
    assert len(all_rows(data)) == 201
    assert data.notes == (
        "Line 204 is a total or a footer, and is left out.",
        "Rows with no label are left out: 1, the first on line 202.",
        "Classes with fewer than 5 rows are trained on but not evaluated: 1, such as 'Emperor'.",
    )


def test_awkward_column_names_get_distinct_plain_ones(tmp_path):
    names = ["label", "a b", "a_b", "温度", "湿度", "2nd"]
    rng = random.Random(0)
    rows = [[*(rng.random() for _ in names), "ab"[i % 2]] for i in range(30)]
    data = read(tmp_path, written([[*names, "espèce"], *rows]), label="ESPE\u0300CE")

    assert list(data.features) == names
    assert len({"label", *data.features.values()}) == len(names) + 1
    assert all(key.isascii() and key.isidentifier() for key in data.features.values())


def test_more_rows_keep_the_task_and_most_of_the_split(tmp_path):
    before, after = read(tmp_path, CLEAN), read(tmp_path, samples.table(220))

    assert after.task == before.task
    assert after.records.digest != before.records.digest
    assert not any(row in before.records.splits["train"] for row in after.records.splits["eval"])
    assert read(tmp_path, CLEAN.replace("Gentoo", "King")).task != before.task
    assert read(tmp_path, CLEAN.replace("mass", "weight")).task != before.task


def test_a_table_in_another_code_page(tmp_path):
    text = CLEAN.replace("Gentoo", "Łódź")
    data = read(tmp_path, text.encode("cp1250"), encoding="cp1250")
    assert data.records == read(tmp_path, text).records
    assert "was read as cp1250" in data.notes[0]


def test_the_default_table():
    data = read_rows()
    assert len(data.features) == 30
    assert data.class_counts("eval") == {"benign": 71, "malignant": 42}
