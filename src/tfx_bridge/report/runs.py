"""A run: when and on what an evaluation was made, with its overall numbers. Also finding runs."""

import datetime
import re
from collections.abc import Iterator, Sequence
from typing import Any

from tfx_bridge import storage
from tfx_bridge.report.folder import Folder, strict
from tfx_bridge.report.results import Results, Series, number_of
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import Json

RUN_FIELDS: Sequence[str] = ("time", "pipeline", "run", "span", "split", "data")
_MOST_METRICS, _MOST_FOLLOWED, _MOST_PLACES = 100, 8, 20
# Kubeflow's is the deepest: <root>/<pipeline>/<run>/<task>/<uuid>/evaluation.
_DEEPEST = 5


def new_run(data: Sequence[str], **known: Any) -> Json:
    """Returns the `RUN_FIELDS` of an evaluation that starts now."""
    now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds")
    more = [f"and {len(data) - _MOST_PLACES:,} more"] * (len(data) > _MOST_PLACES)
    return dict.fromkeys(RUN_FIELDS) | known | {"time": now, "data": [*data[:_MOST_PLACES], *more]}


def run_name(uri: str) -> str:
    """Returns the folder's name. On Vertex AI and Kubeflow, it is the one above the task's."""
    *above, name = storage.location(uri).split("/")
    if above and re.fullmatch(layout.TASK_UUID, above[-1]):
        above.pop()
    return above[-2] if name == "evaluation" and len(above) > 1 else name


def summary(results: Results) -> Json:
    """Returns the run as a history keeps it. Slices are left out, since their names are data."""
    content = results.content
    metrics = [
        _metric(results, series, entry)
        for series, entry in results.overall.items()
        if "value" in entry and series.model != results.baseline
    ]
    losses = [each for each in content.get("losses", ()) if each["model"] != results.baseline]
    run: Json = content.get("run") or dict.fromkeys(RUN_FIELDS)
    return run | {
        "rows": content["rows"],
        "blessed": content["verdict"]["blessed"],
        "metrics": sorted(metrics, key=lambda each: not each["is_gated"])[:_MOST_METRICS],
        "losses": [{k: each[k] for k in ("output", "measure", "mean", "error")} for each in losses],
    }


def _metric(results: Results, series: Series, entry: Json) -> Json:
    fields: Json = {
        "name": results.title(series),
        "value": number_of(entry),
        "baseline": number_of(results.baseline_entry(results.overall, series)),
        "is_gated": series in results.checks,
        "is_count": results.is_count(series),
    }
    fields |= {end: entry[end] for end in ("lower", "upper") if end in entry}
    return dict(strict(fields))


def followed_metrics(history: Sequence[Json]) -> list[str]:
    """Returns the names of the gated metrics, or with no gate of the first few, newest first."""
    metrics = [m for run in reversed(history) for m in run["metrics"] if m["value"] is not None]
    gated = [each for each in metrics if each["is_gated"]]
    chosen = gated or [each for each in metrics if not each["is_count"]]
    return list(dict.fromkeys(each["name"] for each in chosen))[: _MOST_FOLLOWED if gated else 4]


def metric_in(run: Json, name: str) -> Json:
    return next((each for each in run["metrics"] if each["name"] == name), {})


def evaluations_under(uri: str, depth: int = _DEEPEST) -> Iterator[str]:
    """Yields the folders that hold a finished evaluation, in the order of their names."""
    folder = Folder(uri)
    if folder.shards("metrics") or layout.results_in(folder.uri):
        yield folder.uri
        return
    for name in sorted(folder.names if depth else (), key=lambda name: (len(name), name)):
        is_other = name.startswith((".", layout.SPLIT_PREFIX, layout.SERVING, layout.UNAUDITED))
        if not is_other and storage.is_folder(folder.path(name)):
            yield from evaluations_under(folder.path(name), depth - 1)
