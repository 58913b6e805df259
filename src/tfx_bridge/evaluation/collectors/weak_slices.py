"""`WeakSlices`: where the candidate does worse than elsewhere, or worse than the baseline."""

from collections.abc import Iterator, Sequence

import numpy as np

from tfx_bridge.evaluation.collectors.collector import Collector
from tfx_bridge.evaluation.collectors.head_results import results_of
from tfx_bridge.evaluation.collectors.row_results import RowResults
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.evaluation.search.columns import codes_of
from tfx_bridge.evaluation.search.findings import Findings
from tfx_bridge.evaluation.search.tables import ACCURACY, Coded, Tally, Target
from tfx_bridge.examples.hashing import hashes
from tfx_bridge.storage.formats import Json

# The chance that a run lists any slice, when there is none to find.
FALSE_ALARMS = 0.025
_LARGEST_LOSS = 1e100

# By the name of the candidate's head.
_State = dict[str, Tally]


class WeakSlices(Collector):
    def __init__(self, models: Sequence[EvaluatedModel], job: Job) -> None:
        super().__init__(models, job)
        queries = sorted({spec.query_key for spec in job.eval_config.metrics_specs} - {""})
        self._key = job.options.interval_key or next(iter(queries), "")
        self._fewest_rows = job.eval_config.options.min_slice_size.value

    @staticmethod
    def is_wanted(job: Job) -> bool:
        return job.options.find_slices

    def state_of(self, batch: ScoredBatch) -> _State:
        assert batch.rows is not None
        if not batch.searched:
            return {}
        codes, state = codes_of(batch.searched, batch.rows), {}
        related = batch.features.get(self._key)
        keys = np.zeros(batch.num_rows, np.uint64) if related is None else hashes(related.ravel())
        for heads in zip(*(model.heads for model in self.models), strict=True):
            pairs = zip(self.models, heads, strict=True)
            new, *old = (results_of(batch, model, head) for model, head in pairs)
            weight = new[0].row_weight if new else np.zeros(batch.num_rows)
            with np.errstate(invalid="ignore"):
                targets = {t: np.where(weight > 0, each, 0) for t, each in _targets(new, *old)}
            rows = Coded(codes, weight, keys, targets)
            is_finite = np.all([np.abs(each) < _LARGEST_LOSS for each in targets.values()], axis=0)
            rows = rows if np.all(is_finite) else rows.take(np.flatnonzero(is_finite))
            state[heads[0].name] = Tally(batch.searched, related is not None, [rows]).bounded()
        return state

    def merge(self, first: _State, second: _State) -> _State:
        return {name: each + second[name] for name, each in first.items()}

    def fields(self, state: _State) -> Json:
        outputs = []
        for head in self.models[0].heads:
            entry: Json = {
                "output": head.name,
                "features": 0,
                "paired": 0,
                "kinds": [],
                "slices": [],
            }
            if tally := state.get(head.name):
                findings = Findings(tally, self._fewest_rows)
                entry["features"] = len({each.name for each in tally.features})
                entry |= {"paired": len(tally.paired), "kinds": list(findings.losses)}
                entry["slices"] = findings.slices(FALSE_ALARMS / len(state))
            outputs.append(entry)
        return {"weak_slices": outputs}


def _targets(
    new: Sequence[RowResults], old: Sequence[RowResults] = ()
) -> Iterator[tuple[Target, np.ndarray]]:
    """A later row may rule out the first reading, so the second is kept too."""
    theirs = {type(each): each for each in old}
    for each in new[:2]:
        yield (type(each), False), each.mean_loss
        if type(each) in theirs:
            yield (type(each), True), each.mean_loss - theirs[type(each)].mean_loss
    right = [next((a for e in own if (a := e.accuracy) is not None), None) for own in (new, old)]
    if right[0] is not None:
        yield (ACCURACY, False), right[0]
        if right[1] is not None:
            yield (ACCURACY, True), right[0] - right[1]
