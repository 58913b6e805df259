"""Print and draw the gated metrics of several runs, or of a pushed model and those before it."""

import argparse
from collections.abc import Sequence

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.local_path import local_path
from tfx_bridge.pipelines.cli.output.formatting import add_json_flag, as_json, as_table, printable
from tfx_bridge.pipelines.cli.output.page_file import check_page_path, write_page
from tfx_bridge.pipelines.cli.output.terminal import ExitCode, chatter_to
from tfx_bridge.report import runs, text
from tfx_bridge.report.evaluation import load_runs
from tfx_bridge.storage.formats import Json

_BARS = "▁▂▃▄▅▆▇█"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths = "evaluations or a folder above them, a pushed model or a Pusher's destination"
    parser.add_argument("paths", nargs="+", metavar="PATH", help=paths)
    output = "also write a page of charts"
    parser.add_argument("--output", type=local_path, metavar="FILE", help=output)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from tfx_bridge.report.page import history_page

    check_page_path(args.output, "history.html")
    with chatter_to(None):
        history = _pushed(args.paths) or [summary for summary, _ in load_runs(args.paths)]
    page = write_page(args.output, history_page(history)) if args.output else None
    if args.json:
        print(as_json({"runs": history, "page": page}))
    else:
        print(*filter(None, [_table(history), _lines(history), printable(page or "")]), sep="\n\n")
    return ExitCode.SUCCESS


def _pushed(paths: Sequence[str]) -> list[Json]:
    from tfx_bridge.bundle import history, pushed

    path = storage.location(paths[0])
    if paths[1:] or not storage.is_folder(path):
        return []
    if found := history.of_pushed_model(path) or history.of_latest_version(path):
        return found[::-1]
    models = [path, storage.join(path, pushed.latest_version(path) or "")]
    if any(storage.exists(storage.join(each, "saved_model.pb")) for each in models):
        raise BridgeError(
            f"The model in {path} carries no history. Only our Pusher gives it one, from our "
            "Evaluator's blessing. Give the folder of the evaluations instead."
        )
    return []


def _table(history: Sequence[Json]) -> str:
    """A column that no run has is left out."""
    columns = [("time", [text.time(run["time"]) for run in history])]
    for field in ("version", "run", "span", "rows", "blessed"):
        columns.append((field, [run.get(field) for run in history]))
    for name in runs.followed_metrics(history):
        found = [runs.metric_in(run, name) for run in history]
        columns.append((name, [each.get("value") for each in found]))
        columns.append(("baseline", [each.get("baseline") for each in found]))
    shown = [(title, *cells) for title, cells in columns if cells.count(None) < len(cells)]
    return as_table(zip(*shown, strict=True))


def _lines(history: Sequence[Json]) -> str:
    """One bar for each run, from the metric's lowest value to its highest."""
    lines = []
    for name in runs.followed_metrics(history):
        values = [runs.metric_in(run, name).get("value") for run in history]
        known = [each for each in values if each is not None]
        low, high = min(known), max(known)
        steps = (len(_BARS) - 1) / (high - low or 1)
        bars = "".join("·" if v is None else _BARS[round((v - low) * steps)] for v in values)
        lines.append([name, bars, f"{text.measure(low)} to {text.measure(high)}"])
    return as_table(lines)
