"""The manifest of a saved dataset or of saved tensors: what is in the folder, and its checksums."""

import dataclasses
import hashlib
import json
import re
from typing import Any

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage.formats import SAVED_DATA

FORMAT = "tfx_bridge.data"
SHARD_NAME = re.compile(r"part-[0-9a-f]{16}-\d{5,}\.tfrecord")


@dataclasses.dataclass(frozen=True)
class Shard:
    name: str
    bytes: int
    sha256: str


@dataclasses.dataclass(frozen=True)
class Manifest:
    kind: str  # "dataset" or "tensors"
    rows: int | None  # None for tensors
    spec: Any
    spec_text: str
    shards: tuple[Shard, ...]
    tensorflow: str

    def to_json(self) -> str:
        fields = SAVED_DATA.stamped({"format": FORMAT, **dataclasses.asdict(self)})
        return json.dumps({**fields, "sha256": _checksum(fields)}, indent=1) + "\n"


def is_saved(where: Any) -> bool:
    """Whether `describe` has something to say about this folder."""
    folder = storage.location(where)
    return _is_ours(folder) if SAVED_DATA.is_in(folder) else _is_plain_save(folder)


def describe(where: Any) -> dict[str, Any]:
    """A JSON-ready summary. It checks each file's size, and reads nothing but the manifest."""
    folder = storage.location(where)
    manifest = read(folder)
    check_sizes(folder, manifest)
    return {
        "kind": manifest.kind,
        "version": SAVED_DATA.version,
        "rows": manifest.rows,
        "spec": manifest.spec_text,
        "files": len(manifest.shards),
        "bytes": sum(shard.bytes for shard in manifest.shards),
        "tensorflow": manifest.tensorflow,
    }


def read(folder: str) -> Manifest:
    path = SAVED_DATA.path(folder)
    if not storage.exists(path):
        raise BridgeError(_explain_absence(folder))
    if not _is_ours(folder):
        raise BridgeError(
            f"{path} is damaged, or was not written by save_dataset or save_tensors. "
            "Use another folder."
        )
    fields = SAVED_DATA.read(folder)
    if fields.pop("sha256", None) != _checksum(fields):
        raise SAVED_DATA.damaged(path)
    known = {field.name: fields[field.name] for field in dataclasses.fields(Manifest)}
    shards = tuple(Shard(**shard) for shard in known.pop("shards"))
    if not all(SHARD_NAME.fullmatch(shard.name) for shard in shards):
        raise SAVED_DATA.damaged(path)
    return Manifest(shards=shards, **known)


def check_sizes(folder: str, manifest: Manifest) -> None:
    for shard in manifest.shards:
        path = storage.join(folder, shard.name)
        size = storage.size(path)
        if size != shard.bytes:
            found = "is missing" if size is None else f"has {size:,} bytes"
            raise BridgeError(
                f"{path} {found}, but was written with {shard.bytes:,} bytes. "
                "Copy the whole folder again, or save again."
            )


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _is_ours(folder: str) -> bool:
    return f'"{FORMAT}"'.encode() in storage.read(SAVED_DATA.path(folder))


def _is_plain_save(folder: str) -> bool:
    names = ("dataset_spec.pb", "snapshot.metadata")
    return any(storage.exists(storage.join(folder, name)) for name in names)


def _explain_absence(folder: str) -> str:
    if _is_plain_save(folder):
        return (
            f"{folder} was written by tf.data.Dataset.save, which keeps no row count or checksum, "
            "so it cannot be checked. Read it with tf.data.Dataset.load(folder), giving the "
            "compression it was saved with; save_dataset can then store that."
        )
    return (
        f"Nothing is saved in {folder}: it has no {SAVED_DATA.name}. Either the path is wrong, or "
        "save_dataset or save_tensors did not write it, or the save did not finish."
    )
