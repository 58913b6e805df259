"""Runs a pipeline on LocalDagRunner, follows its progress, and collects what it made."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import tensorflow_model_analysis as tfma
from tfx import v1 as tfx

from tfx_bridge import Bundle
from tfx_bridge.pipelines import training
from tfx_bridge.pipelines.metadata import Store, properties

# LocalDagRunner has no callbacks, but it logs these lines.
_NODE_EVENT = re.compile(r"Component (\S+) is (running|finished)\.")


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
    pushed_model: Path | None
    cached: list[str]


def run_locally(pipeline: Any, metadata_path: Path, progress: Progress) -> Outcome:
    """Runs one of the demo pipelines."""
    name = pipeline.pipeline_info.pipeline_name
    follower = _Follower(name, metadata_path, progress)
    levels = {logger: logger.level for logger in map(logging.getLogger, follower.LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.INFO)
        logger.addHandler(follower)
    try:
        tfx.orchestration.LocalDagRunner().run(pipeline)
    finally:
        for logger, level in levels.items():
            logger.removeHandler(follower)
            logger.setLevel(level)
    return _outcome(Store(metadata_path), name, follower.cached)


class _Follower(logging.Handler):
    LOGGERS = ("absl", training.__name__)

    def __init__(self, pipeline: str, metadata_path: Path, progress: Progress) -> None:
        super().__init__()
        self._pipeline, self._metadata_path, self._progress = pipeline, metadata_path, progress
        self.cached: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == training.__name__:
            self._progress.update(record.getMessage())
        elif str(record.msg).startswith("Component ") and (
            event := _NODE_EVENT.fullmatch(record.getMessage())
        ):
            if event[2] == "running":
                self._progress.start(event[1])
            else:
                self._finish(event[1])

    def _finish(self, node: str) -> None:
        execution = Store(self._metadata_path).latest_execution(self._pipeline, node)
        if execution.last_known_state == execution.CACHED:
            self.cached.append(node)
        elif execution.last_known_state != execution.COMPLETE:
            # The runner would go on, and succeed, after a node whose inputs could not be resolved.
            raise RuntimeError(f"{node} did not complete.")
        self._progress.finish("cached" if node in self.cached else "done")


def _outcome(store: Store, pipeline: str, cached: list[str]) -> Outcome:
    def output(node: str, key: str) -> Any:
        return store.outputs(store.latest_execution(pipeline, node))[key][0]

    model, evaluation = output("Trainer", "model"), output("Evaluator", "evaluation")
    metrics = _overall_metrics(evaluation.uri)
    baseline_metrics = metrics.pop(tfma.BASELINE_KEY, {})
    (candidate_metrics,) = metrics.values()
    return Outcome(
        bundle=Bundle.load(output("TransformedExampleBridge", "bundle").uri),
        model=Path(model.uri).resolve(),
        model_properties=properties(model),
        evaluation=Path(evaluation.uri).resolve(),
        metrics=candidate_metrics,
        baseline_metrics=baseline_metrics,
        blessed=bool(properties(output("Evaluator", "blessing"))["blessed"]),
        pushed_model=_pushed_model(output("Pusher", "pushed_model")),
        cached=cached,
    )


def _overall_metrics(evaluation_uri: str) -> dict[str, dict[str, float]]:
    """The plain numbers of the overall slice, by model and then by name."""
    by_model: dict[str, dict[str, float]] = {}
    for metrics in tfma.load_metrics(evaluation_uri):
        if not metrics.slice_key.single_slice_keys:
            for entry in metrics.metric_keys_and_values:
                if entry.value.HasField("double_value") and not entry.key.is_diff:
                    values = by_model.setdefault(entry.key.model_name, {})
                    values[entry.key.name] = entry.value.double_value.value
    return by_model


def _pushed_model(artifact: Any) -> Path | None:
    if not properties(artifact).get("pushed"):
        return None
    destination = Path(properties(artifact)["pushed_destination"])
    # A cached Pusher does not notice that its destination was deleted. Its artifact is a copy.
    return (destination if destination.exists() else Path(artifact.uri)).resolve()
