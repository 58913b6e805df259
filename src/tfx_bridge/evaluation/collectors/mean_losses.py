"""`MeanLosses`: each model's mean loss with its standard error, for a later run to compare with."""

import math

import numpy as np

from tfx_bridge.evaluation.collectors.collector import Collector
from tfx_bridge.evaluation.collectors.head_results import ByReading, merged, results_of
from tfx_bridge.evaluation.collectors.row_results import IdPredictions, Rankings, RowResults
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.search.significance import Sums
from tfx_bridge.metrics import Outcomes
from tfx_bridge.metrics.reductions import WORST_LOSS
from tfx_bridge.storage.formats import Json


class MeanLosses(Collector):
    @staticmethod
    def is_wanted(job: Job) -> bool:
        """Only a model on disk has a later run. With related rows, only intervals show noise."""
        return bool(job.model and job.model.is_stored) and not job.options.interval_key

    def state_of(self, batch: ScoredBatch) -> ByReading:
        return {
            (model.name, head.name): {
                type(each): _sums(each, head, batch.head(model.name, head.name))
                for each in results_of(batch, model, head)[:2]
            }
            for model in self.models
            for head in model.heads
        }

    def merge(self, first: ByReading, second: ByReading) -> ByReading:
        return merged(first, second)

    def fields(self, state: ByReading) -> Json:
        losses: dict[tuple[str, ...], Json] = {}
        for model, head in ((m.name, head) for m in self.models for head in m.heads):
            for kind, sums in state[model, head.name].items():
                about = {"model": model, "output": head.name, "measure": kind.measure}  # type: ignore[attr-defined]
                if np.isfinite(sums).all() and Sums(*sums[:-1]).weight > 0:
                    losses.setdefault(tuple(about.values()), about | _described(sums, head, kind))
        return {"losses": list(losses.values())}


def _sums(results: RowResults, head: Head, outcomes: Outcomes) -> np.ndarray:
    is_kept = results.sizes > 0
    weight, loss = results.row_weight[is_kept], results.mean_loss[is_kept]
    unnamed = 0.0
    is_one_class = head.label.encoding == "one_hot" and not isinstance(results, Rankings)
    if head.translation and head.label_read().num_oov_buckets and is_one_class:
        is_unnamed = head.translation.own_ids.take(outcomes.label, mode="clip") < 0
        unnamed = outcomes.weights(example_weighted=True) @ is_unnamed
    with np.errstate(all="ignore"):
        return np.array([*Sums.of_units(weight, weight * loss), unnamed])


def _described(sums: np.ndarray, head: Head, kind: type) -> Json:
    """`unit` is one of the candidate's units in this model's own, in which the rest is given.

    `excused` is the loss on words that only the other model knows. Alone, this one would have been
    right to call them out of its vocabulary.
    """
    *totals, unnamed = sums.tolist()
    own = Sums(*totals)
    error = math.sqrt(own.spread) / own.weight
    unit = float(np.abs(head.units.slope).mean()) if head.units and not head.scaling else 1.0
    excused = unnamed / own.weight * (1 if kind is IdPredictions else WORST_LOSS)
    return {"mean": own.mean * unit, "error": error * unit, "unit": unit, "excused": excused}
