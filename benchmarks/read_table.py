"""`read_table` beside `pandas.read_csv`, on a million rows of floats, integers and text.

Usage: python -m benchmarks.read_table
"""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import measure, print_table
from tfx_bridge.data import read_table

ROWS, RUNS = 1_000_000, 3


def write(folder: str) -> Callable[[], dict[str, dict[str, Any]]]:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "label": random.integers(2, size=ROWS),
            "score": random.random(ROWS),
            "change": random.normal(size=ROWS),
            "price": random.gamma(2, 400, ROWS).round(2),
            "region": random.choice(["north", "south", "east", "west"], ROWS),
            "customer": [f"user-{each}" for each in random.integers(10**9, size=ROWS)],
        }
    )

    def write_files() -> dict[str, dict[str, Any]]:
        table.to_csv(Path(folder, "ordinary.csv"), index=False)
        table.loc[::50, "price"], table.loc[::4, "region"] = np.nan, "Zürich"
        text = table.to_csv(index=False, sep=";", decimal=",", na_rep="#N/A")
        Path(folder, "spreadsheet.csv").write_text(f"Sales\n\n{text}", "cp1252", newline="\r\n")
        told = {"sep": ";", "decimal": ",", "skiprows": 2, "encoding": "cp1252"}
        return {"ordinary.csv": {}, "spreadsheet.csv": told}

    return write_files


def ours(folder: str, name: str) -> Callable[[], float]:
    return lambda: read_table(Path(folder, name)).price.sum()


def pandas(folder: str, name: str, options: dict[str, Any]) -> Callable[[], float]:
    return lambda: pd.read_csv(Path(folder, name), **options).price.sum()


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, options in measure(write, folder=folder).result.items():
            file = {"folder": folder, "name": name}
            pairs = [
                (measure(ours, **file), measure(pandas, **file, options=options))
                for _ in range(RUNS)
            ]
            np.testing.assert_allclose(pairs[0][0].result, pairs[0][1].result)
            our_time, their_time = (
                statistics.median(run.seconds for run in runs) for runs in zip(*pairs, strict=True)
            )
            size = Path(folder, name).stat().st_size // 2**20
            peaks = [run.peak_gib for run in pairs[0]]
            rows.append([name, size, our_time, their_time, our_time / their_time, *peaks])
    print_table(["File", "MiB", "read_table, s", "pandas, s", "Ratio", "GiB", "pandas, GiB"], rows)


if __name__ == "__main__":
    main()
