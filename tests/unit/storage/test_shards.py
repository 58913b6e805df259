import gzip
import struct

import pytest

from tfx_bridge.storage.shards import shard_problem


def rows(*contents):
    return b"".join(struct.pack("<Q4x", len(each)) + each + bytes(4) for each in contents)


A, B, ONE = rows(b"a", b"b"), rows(b"a", b"c"), rows(b"a")
SET = {"x-00000-of-00002.gz": gzip.compress(A), "x-00001-of-00002.gz": gzip.compress(B)}


def problem(folder, files, **arguments):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return shard_problem([str(folder / name) for name in files], **arguments)


@pytest.mark.parametrize(
    "files",
    [
        {},
        SET,
        {**SET, ".DS_Store": b"other"},
        {"x-0-of-2": A, "x-1-of-2": A},
        {"x-1-of-2": A, "x-2-of-2": B},
        {"a": A, "b": B, "empty": gzip.compress(b""), "void": gzip.compress(b"")},
        {"part-9": ONE, "part-10": ONE},
    ],
)
def test_whole_folders_pass(tmp_path, files):
    assert problem(tmp_path, files, one_writer=True) is None


@pytest.mark.parametrize(
    "name",
    ["copy", ".copy", "x-00000-of-00002.gz.bak", "y-00000-of-00001.gz", "x-00002-of-00002.gz"],
)
@pytest.mark.parametrize("content", [A, gzip.compress(A, 1)], ids=["plain", "gzip"])
def test_a_copy_is_named_whatever_its_name_and_compression(tmp_path, name, content):
    assert name in problem(tmp_path, {**SET, name: content})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x-00000-of-00003.gz": A, "x-00002-of-00003.gz": B}, "x-00001-of-00003.gz is missing"),
        ({"x-00001-of-00002.gz": A}, "x-00000-of-00002.gz is missing"),
        ({**SET, "x-00000-of-00001.gz": ONE}, "is a stray"),
        ({"data-0": A, "data-1": A}, "data-1 holds the same rows as data-0"),
        ({"data": ONE, "data copy": ONE}, "data copy holds the same rows"),
    ],
)
def test_gaps_leftovers_and_copies(tmp_path, files, message):
    assert message in problem(tmp_path, files)


def test_other_rows_are_strays_only_where_one_component_wrote(tmp_path):
    files = {**SET, "more": ONE}
    assert problem(tmp_path, files) is None
    assert "more is a stray" in problem(tmp_path, files, one_writer=True)


def test_a_shard_that_is_only_left_out_is_not_missing(tmp_path):
    problem(tmp_path, SET)
    assert shard_problem([str(tmp_path / "x-00001-of-00002.gz")]) is None
