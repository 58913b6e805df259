"""The results that a blessing keeps, and that travel with a pushed model.

A history is a list of runs, the model's own first. A run has overall numbers and no row or slice.
"""

from collections.abc import Sequence
from typing import Any

from tfx_bridge import storage
from tfx_bridge.bundle import pushed
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import BLESSED_HISTORY, PUSHED_HISTORY, Json

_MOST_EARLIER = 50


def keep_in_blessing(blessing: Any, model: Any, run: Json, earlier: Sequence[Json]) -> None:
    runs = [run | {"model_digest": _digest(model)}, *earlier[:_MOST_EARLIER]]
    BLESSED_HISTORY.write(storage.location(blessing), {"runs": runs})


def of_baseline(model: Any, blessing: Any) -> list[Json]:
    """Returns what the baseline's blessing has kept, or else what was pushed with it."""
    if not (runs := _of_blessing(blessing)):
        runs = of_pushed_model(model)
    elif runs[0]["model_digest"] != _digest(model):
        raise BridgeError(
            f"baseline_blessing, {blessing.uri}, is not the blessing of baseline_model, "
            f"{model.uri}. Take both from one resolver."
        )
    if runs and model.has_custom_property(pushed.VERSION):
        runs[0]["version"] = model.get_string_custom_property(pushed.VERSION)
    return runs


def of_pushed_model(model: Any) -> list[Json]:
    """A SavedModel may have brought along its base model's history, which is passed over."""
    folder = storage.join(layout.saved_model_in(storage.location(model)), layout.EXTRA_ASSETS)
    runs = PUSHED_HISTORY.read(folder)["runs"] if PUSHED_HISTORY.is_in(folder) else []
    return runs if runs and runs[0]["model_digest"] == _digest(model) else []


def of_latest_version(destination: str) -> list[Json]:
    version = pushed.latest_version(destination)
    runs = of_pushed_model(storage.join(destination, version)) if version else []
    return [runs[0] | {"version": version}, *runs[1:]] if runs else []


def to_push(model: Any, blessing: Any, destination: str) -> list[Json]:
    """A run that had no baseline goes on from the history in the destination."""
    runs = _of_blessing(blessing)
    if not (runs and runs[0]["model_digest"] == _digest(model)):
        runs = of_pushed_model(model)
    if len(runs) == 1:
        runs += [each for each in of_latest_version(destination) if each["time"] < runs[0]["time"]]
    return runs[: 1 + _MOST_EARLIER]


def write_into(saved_model: str, runs: Sequence[Json]) -> None:
    if runs:
        PUSHED_HISTORY.write(storage.join(saved_model, layout.EXTRA_ASSETS), {"runs": runs})


def _of_blessing(blessing: Any) -> list[Json]:
    """The stock Evaluator leaves the file empty."""
    folder = blessing and storage.location(blessing)
    is_kept = folder and storage.size(BLESSED_HISTORY.path(folder))
    return list(BLESSED_HISTORY.read(folder)["runs"]) if is_kept else []


def _digest(model: Any) -> str:
    digests = pushed.identity(layout.saved_model_in(storage.location(model)))
    return "-".join(each[:16] for each in digests[:4])
