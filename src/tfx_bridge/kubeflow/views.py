"""Shows an evaluation, ours or the stock Evaluator's, in KFP's user interface."""

import math

from kfp import dsl

from tfx_bridge import storage
from tfx_bridge.kubeflow.artifact_conversion import location
from tfx_bridge.report import Evaluation
from tfx_bridge.storage import layout


def publish(evaluation_uri: str, *, metrics: dsl.Metrics, report: dsl.HTML) -> None:
    evaluation = Evaluation.load(evaluation_uri)
    for name, value in evaluation.overall().items():
        # KFP's metadata is JSON, which has no NaN.
        if value is not None and math.isfinite(value):
            metrics.log_metric(name, value)
    if evaluation.blessed is not None:
        metrics.log_metric("blessed", float(evaluation.blessed))
    written = storage.join(evaluation.uri, layout.REPORT)
    page = storage.read(written) if storage.exists(written) else evaluation.html().encode()
    storage.write(location(report), page)
