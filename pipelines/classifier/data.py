"""Turns a table into labelled rows, split so that each class keeps its share."""

import collections
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tfx_bridge.data.tables.csv_file import Limits, Table, read_cells
from tfx_bridge.data.tables.header import single_spaced
from tfx_bridge.data.tables.number_columns import MISSING, numeric_columns
from tfx_bridge.data.text_file import MAX_FILE_BYTES
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.shared.splits import SPLITS, Records, Row, short_digest

LABEL = "label"

LIMITS = Limits(MAX_FILE_BYTES, rows=250_000, columns=500)
MIN_ROWS = 20
MIN_ROWS_TO_SPLIT_CLASS = 5
MAX_CLASSES = 1_000
MAX_SLICED_COLUMNS = 3
MAX_SLICES_PER_COLUMN = 12

_LARGEST_FLOAT32 = 3.4e38
_HELD_OUT_SHARES = {"eval": 0.2, "validation": 0.15}

Column = Sequence[str | float | None]


@dataclass(frozen=True)
class LabelledRows:
    """Rows with the class as `label`, and the other columns under plain ASCII names.

    Attributes:
        features: The name in the records of each column that is used.
        slice_features: The features with few enough values to report on each.
        task: The same for tables with the same features and classes, whose models can be compared.
        notes: What was left out or reinterpreted, for the user to read.
    """

    source: str
    records: Records
    features: Mapping[str, str]
    slice_features: tuple[str, ...]
    task: str
    notes: tuple[str, ...] = ()

    def class_counts(self, split: str) -> collections.Counter[str]:
        return collections.Counter(str(row[LABEL]) for row in self.records.splits[split])

    def majority_scores(self) -> tuple[float, float]:
        """The eval accuracy and macro F1 of always answering the commonest training class."""
        held_out = self.class_counts("eval")
        accuracy = held_out[self.class_counts("train").most_common(1)[0][0]] / held_out.total()
        return accuracy, 2 * accuracy / (1 + accuracy) / len(held_out)


