"""`Drift`: each model's features on today's rows, against those that it was trained on."""

import numpy as np

from tfx_bridge.evaluation.collectors.collector import Collector
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.storage.formats import Json

DRIFT = "drift"

# By model name.
_State = dict[str, np.ndarray]


class Drift(Collector):
    def state_of(self, batch: ScoredBatch) -> _State:
        # A block is counted whole, with the first of its batches.
        models = (each for each in self.models if each.watch.features and not batch.start)
        return {each.name: each.watch.count(batch.blocks[each.name]) for each in models}

    def merge(self, first: _State, second: _State) -> _State:
        return first | {name: first.get(name, 0) + counts for name, counts in second.items()}

    def fields(self, state: _State) -> Json:
        models = [
            {
                "model": each.name,
                "is_baseline": each.is_baseline,
                "note": each.watch.note,
                "features": each.watch.findings(state[each.name]) if each.name in state else [],
            }
            for each in self.models
            if each.watch.features or each.watch.note
        ]
        return {DRIFT: models}
