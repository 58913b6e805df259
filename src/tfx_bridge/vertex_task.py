"""The container command of an Evaluator on Vertex AI: TFX's own, and two outputs for the console.

Compiled jobs name this module, so its name and its flags must not change.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from typing import Any

from tfx_bridge import storage
from tfx_bridge.compat.cloud_task import parse_flags, run_executor
from tfx_bridge.report.console import console_views

PIPELINE_FLAG = "--tfx_bridge_pipeline"
# The schema of each output. TFX has no artifact class for either, so it must not see them.
VIEWS = {"metrics": "system.Metrics", "report": "system.HTML"}


def _parse_flags(argv: Sequence[str]) -> tuple[Any, list[str]]:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument(PIPELINE_FLAG, dest="pipeline", required=True)
    own, rest = parser.parse_known_args(argv[1:])
    args, beam_args = parse_flags([argv[0], *rest])
    args.pipeline = own.pipeline
    return args, beam_args


def main(parsed: tuple[Any, list[str]]) -> None:
    args = parsed[0]
    task = json.loads(args.json_serialized_invocation_args)
    inputs, outputs = task.setdefault("inputs", {}), task["outputs"]["artifacts"]
    views = {key: outputs.pop(key)["artifacts"][0] for key in VIEWS}
    # TFX reads one of these, by the version of the job's spec.
    inputs.setdefault("parameters", {})["pipeline_name"] = {"stringValue": args.pipeline}
    inputs.setdefault("parameterValues", {})["pipeline_name"] = args.pipeline
    args.json_serialized_invocation_args = json.dumps(task)
    run_executor(parsed)

    numbers, page = console_views(outputs["evaluation"]["artifacts"][0]["uri"])
    storage.write(views["report"]["uri"], page)
    views["metrics"]["metadata"] = numbers
    reported = json.loads(storage.read(path := task["outputs"]["outputFile"]))
    reported["artifacts"] |= {key: {"artifacts": [view]} for key, view in views.items()}
    storage.write(path, json.dumps(reported).encode())


if __name__ == "__main__":
    main(_parse_flags(sys.argv))
