"""An evaluation, ours or the stock Evaluator's, for the consoles of Vertex AI and Kubeflow."""

import math

from tfx_bridge import storage
from tfx_bridge.report.evaluation import Evaluation
from tfx_bridge.storage import layout


def console_views(evaluation_uri: str) -> tuple[dict[str, float], bytes]:
    """Returns the metadata of a Metrics artifact, and the content of an HTML one."""
    evaluation = Evaluation.load(evaluation_uri)
    # Metadata is JSON, which has no NaN.
    numbers = {name: value for name, value in evaluation.overall().items() if math.isfinite(value)}
    if evaluation.blessed is not None:
        numbers["blessed"] = float(evaluation.blessed)
    written = storage.join(evaluation.uri, layout.REPORT)
    return numbers, storage.read(written) if storage.exists(written) else evaluation.html().encode()
