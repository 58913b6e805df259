"""Runs a pipeline on LocalDagRunner, follows its progress, and collects what it made."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import absl.logging
from tfx import v1 as tfx

from tfx_bridge import Bundle
from tfx_bridge.pipelines import training
from tfx_bridge.pipelines.evaluation_summary import summarize
from tfx_bridge.pipelines.metadata import Execution, Store, properties

# LocalDagRunner has no callbacks, but it logs these lines.
_NODE_STARTED, _NODE_FINISHED = "Component %s is running.", "Component %s is finished."


class Progress(Protocol):
    def start(self, name: str) -> None: ...
    def update(self, detail: str) -> None: ...
    def finish(self, result: str) -> None: ...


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


def run_locally(pipeline: Any, metadata_path: Path, progress: Progress) -> Outcome:
    """Runs one of the demo pipelines."""
    name = pipeline.pipeline_info.pipeline_name
    with _following(_Follower(name, metadata_path, progress)):
        tfx.orchestration.LocalDagRunner().run(pipeline)
    store = Store(metadata_path)
    executions = {node.id: store.latest_execution(name, node.id) for node in pipeline.components}
    # The runner goes on, and succeeds, after a node whose inputs could not be resolved.
    if failed := [node for node, run in executions.items() if _result(run) == "failed"]:
        raise RuntimeError(f"{failed[0]} did not complete.")
    return _outcome(store, executions)


class _Follower(logging.Handler):
    def __init__(self, pipeline: str, metadata_path: Path, progress: Progress) -> None:
        super().__init__()
        self._pipeline, self._metadata_path, self._progress = pipeline, metadata_path, progress

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == training.__name__:
            self._progress.update(record.getMessage())
        elif record.msg == _NODE_STARTED:
            self._progress.start(record.getMessage().split()[1])
        elif record.msg == _NODE_FINISHED:
            node = record.getMessage().split()[1]
            execution = Store(self._metadata_path).latest_execution(self._pipeline, node)
            self._progress.finish(_result(execution))


@contextlib.contextmanager
def _following(follower: _Follower) -> Iterator[None]:
    loggers = [absl.logging.get_absl_logger(), logging.getLogger(training.__name__)]
    verbosity = absl.logging.get_verbosity()
    # Not the logger's own level, which TensorFlow resets to this whenever it saves a model.
    absl.logging.set_verbosity(absl.logging.INFO)
    for logger in loggers:
        logger.addHandler(follower)
    try:
        yield
    finally:
        absl.logging.set_verbosity(verbosity)
        for logger in loggers:
            logger.removeHandler(follower)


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
