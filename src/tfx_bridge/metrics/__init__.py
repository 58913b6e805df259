"""The fast metrics, and what it takes to write one. Only NumPy is needed.

An `EvalConfig` names each metric class that is imported here by its `class_name` alone.
"""

from tfx_bridge.metrics.by_class import ClassTable, MacroF1, PerClassReport, TopConfusions
from tfx_bridge.metrics.categorical import (
    CategoricalAccuracy,
    CategoricalCrossentropy,
    ExpectedCalibrationError,
    MeanReciprocalRank,
    Perplexity,
    SequenceAccuracy,
    TopKCategoricalAccuracy,
)
from tfx_bridge.metrics.counts import ExampleCount, SkippedLabels, TokenCount, WeightedExampleCount
from tfx_bridge.metrics.metric import Count, Direction, Level, Mean, Metric, ratio
from tfx_bridge.metrics.outcomes import Need, Outcomes

__all__ = [
    "CategoricalAccuracy", "CategoricalCrossentropy", "ClassTable", "Count", "Direction",
    "ExampleCount", "ExpectedCalibrationError", "Level", "MacroF1", "Mean", "MeanReciprocalRank",
    "Metric", "Need", "Outcomes", "PerClassReport", "Perplexity", "SequenceAccuracy",
    "SkippedLabels", "TokenCount", "TopConfusions", "TopKCategoricalAccuracy",
    "WeightedExampleCount", "ratio",
]  # fmt: skip
