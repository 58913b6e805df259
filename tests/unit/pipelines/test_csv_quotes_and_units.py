"""Files that are valid CSV, but would lose rows or give wrong numbers if read plainly."""

import pytest

from tests.unit.pipelines.test_csv_files import (
    CELLS,
    CLEAN,
    HEADER,
    LINES,
    all_rows,
    read,
    two_columns,
    written,
)
from tfx_bridge.errors import BridgeError


def with_islands(islands, separator):
    """The clean table with these cells typed as they are, by line."""
    rows = (
        [*row[:2], islands.get(line, row[2]), row[3]] for line, row in enumerate(CELLS, start=1)
    )
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("last", [6, 15])
@pytest.mark.parametrize(("opening", "closing"), [('"', '"'), ('"Dream', '12"'), ('"', 'pipe 3"')])
def test_stray_quotes_that_join_rows_are_refused(tmp_path, opening, closing, last, separator):
    content = with_islands({5: opening, last: closing}, separator)
    with pytest.raises(BridgeError, match=f"line 5: a quote .* ends on line {last},.*ditto"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (CLEAN + '1,2,Dream,"\n3,4,Dream,"\n', 202),
        (CLEAN + '",",",Gentoo\n",",",Gentoo\n', 202),
        (CLEAN + '"1,5",2,"Dream,Gentoo\n3,4,5","Gentoo"\n', 202),
        (CLEAN + '"1,2,Dream,Gentoo\n3,4,Dream,Gentoo"\n', 202),
        ('species,"x\na,1\nb,2"\n' + "a,1\nb,2\n" * 20, 1),
    ],
    ids=["labels", "three dittos", "beside quoted cells", "as a footer", "from the header"],
)
def test_stray_quotes_are_refused_anywhere(tmp_path, content, line):
    with pytest.raises(BridgeError, match=f"line {line}: a quote opens"):
        read(tmp_path, content)


@pytest.mark.parametrize("order", [1, -1])
def test_real_cells_of_several_lines_and_inch_marks_are_text(tmp_path, order):
    texts = ["one\ntwo", "well, yes\nand, no", "\nstarts, low\n", 'a 12"\nor, 3"', '"']
    rows = [("x", "species"), *((text, label) for text in texts for label in "ab" * 5)]
    bare = '12" pipe,a\n' if order == 1 else 'a,12" pipe\n'
    data = read(tmp_path, written(row[::order] for row in rows) + bare)

    assert len(all_rows(data)) == 51
    assert {row["x"] for row in all_rows(data)} == {
        *(" ".join(text.split()) for text in texts),
        '12" pipe',
    }
    assert "are read as one row" in data.notes[0]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        *[("{}k", "900"), ("{}", "69k"), ("{}k", "1.2M"), ("${}k", "$900"), ("${}", "$69k")],
        *[("{} kg", "900"), ("{} kg", "900 g"), ("{}%", "45"), ("{}", "45%"), ("${}", "45%")],
    ],
)
def test_a_unit_that_only_some_cells_have_is_never_dropped(tmp_path, usual, odd):
    cells = [usual.format(number) for number in range(50, 80)]
    many = two_columns([*cells, odd], ",")
    try:
        assert odd in {row["x"] for row in all_rows(read(tmp_path, many))}
    except BridgeError as error:
        assert f"line 602, column 'x': {odd!r} is not a number" in str(error)
    few = read(tmp_path, two_columns([*cells[:3], odd], ","))
    assert {row["x"] for row in all_rows(few)} == {*cells[:3], odd}


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["69k", "70k", "71k", "0", "n/a"], {69, 70, 71, 0, None}, ""),
        (["45%", "150%", "0"], {0.45, 1.5, 0}, ""),
        (["45%", "20%", "0.5"], {0.45, 0.2, 0.5}, "'0.5' has no sign, and is read as a share"),
        (["$5", "$6", "8"], {5, 6, 8}, "'8' has no sign, and is read in the same currency"),
    ],
)
def test_units_that_leave_no_doubt_are_read(tmp_path, cells, values, note):
    data = read(tmp_path, two_columns(cells, ","))
    assert {row.get("x") for row in all_rows(data)} == values
    assert [note in each for each in data.notes] == [True] * bool(note)


def test_rows_above_the_header_and_its_repeats_are_reported(tmp_path):
    assert read(tmp_path, LINES[0] + CLEAN + HEADER + LINES[1]).notes == (
        "The header is on line 2, and what is above it is left out.",
        "Repeats of the header are left out: 1, the first on line 203.",
    )
