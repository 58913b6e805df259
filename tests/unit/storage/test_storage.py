"""Paths, files and versioned JSON, on a disk and on a file system that keeps "//"."""

import uuid

import pytest

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage import formats

FORMATS = [each for each in vars(formats).values() if isinstance(each, formats.Format)]


@pytest.fixture(params=["disk", "disk/", "ram", "ram/"])
def folder(request, tmp_path):
    root = f"{tmp_path}/run[1]" if "disk" in request.param else f"ram://{uuid.uuid4().hex}"
    return root + "/" * request.param.endswith("/")


def test_what_is_written_is_listed_copied_and_removed(folder):
    for name in ("b", "a", ".hidden", "inner/c"):
        storage.write(storage.join(folder, "first", name), name.encode())
    copy = storage.join(folder, "second")
    storage.copy_folder(storage.join(folder, "first"), copy)
    assert list(map(storage.read, storage.files_in(copy))) == [b"a", b"b"]
    assert storage.size(storage.join(storage.location(folder), "second/inner/c")) == 7
    storage.remove(storage.join(copy, "a"))
    assert storage.names_in(copy) == [".hidden", "b", "inner"]
    assert storage.size(storage.join(copy, "a")) is None


@pytest.mark.parametrize("stored", FORMATS, ids=lambda each: each.name)
def test_each_format_opens_and_refuses_a_newer_or_damaged_file(tmp_path, stored):
    folder, fields = str(tmp_path), dict.fromkeys(stored.required, "é")
    stored.write(folder, fields)
    assert stored.read(folder) == {stored.version_field: stored.version, **fields}
    stored.write(folder, {stored.version_field: stored.version + 1})
    with pytest.raises(BridgeError, match=f"format version {stored.version + 1}"):
        stored.read(folder)
    storage.write(stored.path(folder), b"[")
    with pytest.raises(BridgeError, match="is damaged"):
        stored.read(folder)


def test_a_path_follows_its_folder_only_to_where_something_is(tmp_path):
    (tmp_path / "Transform/1").mkdir(parents=True)
    move = {"old": "gs://bucket/root/Bridge/2", "new": f"{tmp_path}/Bridge/2"}
    assert storage.follow_move("gs://bucket/root/Transform/1", **move) == f"{tmp_path}/Transform/1"
    for path in ("gs://bucket/root/Transform/9", "gs://other/Transform/1", "/elsewhere/1"):
        assert storage.follow_move(path, **move) == path
