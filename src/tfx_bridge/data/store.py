"""Records in a folder, replaced all at once or not at all.

Each save writes shards under names of its own, and takes effect when its manifest is renamed into
place. Saves may overlap, so a save's shards are deleted only once it is not the manifest's and
never can be. For that, a save first writes a *claim*, and commits by writing a draft, finding its
claim still there, and renaming the draft. Whoever deletes the claim and then the draft has either
stopped that commit, or will see it in the manifest.
"""

import contextlib
import os
import re
import secrets
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tfx_bridge import storage
from tfx_bridge.data import manifest as manifests, specs
from tfx_bridge.data.manifest import Manifest, Shard
from tfx_bridge.data.save_lock import SaveLock
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage.formats import SAVED_DATA

MAX_RECORD_BYTES = 2_000_000_000  # A protocol buffer stops at 2 GiB, by aborting the process.
_SHARD_BYTES = 128 << 20
_RECORD_FRAMING_BYTES = 16
_FILE_OF_A_SAVE = re.compile(
    r"(?:part|manifest)-([0-9a-f]{16})(?:-\d{5,}\.tfrecord|\.draft|\.claim)"
)


class Save:
    """A save in progress. Leaving the `with` block before `commit` undoes it."""

    def __init__(self, where: Any, kind: str, spec: Any) -> None:
        self._where, self._kind = where, kind
        self._spec, self._spec_text = specs.to_json(spec), specs.to_text(spec)
        self._folder = storage.location(where)
        self._id = secrets.token_hex(8)
        self._shards: list[Shard] = []
        self._is_committed = False

    def __enter__(self) -> "Save":
        if os.path.isfile(self._folder):
            raise BridgeError(f"{self._folder} is a file, and a save needs a folder.")
        self._require_same_kind()
        storage.make_folder(self._folder)
        self._lock = SaveLock(self._folder)
        try:
            _write(self._claim(self._id), b"")
        except BaseException:
            self._tidy()
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if isinstance(error, Exception) and not self._is_committed:
                self._require_claim()
        finally:
            self._tidy()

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
        draft, content = self._draft(self._id), manifest.to_json().encode()
        _write(draft, content)
        # A full disk can cut a file short in silence.
        if not storage.exists(draft) or storage.read(draft) != content:
            raise OSError(f"Could not write all of {draft}. Is the disk full?")
        manifests.check_sizes(self._folder, manifest)
        self._require_same_kind()
        self._require_claim()
        storage.rename(draft, SAVED_DATA.path(self._folder))
        self._is_committed = True
        counts = {} if rows is None else {"row_count": rows}
        _annotate(storage.only_artifact(self._where), {**counts, "element_spec": self._spec_text})

    def _path(self, name: str) -> str:
        return storage.join(self._folder, name)

    def _claim(self, save: str) -> str:
        return self._path(f"manifest-{save}.claim")

    def _draft(self, save: str) -> str:
        return self._path(f"manifest-{save}.draft")

    def _require_same_kind(self) -> None:
        if SAVED_DATA.is_in(self._folder):
            present = manifests.read(self._folder).kind
            if present != self._kind:
                raise BridgeError(
                    f"{self._folder} holds what save_{present} wrote, which save_{self._kind} "
                    "would replace. Give each its own folder or artifact."
                )

    def _require_claim(self) -> None:
        if not storage.exists(self._claim(self._id)):
            raise BridgeError(
                f"Another save to {self._folder} finished while this one was running, or the "
                "folder was emptied, so this one is dropped. Save again, or give each its own "
                "folder or artifact."
            )

    def _tidy(self) -> None:
        """Deletes this save's spare files, and other saves' too unless one is known to run."""
        # What cannot be deleted now is harmless, and the next save tries again.
        with contextlib.suppress(OSError, tf.errors.OpError, BridgeError):
            with self._lock.leave() as is_last:
                matches = map(_FILE_OF_A_SAVE.fullmatch, storage.names_in(self._folder))
            owners = {match[0]: match[1] for match in matches if match}
            if not (self._is_committed if is_last is None else is_last):
                owners = {name: save for name, save in owners.items() if save == self._id}
            for save in set(owners.values()):
                _remove(self._claim(save))
                _remove(self._draft(save))
            in_use = manifests.read(self._folder).shards if SAVED_DATA.is_in(self._folder) else ()
            for name in owners.keys() - {shard.name for shard in in_use}:
                _remove(self._path(name))


def _write(path: str, content: bytes) -> None:
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(content)


def _remove(path: str) -> None:
    with contextlib.suppress(tf.errors.NotFoundError):
        tf.io.gfile.remove(path)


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
