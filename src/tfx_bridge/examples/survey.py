"""Finds out what features examples have, where no schema says so.

A table declares its columns. Of records, the first give names and types, which parsing then checks
on every row. Whatever they cannot show, such as that a feature is absent or always has one length,
is looked for in all rows.
"""

import collections
import dataclasses
from collections.abc import Callable, Collection

from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.rows import Lengths, Rows
from tfx_bridge.examples.source import BLOCK_BYTES, ExampleSource
from tfx_bridge.examples.table_rows import TableRows
from tfx_bridge.examples.tables import BATCH_ROWS, Declared, TableFormat

_SAMPLE_ROWS = 1000
_NUMBERS = frozenset({"int64", "float32"})


@dataclasses.dataclass(frozen=True)
class StoredFeature:
    """`length` is set only if all rows that have the feature are known to agree on it."""

    dtypes: frozenset[str]
    length: int | None = None
    is_in_every_row: bool = False
    is_in_steps: bool = False
    is_a_column: bool = False
    is_time: bool = False

    @property
    def dtype(self) -> str:
        return " or ".join(sorted(self.dtypes))

    def fits(self, dtype: str) -> bool:
        """Whether it can be read so. A column's numbers are cast wherever nothing is lost."""
        return dtype == self.dtype or (self.is_a_column and self.dtypes <= _NUMBERS)


_Found = dict[str, Lengths]


class Survey:
    """`sample` has the first rows, and `features` all that is known so far."""

    def __init__(self, source: ExampleSource) -> None:
        self._source = source
        self.features: dict[str, StoredFeature] = {}
        self.sample: Rows = next(source.blocks(_SAMPLE_ROWS, 2 * BLOCK_BYTES))
        # A column that cannot be a feature is no fault until it is asked for.
        self._unfit: dict[str, BridgeError] = {}
        if source.table and isinstance(self.sample, TableRows):
            columns = self.sample.columns.items()
            self._unfit = {name: error for name, each in columns if (error := each.problem())}
            self._take_declared(source.table)
        else:
            self._read(None, lambda found: True)

    def find_all(self) -> None:
        if not self._source.table:
            self._read(None, lambda found: False)

    def find(self, names: Collection[str]) -> None:
        """Reads on until each of `names` has been seen, or there are no more rows."""
        for name in sorted(self._unfit.keys() & set(names)):
            raise self._unfit[name]
        if (missing := set(names) - self.features.keys()) and not self._source.table:
            self._read(missing, lambda found: found.keys() >= missing)

    def measure(self, labels: Collection[str], others: Collection[str]) -> None:
        """Reads on while one of `labels` may be a vector of fixed length, rather than a list."""

        def are_lists(found: _Found) -> bool:
            seen = (found[n].rows_by_length.keys() - {0} if n in found else () for n in labels)
            return all(len(each) > 1 or each == {1} for each in seen)

        unknown = {n for n in labels if n not in self.features or not self.features[n].length}
        if unknown or (labels and not self._source.table):
            self._read({*labels, *others}, are_lists)

    def _take_declared(self, table: TableFormat) -> None:
        by_name: dict[str, list[Declared]] = collections.defaultdict(list)
        files = [path for path in self._source.files if table.parts(path)]
        for name, column in (item for path in files for item in table.columns(path).items()):
            by_name[name].append(column)
        for name, columns in (item for item in by_name.items() if item[0] not in self._unfit):
            dtypes = frozenset(each.dtype for each in columns)
            has_one = sum(each.has_one_value for each in columns) == len(files)
            # pandas turns integers into floats in a file where one is missing.
            dtypes = dtypes - {"int64"} if dtypes == _NUMBERS else dtypes
            self.features[name] = StoredFeature(
                dtypes,
                1 if has_one else None,
                has_one,
                is_a_column=True,
                is_time=all(c.is_time for c in columns),
            )

    def _read(self, names: Collection[str] | None, is_enough: Callable[[_Found], bool]) -> None:
        found: _Found = {}
        rows, is_whole, is_table = 0, True, self._source.table is not None
        size = BATCH_ROWS if is_table else len(self.sample)
        for block in self._source.narrowed(names).blocks(size, 2 * BLOCK_BYTES):
            if rows and is_enough(found):
                is_whole = False
                break
            rows += len(block)
            for name, new in block.lengths(names).items():
                old = found.get(name, Lengths(set(), collections.Counter()))
                found[name] = Lengths(
                    old.dtypes | new.dtypes,
                    old.rows_by_length + new.rows_by_length,
                    old.is_in_steps or new.is_in_steps,
                )
        for name, (dtypes, rows_by_length, is_in_steps) in found.items():
            if is_table and self.features[name].length:
                continue
            lengths = rows_by_length.keys() - {0}
            self.features[name] = StoredFeature(
                self.features[name].dtypes if is_table else frozenset(dtypes),
                max(lengths) if is_whole and len(lengths) == 1 else None,
                is_whole and rows_by_length.total() - rows_by_length[0] == rows,
                is_in_steps,
                is_table,
                is_table and self.features[name].is_time,
            )
