"""Compile a demo pipeline for Vertex AI or Kubeflow.

Nothing is uploaded or submitted. The command ends by saying what is left to do.
"""

import argparse
import os
import shlex
from pathlib import Path

from tfx_bridge import storage
from tfx_bridge.beam_setup import complete_beam_args, with_local_defaults
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.demos import selection
from tfx_bridge.pipelines.cli.local_path import local_path
from tfx_bridge.pipelines.cli.output.formatting import printable
from tfx_bridge.pipelines.cli.output.terminal import ExitCode, chatter_to
from tfx_bridge.pipelines.locations import Locations

_SUFFIXES = {"vertex": (".json",), "kubeflow": (".yaml", ".yml")}
_SUBMIT = (
    "import sys, kfp; url, file, root = sys.argv[1:]; "
    "kfp.Client(url).create_run_from_pipeline_package(file, pipeline_root=root)"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, under_root = parser.add_argument, "(default: under the pipeline root)"
    add("--target", required=True, choices=tuple(_SUFFIXES))
    add("--image", required=True, help="an image built from the Dockerfile")
    add("--pipeline-root", required=True, metavar="URI", help="where the tasks put their artifacts")
    add(
        "--output",
        type=local_path,
        metavar="FILE",
        help="default: PIPELINE.json, or .yaml for kubeflow",
    )
    selection.add_arguments(parser)
    add("--data-root", metavar="URI", help=f"where the tasks read the examples {under_root}")
    add("--serving-root", metavar="URI", help=f"where blessed models go {under_root}")
    beam = "a Beam argument, as in --beam-arg=--runner=DataflowRunner; may be repeated"
    add("--beam-arg", action="append", default=[], metavar="ARG", help=beam)


def run(args: argparse.Namespace) -> int:
    if not args.image.strip():
        raise BridgeError("--image is empty. Name an image that was built from the Dockerfile.")
    chosen = selection.read(args)
    output = _output_file(args, chosen.name)
    locations = _locations(args, chosen.data.records.digest)
    # A remote folder is left to the user's own tools and credentials.
    data_is_remote = storage.is_remote(locations.data_root)
    data_folder = f"{output.with_suffix('')}-data" if data_is_remote else locations.data_root

    with chatter_to(None):
        beam_args = with_local_defaults(args.beam_arg)
        complete_beam_args(beam_args)  # Refuses now what the tasks would refuse later.
        output.parent.mkdir(parents=True, exist_ok=True)
        if args.target == "vertex":
            from tfx_bridge.vertex import compile_job

            pipeline = chosen.create_pipeline(locations, beam_args)
            compile_job(pipeline, image=args.image, output=output)
        else:
            from tfx_bridge.kubeflow import to_kfp_pipeline

            pipeline = chosen.create_pipeline(locations, beam_args, pushed_baseline=True)
            kfp_pipeline = to_kfp_pipeline(pipeline, image=args.image)
            from kfp.compiler import Compiler

            Compiler().compile(kfp_pipeline, str(output))
        chosen.data.records.write(data_folder)

    lines = [f"Note: {note}" for note in chosen.data.notes]
    lines += [f"Wrote the {chosen.name} pipeline to {output}, and its examples to {data_folder}."]
    if data_is_remote:
        copy = shlex.join(["gcloud", "storage", "rsync", data_folder, locations.data_root])
        lines += ["Before you run it, copy the examples to where it reads them:", f"  {copy}"]
    if args.target == "kubeflow":
        lines += ["Start a run with this, and your cluster's address in place of URL:"]
        lines += [f"  {_kubeflow_command(output, locations.pipeline_root)}"]
    print(*map(printable, lines), sep="\n")
    return ExitCode.SUCCESS


def _kubeflow_command(output: Path, root: str) -> str:
    """KFP ignores the root in a compiled pipeline, and `kfp run create` cannot name one."""
    return shlex.join(["python", "-c", _SUBMIT, "URL", str(output), root])


def _output_file(args: argparse.Namespace, name: str) -> Path:
    suffixes = _SUFFIXES[args.target]
    output = args.output or Path(name + suffixes[0])
    if output.is_dir():
        return output / (name + suffixes[0])
    if output.suffix not in suffixes:
        raise BridgeError(
            f"For {args.target}, --output must end in {suffixes[0]}, unlike {output}."
        )
    return output


def _locations(args: argparse.Namespace, data_digest: str) -> Locations:
    root = _absolute("--pipeline-root", args.pipeline_root)
    if args.target == "vertex":
        _require_readable("--pipeline-root", root, "Vertex AI takes only Cloud Storage")
    data_root = _absolute("--data-root", args.data_root or storage.join(root, "data", data_digest))
    serving_root = _absolute("--serving-root", args.serving_root or storage.join(root, "serving"))
    for flag, uri in (("--data-root", data_root), ("--serving-root", serving_root)):
        _require_readable(flag, uri, "TensorFlow reaches no other object store")
    return Locations(data_root=data_root, pipeline_root=root, serving_root=serving_root)


def _require_readable(flag: str, uri: str, reason: str) -> None:
    if storage.is_remote(uri) and not storage.in_cloud_storage(uri):
        raise BridgeError(
            f"{flag} cannot be {uri}: {reason}. Set it to a gs:// URI, or to a folder that every "
            "task has mounted."
        )


def _absolute(flag: str, uri: str) -> str:
    if not uri.strip():
        raise BridgeError(f"{flag} is empty.")
    return uri if storage.is_remote(uri) else os.path.abspath(uri)
