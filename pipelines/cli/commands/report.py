"""Write report.html and results.json for an evaluation, ours or the stock Evaluator's."""

import argparse

from tfx_bridge import report
from tfx_bridge.pipelines.cli.local_path import local_path
from tfx_bridge.pipelines.cli.output.formatting import add_json_flag, as_json, printable
from tfx_bridge.pipelines.cli.output.page_file import check_page_path, write_page
from tfx_bridge.pipelines.cli.output.terminal import ExitCode, chatter_to
from tfx_bridge.report.folder import Folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="the evaluation's folder")
    output = "write the page here, and leave the evaluation's folder as it is"
    parser.add_argument("--output", type=local_path, metavar="FILE", help=output)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    check_page_path(args.output, "report.html")
    with chatter_to(None) as terminal:
        folder = Folder(args.path)
        if not folder.names:
            raise folder.no_evaluation()
        with terminal.step("Writing the report"):
            if args.output:
                path = write_page(args.output, report.Evaluation.load(folder.uri).html())
            else:
                path = report.write_report(folder.uri)
    print(as_json({"report": path}) if args.json else printable(path))
    return ExitCode.SUCCESS
