"""`Charts`: curves of a binary model, and the scatter of a regression."""

from tfx_bridge.evaluation.collectors.collector import Collector
from tfx_bridge.evaluation.collectors.head_results import ByReading, merged, results_of
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.storage.formats import Json


class Charts(Collector):
    def state_of(self, batch: ScoredBatch) -> ByReading:
        return {
            (model.name, head.name): {
                type(each): each.chart() for each in results_of(batch, model, head)
            }
            for model in self.models
            for head in model.heads
            if head.label.prediction == "scores" and (head.width or 1) <= 2
        }

    def merge(self, first: ByReading, second: ByReading) -> ByReading:
        return merged(first, second)

    def fields(self, state: ByReading) -> Json:
        charts = []
        for (model, output), by_reading in sorted(state.items()):
            if (chart := next(iter(by_reading.values()), None)) and (fields := chart.fields()):
                charts.append({"model": model, "output": output, **fields})
        return {"charts": charts}
