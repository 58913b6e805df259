"""A Beam worker process, for --environment_type=PROCESS.

It does what the launcher in a worker image does: asks the runner for the job, installs the
packages that the job staged, and becomes Beam's Python worker. Its output goes to a log of its own.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import grpc
from apache_beam.portability.api import (
    beam_artifact_api_pb2,
    beam_artifact_api_pb2_grpc,
    beam_provision_api_pb2,
    beam_provision_api_pb2_grpc,
    beam_runner_api_pb2,
)
from google.protobuf import json_format, text_format


def download(info, folder, identity):
    channel = grpc.insecure_channel(info.artifact_endpoint.url)
    service = beam_artifact_api_pb2_grpc.ArtifactRetrievalServiceStub(channel)
    for artifact in info.dependencies:
        role = beam_runner_api_pb2.ArtifactStagingToRolePayload.FromString(artifact.role_payload)
        request = beam_artifact_api_pb2.GetArtifactRequest(artifact=artifact)
        chunks = service.GetArtifact(request, metadata=identity)
        (folder / Path(role.staged_name).name).write_bytes(b"".join(part.data for part in chunks))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--id")
    parser.add_argument("--provision_endpoint")
    args, _ = parser.parse_known_args()
    folder = Path(os.environ["WORKERS_FOLDER"], str(os.getpid()))
    folder.mkdir(parents=True)
    with open(folder / "log", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)

    identity = [("worker_id", args.id)]
    channel = grpc.insecure_channel(args.provision_endpoint)
    service = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel)
    request = beam_provision_api_pb2.GetProvisionInfoRequest()
    info = service.GetProvisionInfo(request, metadata=identity).info
    download(info, folder, identity)
    wheels = list(folder.glob("*.whl"))
    if wheels:
        pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", folder / "packages", *wheels], check=True)

    environment = {
        **os.environ,
        "PYTHONPATH": str(folder / "packages"),
        "WORKER_ID": args.id,
        "PIPELINE_OPTIONS": json_format.MessageToJson(info.pipeline_options),
        "CONTROL_API_SERVICE_DESCRIPTOR": text_format.MessageToString(info.control_endpoint),
        "RUNNER_CAPABILITIES": " ".join(info.runner_capabilities),
    }
    os.chdir(folder)
    start = (
        "import runpy, tfx_bridge; print('package:', tfx_bridge.__file__, flush=True); "
        "runpy.run_module('apache_beam.runners.worker.sdk_worker_main', run_name='__main__')"
    )
    os.execve(sys.executable, [sys.executable, "-c", start], environment)


if __name__ == "__main__":
    main()
