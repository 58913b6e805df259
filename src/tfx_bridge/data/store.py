"""Records in a folder, replaced all at once or not at all.

Each save writes shards under names of its own, and takes effect when its manifest is renamed into
place. Only then are the earlier save's shards deleted.
"""

import contextlib
import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from tfx_bridge.data import manifest as manifests
from tfx_bridge.data import places, specs
from tfx_bridge.data.manifest import Manifest, Shard
from tfx_bridge.errors import BridgeError

_SHARD_BYTES = 128 << 20
_READ_BYTES = 4 << 20
_RECORD_FRAMING_BYTES = 16
_DRAFT_NAME = re.compile(r"manifest-[0-9a-f]{16}\.draft")


class Save:
    """A save in progress. Leaving the `with` block before `commit` undoes it."""

    def __init__(self, where: Any, kind: str, spec: Any) -> None:
        self._where, self._kind = where, kind
        self._spec, self._spec_text = specs.to_json(spec), specs.to_text(spec)
        self._folder = places.folder_of(where)
        self._id = secrets.token_hex(8)
        self._shards: list[Shard] = []
        self._committing = False

    def __enter__(self) -> "Save":
        if tf.io.gfile.exists(self._path(manifests.FILE_NAME)):
            present = manifests.read(self._folder).kind
            if present != self._kind:
                raise BridgeError(
                    f"{self._folder} holds what save_{present} wrote, which save_{self._kind} "
                    "would replace. Give each its own folder or artifact."
                )
        elif "://" not in self._folder and os.path.isfile(self._folder):
            raise BridgeError(f"{self._folder} is a file, and a save needs a folder.")
        tf.io.gfile.makedirs(self._folder)
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._committing:
            self._delete(name for name in self._files_of_saves() if self._id in name)

    def write(self, records: Iterable[bytes]) -> None:
        records = iter(records)
        while (record := next(records, None)) is not None:
            name = f"part-{self._id}-{len(self._shards):05d}.tfrecord"
            size = 0
            with tf.io.TFRecordWriter(self._path(name)) as writer:
                while record is not None:
                    writer.write(record)
                    size += len(record) + _RECORD_FRAMING_BYTES
                    record = next(records, None) if size < _SHARD_BYTES else None
            self._shards.append(Shard(name, size, _sha256(self._path(name))))

    def commit(self, rows: int | None) -> None:
        shards = tuple(self._shards)
        manifest = Manifest(self._kind, rows, self._spec, self._spec_text, shards, tf.__version__)
        draft, content = self._path(f"manifest-{self._id}.draft"), manifest.to_json().encode()
        with tf.io.gfile.GFile(draft, "wb") as file:
            file.write(content)
        # A full disk can cut a file short in silence, and another save can have cleared ours away.
        if places.read_bytes(draft) != content:
            raise OSError(f"Could not write all of {draft}. Is the disk full?")
        manifests.check_sizes(self._folder, manifest)
        outdated = [name for name in self._files_of_saves() if self._id not in name]
        # From here the new shards may be the only ones, so no failure may delete them.
        self._committing = True
        tf.io.gfile.rename(draft, self._path(manifests.FILE_NAME), overwrite=True)
        self._delete(outdated)
        counts = {} if rows is None else {"row_count": rows}
        places.annotate(self._where, {**counts, "element_spec": self._spec_text})

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _files_of_saves(self) -> Iterator[str]:
        """Shards and drafts of any save, finished or killed. Other files are never touched."""
        for name in tf.io.gfile.listdir(self._folder):
            if manifests.SHARD_NAME.fullmatch(name) or _DRAFT_NAME.fullmatch(name):
                yield name

    def _delete(self, names: Iterable[str]) -> None:
        # What cannot be deleted now is harmless, and the next save tries again.
        with contextlib.suppress(tf.errors.OpError):
            for name in names:
                tf.io.gfile.remove(self._path(name))


def open_checked(where: Any, kind: str) -> tuple[Manifest, tf.data.Dataset]:
    """The manifest and the records, once every byte has been checked against it."""
    folder = places.folder_of(where)
    manifest = manifests.read(folder)
    if manifest.kind != kind:
        raise BridgeError(
            f"{folder} was written by save_{manifest.kind}. Open it with load_{manifest.kind}."
        )
    manifests.check_sizes(folder, manifest)
    paths = [os.path.join(folder, shard.name) for shard in manifest.shards]
    for path, shard in zip(paths, manifest.shards, strict=True):
        if _sha256(path) != shard.sha256:
            raise BridgeError(
                f"{path} was altered after it was saved: its checksum differs from the "
                "manifest's. Copy the whole folder again, or save again."
            )
    return manifest, tf.data.TFRecordDataset(tf.constant(paths, tf.string))


def _sha256(path: str) -> str:
    digest = hashlib.sha256()
    with tf.io.gfile.GFile(path, "rb") as file:
        while piece := file.read(_READ_BYTES):
            digest.update(piece)
    return digest.hexdigest()
