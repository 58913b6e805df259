"""The fast metrics, and what it takes to write one. Only NumPy is needed.

An `EvalConfig` names each metric class that is imported here by its `class_name` alone.
"""

from tfx_bridge.metrics.by_class import (
    ClassF1,
    ClassPrecision,
    ClassRecall,
    ClassTable,
    MacroF1,
    PerClassReport,
    TopConfusions,
)
from tfx_bridge.metrics.categorical import (
    CategoricalAccuracy,
    CategoricalCrossentropy,
    ExpectedCalibrationError,
    Perplexity,
    SequenceAccuracy,
    TopKCategoricalAccuracy,
)
from tfx_bridge.metrics.counts import ExampleCount, SkippedLabels, TokenCount, WeightedExampleCount
from tfx_bridge.metrics.entities import EntityF1
from tfx_bridge.metrics.metric import Count, Direction, Level, Mean, Metric, Ratio, ratio
from tfx_bridge.metrics.outcomes import Need, Outcomes
from tfx_bridge.metrics.ranking import NDCG, MeanReciprocalRank, RecallAtK
from tfx_bridge.metrics.text import Bleu, ExactMatch, Rouge

__all__ = [
    "NDCG", "Bleu", "CategoricalAccuracy", "CategoricalCrossentropy", "ClassF1", "ClassPrecision",
    "ClassRecall", "ClassTable", "Count", "Direction", "EntityF1", "ExactMatch", "ExampleCount",
    "ExpectedCalibrationError", "Level", "MacroF1", "Mean", "MeanReciprocalRank", "Metric", "Need",
    "Outcomes", "PerClassReport", "Perplexity", "Ratio", "RecallAtK", "Rouge", "SequenceAccuracy",
    "SkippedLabels", "TokenCount", "TopConfusions", "TopKCategoricalAccuracy",
    "WeightedExampleCount", "ratio",
]  # fmt: skip
