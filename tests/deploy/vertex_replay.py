"""Stands in for Vertex AI Pipelines: runs a compiled job's tasks by their container commands."""

import copy
import importlib
import json
import os
import re
import subprocess
from graphlib import TopologicalSorter
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).parents[2]


def run_command(python, command):
    """Runs a container's command in a process of its own, with this environment as the image."""
    assert command[0] == "python"
    done = subprocess.run([python, *command[1:]], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]


def call_entrypoint(command):
    """Runs the same command's module in this process, which saves importing TFX again."""
    assert command[:2] == ["python", "-m"]
    entrypoint = importlib.import_module(command[2])
    entrypoint.main(entrypoint._parse_flags(command[2:]))


class Replay:
    """One project's history of runs. As on Vertex, no MLMD is there, nor any output's folder."""

    def __init__(self, run_command):
        self.run_command = run_command
        self._history = []
        self._last_run = {}
        self._runs = 0

    def run(self, job, cached=()):
        """Returns each task's output artifacts: {task: {key: [RuntimeArtifact as a dict]}}.

        The tasks in `cached` keep their outputs from the run before.
        """
        self._runs += 1
        spec = job["pipelineSpec"]
        tasks = spec["root"]["dag"]["tasks"]
        root = os.path.join(job["runtimeConfig"]["gcsOutputDirectory"], f"run-{self._runs}")
        produced = {}
        order = TopologicalSorter({name: _upstream(task) for name, task in tasks.items()})
        for name in order.static_order():
            component = spec["components"][tasks[name]["componentRef"]["name"]]
            executor = spec["deploymentSpec"]["executors"][component["executorLabel"]]
            inputs = _inputs(tasks[name], produced, job["runtimeConfig"].get("parameters", {}))
            if name in cached:
                produced[name] = self._last_run[name]
            elif "resolver" in executor:
                produced[name] = self._resolve(executor["resolver"], inputs)
            else:
                folder = os.path.join(root, name)
                produced[name] = self._run_task(executor["container"], component, inputs, folder)
        self._last_run = produced
        return produced

    def _run_task(self, container, component, inputs, folder):
        declared = component.get("outputDefinitions", {}).get("artifacts", {})
        outputs = {
            key: {
                "name": f"projects/1/locations/here/artifacts/{len(self._history)}-{key}",
                "type": definition["artifactType"],
                "uri": os.path.join(folder, key),
                "metadata": {},
            }
            for key, definition in declared.items()
        }
        output_file = Path(folder, "executor_output.json")
        # A bucket needs no parent folder for a file, and a disk does.
        output_file.parent.mkdir(parents=True)
        hook = container.get("lifecycle", {}).get("preCacheCheck")
        for step in filter(None, [hook, container]):
            artifacts = {key: {"artifacts": [artifact]} for key, artifact in outputs.items()}
            executor_input = {
                "inputs": inputs,
                "outputs": {"artifacts": artifacts, "outputFile": str(output_file)},
            }
            command = [*step["command"], *step["args"]]
            command = [json.dumps(executor_input) if x == "{{$}}" else x for x in command]
            assert max(len(each.encode()) for each in command) < 2**17, "Linux allows no more"
            self.run_command(command)
            reported = json.loads(output_file.read_text())
            for key, listed in reported.get("artifacts", {}).items():
                outputs[key]["metadata"].update(listed["artifacts"][0].get("metadata", {}))
        self._history += outputs.values()
        return {key: [artifact] for key, artifact in outputs.items()}

    def _resolve(self, resolver, inputs):
        found = {}
        for key, query in resolver["outputArtifactQueries"].items():
            clauses = [clause.split("=", 1) for clause in query["filter"].split(" AND ")]
            found[key] = [
                artifact
                for artifact in self._history
                if all(_matches(artifact, field, value, inputs) for field, value in clauses)
            ][-1:]
        return copy.deepcopy(found)


def _matches(artifact, field, value, inputs):
    if field == "schema_title":
        kind = artifact["type"]
        return (
            kind.get("schemaTitle") or yaml.safe_load(kind["instanceSchema"])["title"]
        ) == value.strip('"')
    if field == "name":
        key, name = re.findall(r"\['(\w+)'\]", value)
        given = inputs["artifacts"][key]["artifacts"]
        return bool(given) and given[0]["metadata"][name] == artifact["name"]
    if field.startswith("metadata."):
        return artifact["metadata"].get(field.split(".")[1]) == float(value)
    assert (field, value) == ("state", "LIVE")
    return True


def _artifact_sources(task):
    artifacts = task.get("inputs", {}).get("artifacts", {})
    return {key: source["taskOutputArtifact"] for key, source in artifacts.items()}


def _upstream(task):
    producers = (source["producerTask"] for source in _artifact_sources(task).values())
    return {*task.get("dependentTasks", ()), *producers}


def _inputs(task, produced, job_parameters):
    return {
        "artifacts": {
            key: {"artifacts": produced[source["producerTask"]][source["outputArtifactKey"]]}
            for key, source in _artifact_sources(task).items()
        },
        "parameters": {
            key: value["runtimeValue"]["constantValue"]
            if "runtimeValue" in value
            else job_parameters[value["componentInputParameter"]]
            for key, value in task.get("inputs", {}).get("parameters", {}).items()
        },
    }
