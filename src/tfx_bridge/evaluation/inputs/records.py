"""TFRecord files of `tf.train.Example`s: reading them, and what a sample of them holds."""

import dataclasses
from collections.abc import Iterator, Sequence

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfx_bridge.errors import BridgeError

_SAMPLE_ROWS = 1000
_SAMPLE_BYTES = 2**24
_DTYPES = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}

# A feature's name and dtype, as an Example stores it.
TypedName = tuple[str, str]


@dataclasses.dataclass(frozen=True)
class StoredFeature:
    """A feature seen in a sample. `length` is None unless every row has the same one."""

    dtype: str
    length: int | None


def list_files(folder: str) -> list[str]:
    paths = (f"{folder}/{name}" for name in sorted(tf.io.gfile.listdir(folder)) if name[0] != ".")
    return [path for path in paths if not tf.io.gfile.isdir(path)]


def read_blocks(path: str, rows: int) -> Iterator[list[bytes]]:
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            compression = "GZIP" if file.read(3) == b"\x1f\x8b\x08" else ""
        for block in tf.data.TFRecordDataset(path, compression).batch(rows):
            yield block.numpy().tolist()
    except (tf.errors.DataLossError, tf.errors.NotFoundError) as error:
        raise BridgeError(f"{path} is missing, damaged or not a TFRecord file.") from error


def count_rows(files: Sequence[str], limit: int) -> int:
    """Counts rows, and stops once there are `limit`."""
    count = 0
    for block in (block for path in files for block in read_blocks(path, min(limit, 256))):
        count += len(block)
        if count >= limit:
            break
    return count


def sample(files: Sequence[str]) -> list[bytes]:
    """Returns the first rows."""
    rows: list[bytes] = []
    size = 0
    for block in (block for path in files for block in read_blocks(path, 50)):
        rows += block
        size += sum(map(len, block))
        if len(rows) >= _SAMPLE_ROWS or size >= _SAMPLE_BYTES:
            break
    return rows


def stored_features(rows: Sequence[bytes]) -> dict[str, StoredFeature]:
    dtypes: dict[str, str] = {}
    lengths: dict[str, list[int]] = {}
    for row in rows:
        try:
            features = tf.train.Example.FromString(row).features.feature
        except DecodeError as error:
            raise BridgeError("A label transform needs records of tf.train.Example.") from error
        for name, feature in features.items():
            if kind := feature.WhichOneof("kind"):
                dtypes[name] = _DTYPES[kind]
                lengths.setdefault(name, []).append(len(getattr(feature, kind).value))
    return {
        name: StoredFeature(dtypes[name], seen[0] if seen == seen[:1] * len(rows) else None)
        for name, seen in lengths.items()
    }
