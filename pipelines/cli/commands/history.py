"""Print and draw the gated metrics of several runs, or of a pushed model and those before it."""

import argparse
from collections.abc import Sequence

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.local_path import local_path
from tfx_bridge.pipelines.cli.output.formatting import add_json_flag, as_json, as_table, printable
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

    if args.output and args.output.is_dir():
        raise BridgeError(
            f"--output names a file, such as history.html. {args.output} is a folder."
        )
    with chatter_to(None):
        history = _pushed(args.paths) or [summary for summary, _ in load_runs(args.paths)]
    page = str(args.output.resolve()) if args.output else None
    if args.output:
        args.output.parent.mkdir(parents=True, exist_ok=True)
        args.output.write_text(history_page(history), encoding="utf-8")
    if args.json:
        print(as_json({"runs": history, "page": page}))
    else:
        print(*filter(None, [_table(history), _lines(history), printable(page or "")]), sep="\n\n")
    return ExitCode.SUCCESS


def _pushed(paths: Sequence[str]) -> list[Json]:
    from tfx_bridge.bundle import history

    path = storage.location(paths[0])
    found = history.of_pushed_model(path) or history.of_latest_version(path)
    return [] if paths[1:] else found[::-1]


def _table(history: Sequence[Json]) -> str:
    names = runs.followed_metrics(history)
    rows = [
        [
            *(text.time(run["time"]), run["run"], run["span"], run["rows"], run["blessed"]),
            *(runs.metric_in(run, name).get("value") for name in names),
        ]
        for run in history
    ]
    return as_table([["time", "run", "span", "rows", "blessed", *names], *rows])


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
