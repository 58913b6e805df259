"""`Found`: what only a whole run can show. A run that shows more is made again with it."""

import dataclasses
from collections.abc import Collection, Mapping

# A model's name, and a head's.
HeadName = tuple[str, str]


@dataclasses.dataclass(frozen=True)
class Found:
    """Attributes:
    probabilities: The heads whose supposed logits are all distributions.
    names: For a head that gives strings, those that its label does not name.
    single_values: The keys of identity labels that have one value a row, and so are no lists.
    """

    probabilities: Collection[HeadName] = frozenset()
    names: Mapping[HeadName, tuple[bytes, ...]] = dataclasses.field(default_factory=dict)
    single_values: Collection[str] = frozenset()
