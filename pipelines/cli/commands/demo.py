"""Train, evaluate and push a model, on this machine."""

import argparse
import os
from typing import Any

from tfx_bridge.compat.imports import require_extra
from tfx_bridge.pipelines.cli.demos import selection
from tfx_bridge.pipelines.cli.demos.output_folder import OutputFolder
from tfx_bridge.pipelines.cli.local_path import local_path
from tfx_bridge.pipelines.cli.metadata_store import Store
from tfx_bridge.pipelines.cli.output.formatting import add_json_flag, as_json, as_table
from tfx_bridge.pipelines.cli.output.terminal import STDERR, STDOUT, ExitCode, Terminal, chatter_to
from tfx_bridge.report import Evaluation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    selection.add_arguments(parser)
    add, folder = parser.add_argument, "where everything goes; a later run there reuses it"
    add(
        "--output",
        type=local_path,
        default="demo-output",
        metavar="DIR",
        help=f"{folder} (%(default)s)",
    )
    add("--no-cache", action="store_true", help="run every component anew")
    add("--require-blessing", action="store_true", help="exit with 3 if the model is not blessed")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    require_extra("tfx", "tfx-bridge demo")
    chosen = selection.read(args)
    folder = OutputFolder(args.output.resolve())
    progress_to = STDERR if args.json else STDOUT
    with folder.claimed(), chatter_to(folder.log, progress_to=progress_to) as terminal:
        # After a failure, the last run's summary would be taken for this one's.
        folder.summary.unlink(missing_ok=True)
        summary = _run_pipeline(chosen, folder, terminal, use_cache=not args.no_cache)
        folder.summary.write_text(as_json(summary) + "\n", encoding="utf-8")
    print(as_json(summary) if args.json else _describe(chosen, folder, summary))
    if args.require_blessing and not summary["blessed"]:
        return ExitCode.NOT_BLESSED
    return ExitCode.SUCCESS


def _run_pipeline(
    chosen: selection.Choice, folder: OutputFolder, terminal: Terminal, *, use_cache: bool
) -> dict[str, Any]:
    terminal.say(f"Running the {chosen.name} pipeline on {chosen.data.source}")
    for note in chosen.data.notes:
        terminal.say(f"Note: {note}")
    with terminal.step("Loading TFX"):
        from tfx_bridge.pipelines.cli.demos.figures import figures
        from tfx_bridge.pipelines.cli.demos.local_run import run_locally

        locations = folder.stage(chosen.data.records)
        changes, baseline_notes = _baseline_options(chosen, folder)
        pipeline = chosen.create_pipeline(locations, **changes)
        pipeline.enable_cache = use_cache
    outcome = run_locally(pipeline, folder.metadata, terminal)
    for note in baseline_notes:
        terminal.say(f"Note: {note}")
    return {
        "pipeline": chosen.name,
        "source": chosen.data.source,
        **figures(chosen.data, outcome),
        "blessed": outcome.blessed,
        "reason": outcome.reason,
        "decline": Evaluation.load(outcome.evaluation).content["verdict"].get("decline"),
        "pushed_model": outcome.pushed_model,
        "report": outcome.evaluation / "report.html",
        "evaluation": outcome.evaluation,
        "bundle": outcome.bundle.uri,
        "model": outcome.model,
        "metadata": folder.metadata,
        "cached": outcome.cached,
        "notes": [*chosen.data.notes, *baseline_notes],
    }


def _baseline_options(
    chosen: selection.Choice, folder: OutputFolder
) -> tuple[dict[str, Any], list[str]]:
    """Returns the options that keep a baseline that is gone out of the run, and the reason."""
    if not folder.metadata.exists():
        return {}, []
    store = Store(folder.metadata)
    baseline = store.latest_blessed_model(chosen.options().name)
    if baseline is None:
        return {}, []
    if not os.path.isdir(baseline.uri):
        return {"baseline": False}, [f"There is no baseline, because {baseline.uri} is gone."]
    return {}, []


def _describe(chosen: selection.Choice, folder: OutputFolder, summary: dict[str, Any]) -> str:
    from tfx_bridge.pipelines.cli.demos.figures import table

    blessed = f"yes. {summary['decline']}" if summary["decline"] else "yes"
    results = [
        ["blessed", blessed if summary["blessed"] else f"NO. {summary['reason']}"],
        ["pushed to", summary["pushed_model"] or "nowhere"],
        ["report", summary["report"]],
        ["summary", folder.summary],
        ["log", folder.log],
    ]
    return f"\n{as_table(table(chosen.data, summary))}\n\n{as_table(results)}"
