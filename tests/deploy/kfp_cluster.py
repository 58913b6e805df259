"""Stands in for a Kubeflow cluster, inside this process, with the rules of KFP 2.5's backend.

- A task is recorded under its display name, and looked up as a producer by its key.
- The root is the run's, or the cluster's. The one in the compiled pipeline is ignored.
- An output's URI ends in `<task>/<uuid>/<key>`.
- A pod starts with an empty disk. Every object of its declared inputs is saved there as a file,
  folder markers too, and whatever it leaves at its outputs' paths is uploaded.
- A task's inputs, with their metadata, reach it as one command-line argument.
- A task with the cache on is skipped if its command and inputs have been seen.
"""

import contextlib
import http.server
import json
import os
import shutil
import threading
import uuid
from graphlib import TopologicalSorter
from pathlib import Path
from unittest import mock

from google.protobuf import json_format
from kfp.dsl.executor import Executor
from kfp.dsl.types import artifact_types

from tests.deploy.gcs_emulator import Objects

_DEFAULT_ROOT = "minio://mlpipeline/v2/artifacts"
_LONGEST_ARGUMENT = 128 * 1024


class Cluster:
    def __init__(self, folder, cloud_storage=None):
        self.stores = {"minio": Objects(), "gs": cloud_storage}
        self._disk = Path(folder, "pod")
        self._cache = {}

    def read(self, uri):
        scheme, key = uri.split("://")
        return self.stores[scheme].get(key)

    def uris(self, prefix):
        scheme, key = prefix.split("://")
        return [f"{scheme}://{found}" for found in self.stores[scheme].keys(key)]

    def run(self, pipeline, pipeline_root=None, **arguments):
        """Returns each task's output artifacts: {task: {key: RuntimeArtifact dict}}."""
        is_compiled = isinstance(pipeline, dict)
        spec = pipeline if is_compiled else json_format.MessageToDict(pipeline.pipeline_spec)
        root = f"{(pipeline_root or _DEFAULT_ROOT).rstrip('/')}/{spec['pipelineInfo']['name']}"
        root += f"/{uuid.uuid4()}"
        declared = spec["root"].get("inputDefinitions", {}).get("parameters", {})
        arguments = {name: p.get("defaultValue") for name, p in declared.items()} | arguments
        tasks = spec["root"]["dag"]["tasks"]
        order = TopologicalSorter({n: task.get("dependentTasks", ()) for n, task in tasks.items()})
        produced = {}
        for task in map(tasks.get, order.static_order()):
            name = task["taskInfo"]["name"]
            produced[name] = self._run_task(spec, task, arguments, produced, f"{root}/{name}")
        return produced

    def _run_task(self, spec, task, arguments, produced, folder):
        component = spec["components"][task["componentRef"]["name"]]
        executor = spec["deploymentSpec"]["executors"][component["executorLabel"]]
        given = task.get("inputs", {})
        parameters = {
            key: value["runtimeValue"]["constant"]
            if "runtimeValue" in value
            else arguments[value["componentInputParameter"]]
            for key, value in given.get("parameters", {}).items()
        }
        if importer := executor.get("importer"):
            imported = {"uri": parameters["uri"], "metadata": importer["metadata"]}
            return {"artifact": {**imported, "type": importer["typeSchema"]}}
        inputs = {}
        for key, wire in given.get("artifacts", {}).items():
            source = wire["taskOutputArtifact"]
            assert source["producerTask"] in produced, f"cannot find producer task {source}"
            inputs[key] = produced[source["producerTask"]][source["outputArtifactKey"]]
        fingerprint = json.dumps([executor, parameters, inputs], sort_keys=True)
        if not (task.get("cachingOptions", {}).get("enableCache") and fingerprint in self._cache):
            folder += f"/{uuid.uuid4()}"
            declared = component.get("outputDefinitions", {}).get("artifacts", {})
            outputs = {
                key: {"uri": f"{folder}/{key}", "type": output["artifactType"]}
                for key, output in declared.items()
            }
            self._run_pod(executor["container"], parameters, inputs, outputs)
            self._cache[fingerprint] = outputs
        return self._cache[fingerprint]

    def _run_pod(self, container, parameters, inputs, outputs):
        shutil.rmtree(self._disk, ignore_errors=True)
        for artifact in inputs.values():
            for uri in self.uris(artifact["uri"]):
                self._path(uri).parent.mkdir(parents=True, exist_ok=True)
                self._path(uri).write_bytes(self.read(uri))
        executor_input = {
            "inputs": {"parameterValues": parameters, "artifacts": _as_lists(inputs)},
            "outputs": {"artifacts": _as_lists(outputs), "outputFile": f"{self._disk}/out.json"},
        }
        assert len(json.dumps(executor_input)) < _LONGEST_ARGUMENT, "argument list too long"
        scope = {}
        exec(container["command"][-1], scope)
        with mock.patch.multiple(
            artifact_types,
            _MINIO_LOCAL_MOUNT_PREFIX=f"{self._disk}/minio/",
            _GCS_LOCAL_MOUNT_PREFIX=f"{self._disk}/gs/",
        ):
            Executor(executor_input, scope[container["args"][-1]]).execute()
        reported = json.loads((self._disk / "out.json").read_text(), parse_int=float)
        for key, artifact in outputs.items():
            artifact["metadata"] = reported["artifacts"][key]["artifacts"][0]["metadata"]
            path = self._path(artifact["uri"])
            for file in filter(Path.is_file, [path, *path.rglob("*")]):
                scheme, name = file.relative_to(self._disk).as_posix().split("/", 1)
                self.stores[scheme].put(name, file.read_bytes())

    def _path(self, uri):
        return self._disk / os.path.normpath(uri.replace("://", "/"))


def _as_lists(artifacts):
    return {key: {"artifacts": [artifact]} for key, artifact in artifacts.items()}


@contextlib.contextmanager
def api_server():
    """Yields the address of a KFP API on loopback, and the list of the runs submitted to it."""
    runs = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self._send({})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path.endswith("/runs"):
                runs.append(body)
            self._send({"experiment_id": "1", "run_id": "1"})

        def _send(self, answer):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", runs
        finally:
            server.shutdown()
