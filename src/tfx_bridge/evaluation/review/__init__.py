"""Sets labels beside predictions, for the report's charts and the worst examples."""

from tfx_bridge.evaluation.review.findings import Findings, Review
from tfx_bridge.evaluation.review.worst import WORST, locate

__all__ = ["WORST", "Findings", "Review", "locate"]
