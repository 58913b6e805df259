"""Stands in for a Kubeflow cluster with an object store, inside this process.

As in a pod, each task starts with an empty disk, gets copies of its declared inputs only, and
has its outputs uploaded when it ends.
"""

import json
import shutil
from graphlib import TopologicalSorter
from pathlib import Path
from unittest import mock

from google.protobuf import json_format
from kfp.dsl.executor import Executor
from kfp.dsl.types import artifact_types

SCHEME = "minio://"


class Cluster:
    def __init__(self, folder):
        self.store = Path(folder, "store")
        self._disk = Path(folder, "pod")

    def path(self, uri):
        return self.store / uri.removeprefix(SCHEME)

    def run(self, kfp_pipeline, **arguments):
        """Returns each task's output artifacts: {display name: {key: RuntimeArtifact dict}}."""
        spec = json_format.MessageToDict(kfp_pipeline.pipeline_spec)
        declared = spec["root"].get("inputDefinitions", {}).get("parameters", {})
        arguments = {name: p.get("defaultValue") for name, p in declared.items()} | arguments
        tasks = spec["root"]["dag"]["tasks"]
        order = TopologicalSorter({n: task.get("dependentTasks", ()) for n, task in tasks.items()})
        produced = {}
        for name in order.static_order():
            component = spec["components"][tasks[name]["componentRef"]["name"]]
            executor = spec["deploymentSpec"]["executors"][component["executorLabel"]]
            given = tasks[name].get("inputs", {})
            parameters = {
                key: value["runtimeValue"]["constant"]
                if "runtimeValue" in value
                else arguments[value["componentInputParameter"]]
                for key, value in given.get("parameters", {}).items()
            }
            if "importer" in executor:
                importer = executor["importer"]
                imported = {"uri": parameters["uri"], "metadata": importer["metadata"]}
                produced[name] = {"artifact": {**imported, "type": importer["typeSchema"]}}
                continue
            sources = {k: v["taskOutputArtifact"] for k, v in given.get("artifacts", {}).items()}
            inputs = {
                key: produced[source["producerTask"]][source["outputArtifactKey"]]
                for key, source in sources.items()
            }
            outputs = {
                key: {"uri": f"{SCHEME}bucket/{name}/{key}", "type": output["artifactType"]}
                for key, output in component.get("outputDefinitions", {})
                .get("artifacts", {})
                .items()
            }
            self._run_pod(executor["container"], parameters, inputs, outputs)
            produced[name] = outputs
        return {tasks[name]["taskInfo"]["name"]: outputs for name, outputs in produced.items()}

    def _run_pod(self, container, parameters, inputs, outputs):
        for artifact in inputs.values():
            _copy(self.path(artifact["uri"]), self._disk / artifact["uri"].removeprefix(SCHEME))
        executor_input = {
            "inputs": {"parameterValues": parameters, "artifacts": _as_lists(inputs)},
            "outputs": {"artifacts": _as_lists(outputs), "outputFile": f"{self._disk}/out.json"},
        }
        scope = {}
        exec(container["command"][-1], scope)
        with mock.patch.object(artifact_types, "_MINIO_LOCAL_MOUNT_PREFIX", f"{self._disk}/"):
            Executor(executor_input, scope[container["args"][-1]]).execute()
        reported = json.loads((self._disk / "out.json").read_text(), parse_int=float)
        for key, artifact in outputs.items():
            artifact["metadata"] = reported["artifacts"][key]["artifacts"][0]["metadata"]
            _copy(self._disk / artifact["uri"].removeprefix(SCHEME), self.path(artifact["uri"]))
        shutil.rmtree(self._disk)


def _as_lists(artifacts):
    return {key: {"artifacts": [artifact]} for key, artifact in artifacts.items()}


def _copy(source, target):
    """Copies files only: an object store has no empty folders."""
    for file in [source] if source.is_file() else filter(Path.is_file, source.rglob("*")):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
