"""Records in a folder, replaced all at once or not at all.

Each save writes shards under names of its own, and takes effect when its manifest is renamed into
place. Only then are the earlier save's shards deleted.
"""

import contextlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from tfx_bridge import storage
from tfx_bridge.data import manifest as manifests, specs
from tfx_bridge.data.manifest import Manifest, Shard
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage.formats import SAVED_DATA

_SHARD_BYTES = 128 << 20
_RECORD_FRAMING_BYTES = 16
_DRAFT_NAME = re.compile(r"manifest-[0-9a-f]{16}\.draft")


class Save:
    """A save in progress. Leaving the `with` block before `commit` undoes it."""

    def __init__(self, where: Any, kind: str, spec: Any) -> None:
        self._where, self._kind = where, kind
        self._spec, self._spec_text = specs.to_json(spec), specs.to_text(spec)
        self._folder = storage.location(where)
        self._id = secrets.token_hex(8)
        self._shards: list[Shard] = []
        self._committing = False

    def __enter__(self) -> "Save":
        if SAVED_DATA.is_in(self._folder):
            present = manifests.read(self._folder).kind
            if present != self._kind:
                raise BridgeError(
                    f"{self._folder} holds what save_{present} wrote, which save_{self._kind} "
                    "would replace. Give each its own folder or artifact."
                )
        elif os.path.isfile(self._folder):
            raise BridgeError(f"{self._folder} is a file, and a save needs a folder.")
        storage.make_folder(self._folder)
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
            self._shards.append(Shard(name, size, storage.sha256(self._path(name))))

    def commit(self, rows: int | None) -> None:
        shards = tuple(self._shards)
        manifest = Manifest(self._kind, rows, self._spec, self._spec_text, shards, tf.__version__)
        draft, content = self._path(f"manifest-{self._id}.draft"), manifest.to_json().encode()
        with tf.io.gfile.GFile(draft, "wb") as file:
            file.write(content)
        # A full disk can cut a file short in silence, and another save can have cleared ours away.
        if not storage.exists(draft) or storage.read(draft) != content:
            raise OSError(f"Could not write all of {draft}. Is the disk full?")
        manifests.check_sizes(self._folder, manifest)
        outdated = [name for name in self._files_of_saves() if self._id not in name]
        # From here the new shards may be the only ones, so no failure may delete them.
        self._committing = True
        storage.rename(draft, SAVED_DATA.path(self._folder))
        self._delete(outdated)
        counts = {} if rows is None else {"row_count": rows}
        _annotate(storage.only_artifact(self._where), {**counts, "element_spec": self._spec_text})

    def _path(self, name: str) -> str:
        return storage.join(self._folder, name)

    def _files_of_saves(self) -> Iterator[str]:
        """Shards and drafts of any save, finished or killed. Other files are never touched."""
        for name in storage.names_in(self._folder):
            if manifests.SHARD_NAME.fullmatch(name) or _DRAFT_NAME.fullmatch(name):
                yield name

    def _delete(self, names: Iterable[str]) -> None:
        # What cannot be deleted now is harmless, and the next save tries again.
        with contextlib.suppress(tf.errors.OpError):
            for name in names:
                storage.remove(self._path(name))


def open_checked(where: Any, kind: str) -> tuple[Manifest, tf.data.Dataset]:
    """The manifest and the records, once every byte has been checked against it."""
    folder = storage.location(where)
    manifest = manifests.read(folder)
    if manifest.kind != kind:
        raise BridgeError(
            f"{folder} was written by save_{manifest.kind}. Open it with load_{manifest.kind}."
        )
    manifests.check_sizes(folder, manifest)
    paths = [storage.join(folder, shard.name) for shard in manifest.shards]
    for path, shard in zip(paths, manifest.shards, strict=True):
        if storage.sha256(path) != shard.sha256:
            raise BridgeError(
                f"{path} was altered after it was saved: its checksum differs from the "
                "manifest's. Copy the whole folder again, or save again."
            )
    return manifest, tf.data.TFRecordDataset(tf.constant(paths, tf.string))


def _annotate(artifact: Any, metadata: dict[str, int | str]) -> None:
    """Shows `metadata` on a TFX or KFP artifact. A plain path has nowhere to show it."""
    if hasattr(artifact, "set_int_custom_property"):
        for name, value in metadata.items():
            if isinstance(value, int):
                artifact.set_int_custom_property(name, value)
            else:
                artifact.set_string_custom_property(name, value)
    elif isinstance(getattr(artifact, "metadata", None), dict):
        artifact.metadata.update(metadata)
