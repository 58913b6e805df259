"""Reads, lists and writes files."""

import contextlib
import hashlib
import os
import types
import uuid
from typing import Any

from tfx_bridge.storage.paths import in_cloud_storage, is_remote, join, parent, scheme_of
from tfx_bridge.storage.stores import require_reachable

_PIECE_BYTES = 4 << 20
# The part of `tf.io.gfile` that reads, without the seconds that TensorFlow takes to load.
_LOCAL = types.SimpleNamespace(
    GFile=open,
    exists=os.path.exists,
    isdir=os.path.isdir,
    listdir=os.listdir,
    stat=lambda path: types.SimpleNamespace(length=os.path.getsize(path)),
)


def exists(path: str) -> bool:
    return bool(_reader(path).exists(path))


def is_folder(path: str) -> bool:
    return bool(_reader(path).isdir(path))


def size(path: str) -> int | None:
    """Returns the file's length in bytes, or None if it is not there."""
    return int(_reader(path).stat(path).length) if exists(path) else None


def names_in(folder: str) -> list[str]:
    """Lists and never globs, so that a folder may be called `run[1]`."""
    names = _reader(folder).listdir(folder) if is_folder(folder) else ()
    if scheme_of(folder) == "ram":
        # It lists by prefix, and finds `_run` in `model` if there is a `model_run`.
        names = [name for name in names if exists(join(folder, name))]
    return sorted(name.rstrip("/") for name in names)


def files_in(folder: str) -> list[str]:
    """Returns the paths of a folder's files, without the hidden ones."""
    paths = (join(folder, name) for name in names_in(folder) if not name.startswith("."))
    return [path for path in paths if not is_folder(path)]


def glob(pattern: str) -> list[str]:
    import tensorflow as tf

    try:
        return sorted(_gfile(pattern).glob(pattern))
    except tf.errors.NotFoundError:
        return []


def open_bytes(path: str) -> Any:
    return _reader(path).GFile(path, "rb")


def read(path: str, most_bytes: int = -1) -> bytes:
    with open_bytes(path) as file:
        return bytes(file.read(most_bytes))


def sha256(path: str) -> str:
    digest = hashlib.sha256()
    with open_bytes(path) as file:
        while piece := file.read(_PIECE_BYTES):
            digest.update(piece)
    return digest.hexdigest()


def write(path: str, content: bytes) -> None:
    """Writes the whole file or none of it, and creates its folder."""
    make_folder(parent(path))
    # Beam may run a step twice at once, so each writer has a file of its own.
    partial = f"{path}.{uuid.uuid4().hex}.partial"
    with _gfile(path).GFile(partial, "wb") as file:
        file.write(content)
    rename(partial, path)


def make_folder(path: str) -> None:
    # A bucket needs none, and TensorFlow would write a marker.
    if not in_cloud_storage(path):
        _gfile(path).makedirs(path)


def remove_folder_markers(folder: str) -> None:
    """Deletes the empty objects `name/` that TensorFlow writes for folders in Cloud Storage.

    KFP's launcher saves each as a file, and then cannot make the folder.
    """
    import tensorflow as tf

    pending = [join(folder, "")] if in_cloud_storage(folder) else []
    while pending:
        marker = pending.pop()
        with contextlib.suppress(tf.errors.NotFoundError):
            pending += [marker + name for name in tf.io.gfile.listdir(marker) if name.endswith("/")]
            tf.io.gfile.remove(marker)


def rename(source: str, target: str) -> None:
    _gfile(source).rename(source, target, overwrite=True)


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it is there."""
    if exists(path):
        import tensorflow as tf

        # A store with no real folders does not find those whose last file it has just deleted.
        with contextlib.suppress(tf.errors.NotFoundError):
            (_gfile(path).rmtree if is_folder(path) else _gfile(path).remove)(path)


def copy_folder(source: str, target: str) -> None:
    make_folder(target)
    for name in names_in(source):
        if is_folder(join(source, name)):
            copy_folder(join(source, name), join(target, name))
        else:
            _gfile(target).copy(join(source, name), join(target, name), overwrite=True)


def follow_move(path: str, old: str, new: str) -> str:
    """Returns where `path` is, if it moved along with a folder that went from `old` to `new`."""
    while old != new and old != parent(old) and not path.startswith(join(old, "")):
        old, new = parent(old), parent(new)
    moved = join(new, path.removeprefix(join(old, "")))
    return moved if old not in (new, parent(old)) and exists(moved) else path


def _reader(path: str) -> Any:
    return _gfile(path) if is_remote(path) else _LOCAL


def _gfile(path: str) -> Any:
    import tensorflow as tf

    require_reachable(path)
    return tf.io.gfile
