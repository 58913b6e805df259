"""Parquet files. Folders named `key=value`, as Spark and Hive write them, are columns too."""

import collections
import contextlib
import dataclasses
import re
import urllib.parse
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples import tables
from tfx_bridge.examples.tables import BATCH_ROWS, Declared, Part, TableFormat

MAGIC = b"PAR1"
PARTITION = re.compile(r"([^=]+)=(.*)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}")
_MOST_FOOTERS = 1000
_BATCH_BYTES, _BUFFER_BYTES = 4 << 20, 1 << 20
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclasses.dataclass(frozen=True)
class Parquet(TableFormat):
    """`text_keys` are the partitions' keys whose values are not all whole numbers.

    A format that was made for some files keeps their `footers`, which can be large or far away.
    """

    payload_format = "FORMAT_PARQUET"
    schema: Any = None
    text_keys: frozenset[str] = frozenset()
    footers: dict[str, Any] | None = dataclasses.field(default=None, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "footers": None if self.footers is None else {}}

    @staticmethod
    def of(files: Sequence[str]) -> "Parquet":
        pairs = (pair for path in files for pair in _partitions(path).items())
        keys = (key for key, value in pairs if value and not _WHOLE_NUMBER.fullmatch(value))
        return Parquet(text_keys=frozenset(keys), footers={})

    def as_written_by_transform(self, schema: Any) -> "Parquet":
        """Transform keeps a ragged tensor in one column, and its schema has features for that."""
        has_ragged = any(each.name.endswith("$ragged_values") for each in schema.feature)
        return dataclasses.replace(self, schema=schema) if has_ragged else self

    def columns(self, path: str) -> dict[str, Declared]:
        with _opened(path, self.footers) as file:
            table = file.schema_arrow.empty_table().select(_names_in(file))
            found = tables.declared(table, _without_nulls(file.metadata))
        for key, value in _partitions(path).items():
            dtype = "string" if key in self.text_keys else "int64"
            found.setdefault(key, Declared(dtype, value is not None))
        return found

    def parts(self, path: str) -> list[Part]:
        """Each is a row group, or several small ones."""
        with _opened(path, self.footers) as file:
            sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
        parts, first = list[Part](), 0
        for index, size in enumerate(sizes):
            last = parts.pop() if parts and parts[-1].size < BATCH_ROWS else Part(first, 0)
            parts.append(Part(last.first, last.size + size, [*last.row_groups, index]))
            first += size
        return [part for part in parts if part.size]

    def tables(self, path: str, part: Part, names: Collection[str] | None) -> Iterator[pa.Table]:
        folders = {k: v for k, v in _partitions(path).items() if names is None or k in names}
        for table in _batches(path, part, names, self.footers):
            size = table.num_rows if table.num_columns else part.size
            added = {
                key: self._repeated(key, value, size)
                for key, value in folders.items()
                if key not in table.column_names
            }
            own = dict(zip(table.column_names, table.columns, strict=True))
            yield pa.table(own | added, metadata=table.schema.metadata) if added else table

    def _repeated(self, key: str, value: str | None, size: int) -> pa.Array:
        one = pa.array([value], pa.string())
        return (one if key in self.text_keys else one.cast(pa.int64())).take(np.zeros(size, int))


def _batches(
    path: str, part: Part, names: Collection[str] | None, footers: dict[str, Any] | None
) -> Iterator[pa.Table]:
    with _opened(path, footers) as file:
        if not (columns := tables.holding(names, _names_in(file))):
            yield pa.table({})
            return
        for index in part.row_groups:
            rows = _batch_rows(file.metadata.row_group(index), set(columns))
            for batch in file.iter_batches(rows, [index], columns, use_threads=False):
                yield pa.Table.from_batches([batch])


def _batch_rows(group: Any, columns: Collection[str]) -> int:
    chunks = map(group.column, range(group.num_columns))
    paths = ((each, each.path_in_schema) for each in chunks)
    chosen = (each for each, path in paths if path in columns or path.split(".")[0] in columns)
    size = sum(max(each.total_uncompressed_size, 4 * each.num_values) for each in chosen)
    return int(min(max(1, _BATCH_BYTES * group.num_rows // max(1, size)), BATCH_ROWS))


def _names_in(file: parquet.ParquetFile) -> list[str]:
    return [name for name in file.schema_arrow.names if not _PANDAS_INDEX.fullmatch(name)]


def _without_nulls(metadata: Any) -> set[str]:
    """Returns the columns whose statistics say so in every row group."""
    whole: collections.Counter[str] = collections.Counter()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            facts = chunk.statistics
            if facts is not None and facts.has_null_count and not facts.null_count:
                whole[chunk.path_in_schema] += 1
    return {name for name, groups in whole.items() if groups == metadata.num_row_groups}


def _partitions(path: str) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    while match := PARTITION.fullmatch(storage.name_of(path := storage.parent(path))):
        key, value = map(urllib.parse.unquote, match.groups())
        found = {key: None if value in ("", _NULL_PARTITION) else value} | found
    return found


@contextlib.contextmanager
def _opened(path: str, footers: dict[str, Any] | None) -> Iterator[parquet.ParquetFile]:
    """TensorFlow fetches 64 MiB of a remote file at each jump, so there a column is one read."""
    is_remote, footers = storage.is_remote(path), {} if footers is None else footers
    try:
        with storage.open_bytes(path) if is_remote else pa.OSFile(path) as file:
            source, buffer_size = (_Open(file), 0) if is_remote else (file, _BUFFER_BYTES)
            table = parquet.ParquetFile(source, metadata=footers.get(path), buffer_size=buffer_size)
            if len(footers) == _MOST_FOOTERS:
                footers.clear()
            footers[path] = table.metadata
            yield table
    except (pa.ArrowException, OSError) as error:
        raise BridgeError(
            f"{path} is damaged or cut short, or is not Parquet as the first file is. Write it "
            "again: in a pipeline, run its producer with the cache off."
        ) from error


class _Open:
    """Arrow asks whether a file is closed, which TensorFlow's cannot say."""

    closed = False

    def __init__(self, file: Any) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell
