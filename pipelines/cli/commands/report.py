"""Write report.html and results.json for an evaluation, ours or the stock Evaluator's."""

import argparse

from tfx_bridge import report
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.local_path import local_path
from tfx_bridge.pipelines.cli.output.formatting import add_json_flag, as_json, printable
from tfx_bridge.pipelines.cli.output.terminal import ExitCode, chatter_to
from tfx_bridge.report.folder import Folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="the evaluation's folder")
    output = "write the page here, and leave the evaluation's folder as it is"
    parser.add_argument("--output", type=local_path, metavar="FILE", help=output)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.output and args.output.is_dir():
        raise BridgeError(f"--output names a file, such as report.html. {args.output} is a folder.")
    with chatter_to(None) as terminal:
        folder = Folder(args.path)
        if not folder.names:
            raise folder.no_evaluation()
        with terminal.step("Writing the report"):
            if args.output:
                page = report.Evaluation.load(folder.uri).html()
                args.output.parent.mkdir(parents=True, exist_ok=True)
                args.output.write_text(page, encoding="utf-8")
                path = str(args.output.resolve())
            else:
                path = report.write_report(folder.uri)
    print(as_json({"report": path}) if args.json else printable(path))
    return ExitCode.SUCCESS
