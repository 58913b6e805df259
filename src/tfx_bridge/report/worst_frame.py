"""The content of worst_examples.json as a pandas frame."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tfx_bridge.storage.formats import Json

_COLUMNS = {
    "output": object,
    "file": object,
    "place": "Int64",
    "measure": object,
    "loss": float,
    "label": object,
    "prediction": object,
    "wrong": object,
    "first_position": int,
    "baseline_loss": float,
    "baseline_prediction": object,
    "change": float,
    "got_worse": bool,
    "features": object,
}


def worst_frame(outputs: Sequence[Json]) -> pd.DataFrame:
    rows = [_row(output, example) for output in outputs for example in output["examples"]]
    return pd.DataFrame(rows, columns=list(_COLUMNS), dtype=object).astype(_COLUMNS)


def _row(output: Json, example: Json) -> Json:
    def by_position(values: list[Any]) -> Any:
        return values if output["is_sequence"] else values[0]

    row = example | {name: by_position(example[name]) for name in ("label", "prediction", "wrong")}
    row |= {"output": output["output"], "measure": output["measure"], "baseline_prediction": None}
    if baseline := example["baseline"]:
        row["baseline_loss"] = baseline["loss"]
        row["baseline_prediction"] = by_position(baseline["prediction"])
        row["change"] = float(example["loss"]) - float(baseline["loss"])
    return row | {"got_worse": example["change_rank"] is not None}
