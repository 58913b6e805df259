"""`LabelFit`: how one score a position goes with the label, for the audit of a baseline."""

import numpy as np

from tfx_bridge.evaluation.collectors.collector import Collector
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.predictions.unpaired import Unpaired
from tfx_bridge.metrics import Need
from tfx_bridge.storage.formats import Json

# A field of details.json until the audit.
LABEL_FIT = "label_fit"

# By model name and head name: the sums of the products of 1, the label and the score.
_State = dict[tuple[str, str], np.ndarray]


class LabelFit(Collector):
    def state_of(self, batch: ScoredBatch) -> _State:
        state = {}
        for model in self.models if len(self.models) > 1 else ():
            for head in (h for h in model.heads if not isinstance(h.prediction, Unpaired)):
                outcomes, is_one_hot = (
                    batch.head(model.name, head.name),
                    head.label.encoding == "one_hot",
                )
                scores = outcomes.columns.get(Need.SCORES, np.zeros((0, 0)))
                if scores.shape[1] == 1 + is_one_hot and head.label.encoding != "multi_hot":
                    score = scores[:, -1] - scores[:, 0] * is_one_hot
                    terms = np.stack([np.ones(len(score)), outcomes.label.ravel(), score])
                    state[model.name, head.name] = terms @ terms.T
        return state

    def merge(self, first: _State, second: _State) -> _State:
        return {key: first[key] + second[key] for key in first.keys() & second.keys()}

    def fields(self, state: _State) -> Json:
        return {LABEL_FIT: [[*key, np.nan_to_num(sums).tolist()] for key, sums in state.items()]}
