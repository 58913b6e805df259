"""The container command on Vertex AI of a task that evaluates, makes or takes a model.

It is TFX's own. An Evaluator gets two more outputs for the console, and a model's large properties
travel in its file.

Compiled jobs name this module, so its name and its flags must not change.
"""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tfx_bridge import storage
from tfx_bridge.bundle.model_record import left_in_file
from tfx_bridge.compat.cloud_task import parse_flags, run_executor
from tfx_bridge.report.console import console_views
from tfx_bridge.storage.formats import MODEL_PROPERTIES, Json

PIPELINE_FLAG = "--tfx_bridge_pipeline"
# The schema of each output. TFX has no artifact class for either, so it must not see them.
VIEWS = {"metrics": "system.Metrics", "report": "system.HTML"}
_IN_FILE = "tfx_bridge_properties_in_file"


def _parse_flags(argv: Sequence[str]) -> tuple[Any, list[str]]:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument(PIPELINE_FLAG, dest="pipeline")
    own, rest = parser.parse_known_args(argv[1:])
    args, beam_args = parse_flags([argv[0], *rest])
    args.pipeline = own.pipeline
    return args, beam_args


def main(parsed: tuple[Any, list[str]]) -> None:
    """Only an Evaluator is given the pipeline's name."""
    args = parsed[0]
    task = json.loads(args.json_serialized_invocation_args)
    inputs, outputs = task.setdefault("inputs", {}), task["outputs"].get("artifacts", {})
    for artifact in _artifacts(inputs):
        if artifact.get("metadata", {}).pop(_IN_FILE, None):
            artifact["metadata"] |= MODEL_PROPERTIES.read(artifact["uri"])["properties"]
    if args.pipeline:
        views = {key: outputs.pop(key)["artifacts"][0] for key in VIEWS}
        # TFX reads one of these, by the version of the job's spec.
        inputs.setdefault("parameters", {})["pipeline_name"] = {"stringValue": args.pipeline}
        inputs.setdefault("parameterValues", {})["pipeline_name"] = args.pipeline
    args.json_serialized_invocation_args = json.dumps(task)
    run_executor(parsed)

    reported = json.loads(storage.read(path := task["outputs"]["outputFile"]))
    for artifact in (each for each in _artifacts(reported) if each.get("metadata")):
        for name in left_in_file(artifact["uri"]):
            if artifact["metadata"].pop(name, None) is not None:
                artifact["metadata"][_IN_FILE] = 1
    if args.pipeline:
        numbers, page = console_views(outputs["evaluation"]["artifacts"][0]["uri"])
        storage.write(views["report"]["uri"], page)
        views["metrics"]["metadata"] = numbers
        reported["artifacts"] |= {key: {"artifacts": [view]} for key, view in views.items()}
    storage.write(path, json.dumps(reported).encode())


def _artifacts(side: Json) -> Iterator[Json]:
    return (each for key in side.get("artifacts", {}).values() for each in key.get("artifacts", ()))


if __name__ == "__main__":
    main(_parse_flags(sys.argv))
