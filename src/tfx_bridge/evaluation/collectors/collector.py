"""`Collector`: an accumulator over all rows, whose results are fields of details.json."""

import abc
from collections.abc import Sequence
from typing import Any

from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, Results
from tfx_bridge.evaluation.aggregate.groups import Groups
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.labels import LabelTransform
from tfx_bridge.metrics import Need
from tfx_bridge.storage.formats import Json


class Collector(Accumulator):
    """It has one slice and no folds. The first of `models` is the candidate."""

    def __init__(self, models: Sequence[EvaluatedModel], job: Job) -> None:
        self.models = models

    @staticmethod
    def is_wanted(job: Job) -> bool:
        return True

    @staticmethod
    def needs(label: LabelTransform) -> Need:
        """The columns that it reads, beyond those that every head has."""
        return Need.NOTHING

    @abc.abstractmethod
    def state_of(self, batch: ScoredBatch) -> Any: ...

    @abc.abstractmethod
    def fields(self, state: Any) -> Json: ...

    def publish(self, details: Json, job: Job) -> None:
        """Runs once the audit has passed. It may change `details`, and write files of its own."""

    def add(self, batch: ScoredBatch, groups: Groups) -> list[Any]:
        return [self.state_of(batch)]

    def results(self, state: Any, leave_out: Sequence[int]) -> list[Results]:
        return [self.fields(state)]
