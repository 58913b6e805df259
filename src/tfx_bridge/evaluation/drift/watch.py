"""`Watch`: the features of one model that a run compares with their training statistics."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.drift.distribution import Distribution, shares
from tfx_bridge.evaluation.drift.views import Values
from tfx_bridge.storage.formats import Json

# The chance that any feature of a model is flagged, when none has drifted.
_FALSE_ALARMS = 0.01


class Feature(NamedTuple):
    """`key` is the transformed feature that holds it, and `inputs` are the raw ones behind it."""

    name: str
    key: str
    inputs: Sequence[str]
    is_label: bool
    distributions: Sequence[Distribution]
    limit: float | None = None


@dataclasses.dataclass(frozen=True)
class Watch:
    """With no `features`, the `note` says why. It also names any that cannot be compared.

    Attributes:
        source: Makes the features, if the model's own blocks do not hold them.
        are_stored: Whether the rows are Transform's output.
    """

    features: Sequence[Feature] = ()
    note: str = ""
    source: BlockSource | None = None
    are_stored: bool = False

    @property
    def keys(self) -> set[str]:
        return {each.key for each in self.features}

    def count(self, block: Block) -> np.ndarray:
        """Returns the counts of all distributions, end to end."""
        block = self.source.read(block.rows) if self.source else block
        tensors = block.stored if self.are_stored else block.computed
        values = {key: Values.of(tensors.get(key), len(block)) for key in self.keys}
        return np.concatenate(
            [d.count(values[f.key]) for f in self.features for d in f.distributions]
        )

    def findings(self, counts: np.ndarray) -> list[Json]:
        """Returns an entry for each feature, the most drifted first."""
        sizes = [len(d.names) + 1 for each in self.features for d in each.distributions]
        pieces, level = iter(np.split(counts, np.cumsum(sizes))), _FALSE_ALARMS / len(sizes)
        found = [
            {
                "feature": each.name,
                "inputs": list(each.inputs),
                "is_label": each.is_label,
                "limit": each.limit,
                **max((_finding(d, next(pieces), level) for d in each.distributions), key=_rank),
            }
            for each in self.features
        ]
        return sorted(found, key=_rank, reverse=True)


def _rank(finding: Json) -> tuple[bool, float]:
    return finding["drifted"], finding["distance"]


def _finding(trained: Distribution, today: np.ndarray, level: float) -> Json:
    bins = zip(
        trained.names, shares(trained.counts).tolist(), shares(today[:-1]).tolist(), strict=True
    )
    return {
        "part": trained.view.title,
        "distance": trained.distance(today),
        "drifted": trained.p_value(today) < level,
        "is_ordered": trained.edges is not None,
        "bins": [[name, round(old, 6), round(new, 6)] for name, old, new in bins if old or new],
    }
