"""A CSV file as a typed data frame."""

import os
from pathlib import Path

import pandas as pd

from tfx_bridge.data.tables import csv_file
from tfx_bridge.data.tables.number_columns import numeric_columns


def read_table(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Reads a CSV file as people save it."""
    table, notes = csv_file.read_table(Path(path), label or "", encoding)
    numbers = numeric_columns(table._replace(label=[]), decimal, notes)  # type: ignore[arg-type]
    frame = table.cells.mask(table.cells == "").assign(**numbers).reset_index(drop=True)
    for name, column in numbers.items():
        if (column % 1 == 0).all():
            frame[name] = frame[name].astype("int64")
    frame.attrs["notes"] = notes
    return frame
