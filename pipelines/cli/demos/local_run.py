"""Runs a pipeline on LocalDagRunner, follows its progress, and collects what it made."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import absl.logging
from tfx import v1 as tfx

from tfx_bridge import Bundle
from tfx_bridge.pipelines.cli.metadata_store import Execution, Store, properties
from tfx_bridge.pipelines.cli.output.evaluation_summary import summarize
from tfx_bridge.pipelines.cli.output.terminal import Terminal
from tfx_bridge.pipelines.shared import keras_models

# LocalDagRunner has no callbacks, but it logs these lines.
_NODE_STARTED, _NODE_FINISHED = "Component %s is running.", "Component %s is finished."


@dataclass(frozen=True)
class Outcome:
    """What one run made or took from the cache. Metrics are those of the whole eval split."""

    bundle: Bundle
    model: Path
    model_properties: dict[str, Any]
    evaluation: Path
    metrics: dict[str, float]
    baseline_metrics: dict[str, float]
    blessed: bool
    reason: str
    pushed_model: Path | None
    cached: list[str]


def run_locally(pipeline: Any, metadata_path: Path, progress: Terminal) -> Outcome:
    """Runs one of the demo pipelines."""
    name = pipeline.pipeline_info.pipeline_name
    with _following(name, metadata_path, progress), progress.showing(keras_models.__name__):
        tfx.orchestration.LocalDagRunner().run(pipeline)
    store = Store(metadata_path)
    executions = {node.id: store.latest_execution(name, node.id) for node in pipeline.components}
    # The runner goes on, and succeeds, after a node whose inputs could not be resolved.
    if failed := [node for node, run in executions.items() if _result(run) == "failed"]:
        raise RuntimeError(f"{failed[0]} did not complete.")
    return _outcome(store, executions)


@contextlib.contextmanager
def _following(pipeline: str, metadata_path: Path, progress: Terminal) -> Iterator[None]:
    def follow(record: logging.LogRecord) -> bool:
        if record.msg == _NODE_STARTED:
            progress.start(record.getMessage().split()[1])
        elif record.msg == _NODE_FINISHED:
            node = record.getMessage().split()[1]
            progress.finish(_result(Store(metadata_path).latest_execution(pipeline, node)))
        return True

    logger, verbosity = absl.logging.get_absl_logger(), absl.logging.get_verbosity()
    # Not the logger's own level, which TensorFlow resets to this whenever it saves a model.
    absl.logging.set_verbosity(absl.logging.INFO)
    logger.addFilter(follow)
    try:
        yield
    finally:
        absl.logging.set_verbosity(verbosity)
        logger.removeFilter(follow)


def _result(execution: Execution) -> str:
    results = {execution.COMPLETE: "done", execution.CACHED: "cached"}
    return results.get(execution.last_known_state, "failed")


def _outcome(store: Store, executions: Mapping[str, Execution]) -> Outcome:
    def output(node: str, key: str) -> Any:
        return store.outputs(executions[node])[key][0]

    model, evaluation = output("Trainer", "model"), output("Evaluator", "evaluation")
    results = summarize(evaluation.uri)
    return Outcome(
        bundle=Bundle.load(output("TransformedExampleBridge", "bundle").uri),
        model=Path(model.uri),
        model_properties=properties(model),
        evaluation=Path(evaluation.uri).resolve(),
        metrics=results["metrics"],
        baseline_metrics=results["baseline_metrics"],
        blessed=bool(properties(output("Evaluator", "blessing"))["blessed"]),
        reason=results["reason"],
        pushed_model=_pushed_model(output("Pusher", "pushed_model")),
        cached=[node for node, run in executions.items() if _result(run) == "cached"],
    )


def _pushed_model(artifact: Any) -> Path | None:
    if not properties(artifact).get("pushed"):
        return None
    destination = Path(properties(artifact)["pushed_destination"])
    # A cached Pusher does not notice that its destination was deleted. Its artifact is a copy.
    return destination if destination.exists() else Path(artifact.uri)
