"""What is collected over all rows, whatever the metrics. A new kind is one file, listed here."""

from tfx_bridge.evaluation.collectors.charts import Charts
from tfx_bridge.evaluation.collectors.collector import Collector
from tfx_bridge.evaluation.collectors.counts import Counts
from tfx_bridge.evaluation.collectors.drift import Drift
from tfx_bridge.evaluation.collectors.label_fit import LabelFit
from tfx_bridge.evaluation.collectors.mean_losses import MeanLosses
from tfx_bridge.evaluation.collectors.weak_slices import WeakSlices
from tfx_bridge.evaluation.collectors.worst_examples import WorstExamples

COLLECTORS: tuple[type[Collector], ...] = (
    Counts,
    LabelFit,
    Charts,
    MeanLosses,
    Drift,
    WeakSlices,
    WorstExamples,
)
