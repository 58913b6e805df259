"""Tests of a slice's mean that hold far into the tail, with skewed losses and uneven weights."""

from typing import Any, NamedTuple

import numpy as np


class Sums(NamedTuple):
    """Sums of 1, w, wx, w², w²x and w²x² over independent units: rows, or groups of related rows.

    Each field is a number, or an array with one for each slice.
    """

    count: Any
    weight: Any
    total: Any
    squares: Any
    cross: Any
    total_squares: Any

    @staticmethod
    def of_units(weight: np.ndarray, total: np.ndarray) -> "Sums":
        products = weight @ weight, weight @ total, total @ total
        return Sums(len(weight), weight.sum(), total.sum(), *products)

    def without(self, other: "Sums") -> "Sums":
        return Sums(*(a - b for a, b in zip(self, other, strict=True)))

    @property
    def mean(self) -> Any:
        return self.total / self.weight

    @property
    def freedom(self) -> Any:
        """Degrees of freedom. Uneven weights leave fewer."""
        return self.weight**2 / self.squares - 1

    @property
    def spread(self) -> Any:
        """The sum of w²(x - mean)²."""
        mean = self.mean
        return np.maximum(self.total_squares - 2 * mean * self.cross + mean**2 * self.squares, 0)

    @property
    def variance(self) -> Any:
        """Of one unit."""
        return self.spread / self.squares * (1 + 1 / self.freedom)

    def squared_error(self, least_variance: Any = 0) -> Any:
        return np.maximum(self.variance, least_variance) * self.squares / self.weight**2


def above(inside: Sums, outside: Sums | None, whole: Sums) -> Any:
    """Returns how clearly the mean inside is above that outside, or with None above 0, as a z.

    Neither side is taken to vary less than the whole. Few rows often miss a heavy tail, and their
    own variance would then make them look far from the rest.
    """
    sides = [inside] if outside is None else [inside, outside]
    variance, gap = whole.variance, inside.mean - (0 if outside is None else outside.mean)
    t_squared = gap**2 / sum(each.squared_error(variance) for each in sides)
    freedom = np.minimum.reduce([each.freedom for each in sides])
    # Wallace's lower bound on the z that is as rare as Student's t.
    z = np.sqrt((freedom - 0.5) * np.log1p(t_squared / freedom))
    return np.where((gap > 0) & (freedom >= 1) & np.isfinite(z), z, 0)