def read_rows(
    path: Path | None = None,
    label: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> LabelledRows:
    """Reads a CSV file, or by default the breast cancer data that comes with scikit-learn."""
    table, notes = read_cells(path, label or LABEL, encoding, LIMITS) if path else _breast_cancer()
    if len(table.cells.columns) == 1:
        raise BridgeError(
            f"{path} has only one column. A table needs the label {table.label!r} and at least one "
            "feature, separated by commas, semicolons, tabs or bars."
        )
    # First, so that a row of units or of totals, which has no label, is not taken for data.
    table = _labelled_part(table, notes)
    labels = list(table.cells[table.label])
    _check_classes(table, collections.Counter(labels), notes)
    numbers = _numeric_features(table, decimal, notes)

    columns: dict[str, Column] = {}
    for name, cells in table.cells.drop(columns=table.label).items():
        if name in numbers:
            column: Column = [None if math.isnan(value) else value for value in numbers[name]]
        else:
            column = [cell or None for cell in _usual_spellings(name, cells, notes)]
        if reason := _why_useless(column):
            notes.append(f"Column {name!r} {reason}, and is left out.")
        else:
            columns[name] = column
    features = _feature_names(list(columns))
    rows = [
        {LABEL: label}
        | {features[name]: value for name in columns if (value := columns[name][index]) is not None}
        for index, label in enumerate(labels)
    ]
    if not features:
        raise BridgeError(
            f"{table.source} has no column to learn {table.label!r} from. " + " ".join(notes)
        )
    sliceable = sorted(
        key
        for name, key in features.items()
        if name not in numbers and len(set(columns[name]) - {None}) <= MAX_SLICES_PER_COLUMN
    )
    kinds = {key: name in numbers for name, key in features.items()}
    task = short_digest([kinds, sorted(set(labels))])
    return LabelledRows(
        table.source,
        Records(_split(rows)),
        features,
        tuple(sliceable[:MAX_SLICED_COLUMNS]),
        task,
        tuple(notes),
    )


def _breast_cancer() -> tuple[Table, list[str]]:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    cells = pd.DataFrame(data.data, columns=data.feature_names.tolist()).astype(str)
    cells["diagnosis"] = data.target_names[data.target].tolist()
    return Table("the Wisconsin breast cancer data", cells, "diagnosis"), []


def _labelled_part(table: Table, notes: list[str]) -> Table:
    cells = table.cells.astype(object).apply(lambda column: column.map(single_spaced))
    cells[table.label] = _usual_spellings(
        table.label, _numbered_classes(list(cells[table.label])), notes
    )
    if len(unlabelled := cells.index[cells[table.label] == ""]):
        notes.append(
            f"Rows with no label are left out: {len(unlabelled):,}, "
            f"the first on line {unlabelled[0]}."
        )
    return table._replace(cells=cells.drop(unlabelled))


def _numeric_features(table: Table, decimal: str | None, notes: list[str]) -> dict[str, pd.Series]:
    features = table._replace(cells=table.cells.drop(columns=table.label).astype("string[pyarrow]"))
    numbers = numeric_columns(features, decimal, notes, refuse_words=True)
    for name, (values, _, _) in numbers.items():
        for line in values.index[values.abs() > _LARGEST_FLOAT32]:
            raise table.error(name, line, "is infinite or too large. Correct or empty the cell.")
    return {name: each.values.reindex(table.cells.index) for name, each in numbers.items()}


def _numbered_classes(labels: list[str]) -> list[str]:
    """Among whole numbers, 1.0 is the class 1 and "n/a" is no class. Among words, "None" is one."""
    wholes = {label: re.fullmatch(r"(-?\d+)(?:[.,]0{1,2})?", label) for label in set(labels)}
    if not any(wholes.values()) or not all(
        wholes[label] or re.fullmatch(MISSING, label) for label in wholes
    ):
        return labels
    return [whole[1] if (whole := wholes[label]) else "" for label in labels]


def _usual_spellings(name: str, cells: Sequence[str], notes: list[str]) -> list[str]:
    """The cells, with a rare "yes." or "YES" read as the usual "yes"."""
    counts = collections.Counter(cells)
    commonest: dict[str, str] = {}
    corrected = {}
    for cell, count in counts.most_common():
        key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
        usual = commonest.setdefault(key, cell)
        if len(key) > 1 and count <= counts[usual] / 5:
            corrected[cell] = usual
    if corrected:
        examples = [f"{cell!r} as {usual!r}" for cell, usual in corrected.items()]
        more = f" and {len(examples) - 3} more" if len(examples) > 3 else ""
        notes.append(f"In column {name!r}, read {', '.join(examples[:3])}{more}.")
    return [corrected.get(cell, cell) for cell in cells]


def _check_classes(table: Table, counts: collections.Counter[str], notes: list[str]) -> None:
    where = f"{table.source}, column {table.label!r}"
    if counts.total() < MIN_ROWS:
        raise BridgeError(
            f"{table.source} is too small to split into training, validation and eval rows: it "
            f"has {counts.total()} rows with a label in {table.label!r}, and needs {MIN_ROWS}."
        )
    if len(counts) == 1:
        raise BridgeError(
            f"{where}: there is only one class, {next(iter(counts))!r}. A classifier needs two."
        )
    if len(counts) > MAX_CLASSES:
        raise BridgeError(
            f"{where}: there are {len(counts):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Set --label to a column of categories."
        )
    rare = [name for name, count in counts.items() if count < MIN_ROWS_TO_SPLIT_CLASS]
    examples = ", ".join(repr(name[:60]) for name in rare[:3])
    if len(counts) - len(rare) < 2 or sum(counts[name] for name in rare) > counts.total() / 2:
        raise BridgeError(
            f"{where}: {len(rare):,} of the {len(counts):,} classes, such as {examples}, have "
            f"fewer than {MIN_ROWS_TO_SPLIT_CLASS} rows, too few to split. Add rows, or set "
            "--label to a column of categories."
        )
    if rare:
        notes.append(
            f"Classes with fewer than {MIN_ROWS_TO_SPLIT_CLASS} rows are trained on but not "
            f"evaluated: {len(rare):,}, such as {examples}."
        )


def _why_useless(column: Column) -> str | None:
    values = [value for value in column if value is not None]
    if not values:
        return "is empty"
    if isinstance(values[0], str):
        return "has text that never repeats" if len(set(values)) == len(values) else None
    # In a file that is sorted by class, the row number would give the label away.
    counts_up = all(value == values[0] + index for index, value in enumerate(values))
    return "numbers the rows" if counts_up and len(values) == len(column) else None


def _feature_names(names: Sequence[str]) -> dict[str, str]:
    """Names that TensorFlow accepts, and that do not depend on the order of the columns."""
    plain = {}
    for name in names:
        letters = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
        plain[name] = re.sub(r"[^a-z0-9]+", "_", letters).strip("_")[:60]
    uses = collections.Counter([LABEL, *plain.values()])
    return {
        name: key
        if key[:1].isalpha() and uses[key] == 1
        else f"column_{key}_{short_digest(name)[:6]}"
        for name, key in plain.items()
    }


def _split(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Splits each class in the order of its rows' hashes.

    So the file's order does not matter, and after rows are added most of the old ones stay in
    their split, which keeps the comparison with the previous model fair.
    """
    repeats: collections.Counter[str] = collections.Counter()
    by_class = collections.defaultdict(list)
    for row in rows:
        content = short_digest(row)
        repeats[content] += 1
        by_class[row[LABEL]].append((short_digest([content, repeats[content]]), row))
    hashed: dict[str, list[tuple[str, Row]]] = {split: [] for split in SPLITS}
    for members in by_class.values():
        members.sort(key=lambda member: member[0])
        size = len(members) if len(members) >= MIN_ROWS_TO_SPLIT_CLASS else 0
        for split, share in _HELD_OUT_SHARES.items():
            hashed[split] += members[: round(share * size)]
            del members[: round(share * size)]
        hashed["train"] += members
    return {
        split: [row for _, row in sorted(members, key=lambda member: member[0])]
        for split, members in hashed.items()
    }
