"""The overall metrics and the tables of slices."""

import json
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfx_bridge.report import text
from tfx_bridge.report.page.limits import Limits
from tfx_bridge.report.results import Results, Series, Slice, number_of
from tfx_bridge.storage.formats import Json

_LONGEST_VALUE = 600
_FEWEST_TO_JUDGE = 30


class Column(NamedTuple):
    series: Series
    title: str
    is_count: bool
    # 1 if higher is better, -1 if lower is, 0 if nothing says which.
    direction: int
    failed_slices: frozenset[str]
    # The bounds that hold on every slice.
    bounds: list[float]
    has_threshold: bool


Choice = Callable[[list[Column]], list[Column]]


class Cell(NamedTuple):
    column: Column
    value: float | None
    lower: float | None
    upper: float | None
    baseline: float | None
    change: float | None
    change_interval: str
    is_noise: bool
    failed: bool

    @property
    def text(self) -> str:
        return text.measure(self.value, self.column.is_count)

    @property
    def interval(self) -> str:
        if self.lower is None or self.upper is None or self.column.is_count:
            return ""
        return f"{text.measure(self.lower)} to {text.measure(self.upper)}"

    @property
    def change_text(self) -> str:
        return text.change(self.change, self.column.is_count)

    @property
    def trend(self) -> str:
        gain = 0 if self.is_noise else (self.change or 0) * self.column.direction
        return "better" if gain > 0 else "worse" if gain < 0 else "same"

    @property
    def data(self) -> str:
        """What the script sorts and draws: value, baseline, lower, upper."""
        numbers = (self.value, self.baseline, self.lower, self.upper)
        return ",".join(map(sort_key, numbers)).rstrip(",")


class Row(NamedTuple):
    name: str
    cells: list[Cell]
    failed: bool
    size: int | None


class SliceTable(NamedTuple):
    columns: Sequence[Column]
    rows: list[Row]
    total: int
    overall: Row | None

    @property
    def fewest_rows(self) -> int | None:
        """The least size of the slices that it opens on, or None if sizes are not known."""
        if not (sizes := [row.size for row in self.rows if row.size is not None]):
            return None
        return _FEWEST_TO_JUDGE if max(sizes) >= _FEWEST_TO_JUDGE else 0

    @property
    def has_intervals(self) -> bool:
        return any(cell.interval for row in self.rows for cell in row.cells)


class Metrics:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._failed = {
            failure["slice"]
            for checks in results.checks.values()
            for check in checks
            for failure in check["failures"]
        }

    def overall(self, limits: Limits, choose: Choice = list) -> list[Cell]:
        slices = [each for each in self._results.slices if each.is_overall]
        columns = limits.take(choose(self._columns(slices)), "metric", "overall metrics")
        return [self._cell(each, column) for each in slices for column in columns]

    def slice_table(
        self,
        limits: Limits,
        *,
        crossed: bool = False,
        choose: Choice = list,
        kinds: tuple[str, str] = ("slice", "slice column"),
    ) -> SliceTable | None:
        """`kinds` name the limits on its rows and on its columns."""
        results, noun = self._results, "cross slices" if crossed else f"{kinds[0]}s"
        slices = [s for s in results.slices if (s.versus is not None) == crossed and s.entries]
        overall = next((each for each in slices if each.is_overall), None)
        slices = [each for each in slices if not each.is_overall]
        every_column = self._columns(slices)
        if not (columns := choose(every_column)):
            return None
        if crossed:
            # Whether a larger gap is better depends on which slice is ahead.
            columns = [column._replace(direction=0, bounds=[]) for column in columns]
        size = next(
            (c for c in (*columns, *every_column) if c.series.metric.startswith("example_count")),
            None,
        )
        if size:
            columns = [size, *(column for column in columns if column is not size)]
        shown_columns = limits.take(columns, kinds[1], f"metrics in the table of {noun}")

        def importance(index: int) -> tuple[bool, float]:
            rows = slices[index].rows or (
                size and number_of(slices[index].entries.get(size.series))
            )
            return slices[index].name not in self._failed, -abs(rows or 0)

        ranked = sorted(range(len(slices)), key=importance)
        which = "that matter most: those that failed" + (
            ", then the largest" if size or slices[0].rows else ""
        )
        kept = sorted(limits.take(ranked, kinds[0], noun, which))

        def row(each: Slice) -> Row:
            cells = [self._cell(each, column) for column in shown_columns]
            return Row(each.name, cells, each.name in self._failed, None if crossed else each.size)

        rows = sorted((row(slices[index]) for index in kept), key=lambda row: not row.failed)
        return SliceTable(shown_columns, rows, len(slices), overall and row(overall))

    def other_values(self, limits: Limits) -> list[tuple[str, str]]:
        """Returns the overall values that are not numbers and have no section of their own."""
        others = [
            (series, entry)
            for series, entry in self._results.overall.items()
            if series.model != self._results.baseline
            and entry.get("kind") not in (None, "per_class", "confusions")
        ]
        return [
            (self._results.title(series), text.name(_plain(entry), _LONGEST_VALUE))
            for series, entry in limits.take(others, "other value", "values that are not numbers")
        ]

    def _columns(self, slices: list[Slice]) -> list[Column]:
        numeric = {
            series: None
            for each in slices
            for series, entry in each.entries.items()
            if "value" in entry and series.model != self._results.baseline
        }
        order = {series: index for index, series in enumerate(self._results.checks)}

        def importance(column: Column) -> tuple[bool, int, bool, bool]:
            series = column.series
            return (
                column.is_count and not column.failed_slices,
                order.get(series, len(order)),
                series.class_id is not None,
                "accuracy" not in series.metric,
            )

        return sorted(map(self._column, numeric), key=importance)

    def _column(self, series: Series) -> Column:
        results = self._results
        checks = results.checks.get(series, [])
        failed = frozenset(failure["slice"] for check in checks for failure in check["failures"])
        bounds = [
            bound
            for check in checks
            for bound in map(check["threshold"].get, ("lower", "upper"))
            if bound is not None and text.EVERY_SLICE in check["applies_to"]
        ]
        about = results.title(series), results.is_count(series), results.direction(series)
        return Column(series, *about, failed, bounds, bool(checks))

    def _cell(self, each: Slice, column: Column) -> Cell:
        entry = each.entries.get(column.series, {})
        change = entry.get("change", {})
        bounds = [change.get("lower"), change.get("upper")]
        return Cell(
            column,
            number_of(entry),
            entry.get("lower"),
            entry.get("upper"),
            number_of(self._results.baseline_entry(each.entries, column.series)),
            number_of(change),
            "" if None in bounds or column.is_count else " to ".join(map(text.change, bounds)),
            text.is_noise(*bounds),
            each.name in column.failed_slices,
        )


def sort_key(value: float | None) -> str:
    """A number as JavaScript reads it, or nothing."""
    if value is None or math.isnan(value):
        return ""
    return json.dumps(value) if math.isinf(value) else f"{value:.9g}"


def _plain(entry: Json) -> str:
    data = entry["data"]
    if entry["kind"] == "confusion_matrices":
        return "; ".join(
            ", ".join(f"{name.replace('_', ' ')} {text.number(n)}" for name, n in matrix.items())
            for matrix in data
        )
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
