"""How much a page may show, and the record of what it leaves out."""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

from tfx_bridge.report import text

_T = TypeVar("_T")

_MOST = {
    "slice": 1200,
    "slice column": 16,
    "class": 1000,
    "metric": 200,
    "threshold": 50,
    "confusion": 20,
    "label": 20,
    "note": 20,
    "model": 20,
    "other value": 20,
    "chart": 10,
    "table of rates": 18,
    "group": 100,
    "rate": 9,
    "example": 100,
    "drifted feature": 6,
}
_FEWEST = {
    "slice column": 4,
    "rate": 9,
    "confusion": 10,
    "label": 2,
    "chart": 2,
    "table of rates": 2,
}


@dataclasses.dataclass
class Limits:
    """`scale` is below 1 when the page at full length was too large."""

    scale: float = 1.0
    left_out: list[str] = dataclasses.field(default_factory=list)

    def most(self, kind: str) -> int:
        if kind == "slice":
            # Slices are cut last: a missing column is less of a loss than a missing row.
            return max(int(_MOST[kind] * min(1, 3 * self.scale)), 5)
        return max(int(_MOST[kind] * self.scale), _FEWEST.get(kind, 5))

    def take(self, items: Sequence[_T], kind: str, plural: str, which: str = "") -> Sequence[_T]:
        """Returns the first of `items`, and notes how many are left out."""
        most = self.most(kind)
        if len(items) > most:
            sentence = (
                f"{text.number(len(items) - most)} of {text.number(len(items))} {plural}. "
                f"The page shows the {text.number(most)} {which or 'that come first'}."
            )
            self.left_out += [sentence] * (sentence not in self.left_out)
        return items[:most]
