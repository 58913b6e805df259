"""`Share`: a metric's value that has a range, and knows how much data it rests on."""

import dataclasses
from typing import Any


@dataclasses.dataclass(eq=False, repr=False)
class Share(float):
    """A number from `lowest` to 1. Its interval allows for rows that the data happens to lack.

    Attributes:
        support: The weight of what it is a share of, such as the positives for a recall.
        is_count: Each of those is a hit or a miss, with nothing in between.
        is_biased: It is off on average where each class has few rows.
        absolute_terms: It is a sum of this many absolute values, which noise can only raise.
    """

    value: dataclasses.InitVar[float]
    support: float
    lowest: float = 0
    is_count: bool = True
    is_biased: bool = False
    absolute_terms: int = 0

    def __new__(cls, value: float, *_: Any, **__: Any) -> "Share":
        return super().__new__(cls, value)
