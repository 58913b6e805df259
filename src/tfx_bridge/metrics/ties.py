"""A tie counts as its mean over all the orders of the tied."""

from collections.abc import Callable

import numpy as np


def within_top(k: int, above: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """The chance of a place among the first `k`, behind `above` others and level with `tied`."""
    return np.clip((k - above) / (tied + 1), 0, 1)


def mean_worth(
    worth: Callable[[np.ndarray], np.ndarray], above: np.ndarray, tied: np.ndarray
) -> np.ndarray:
    """The mean of a function of the place, from 1. `above` is finite wherever there is a tie."""
    values, has_tie = worth(above + 1.0), tied > 0
    first, last = (each[has_tie].astype(int) for each in (above, above + tied + 1))
    totals = np.append(0, np.cumsum(worth(np.arange(1.0, last.max(initial=0) + 1))))
    values[has_tie] = (totals[last] - totals[first]) / (last - first)
    return values


def groups_of(is_first: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Numbers the ties in sorted lists that follow one another. `is_first` marks their starts."""
    starts = is_first.copy()
    starts[1:] |= scores[1:] != scores[:-1]
    return np.cumsum(starts) - 1


def shared(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Gives each value the mean of its group."""
    return (np.bincount(groups, values) / np.bincount(groups))[groups]


def chance_of_being_first(is_relevant: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each place, the chance that its group's first relevant item is there."""
    size, found = (np.bincount(groups, each)[groups].astype(int) for each in (None, is_relevant))
    later = size - 1 - (np.arange(len(groups)) - np.searchsorted(groups, groups))
    log_factorial = np.append(0, np.cumsum(np.log(np.arange(1, size.max(initial=0) + 1))))

    def log_ways(items: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return log_factorial[items] - log_factorial[chosen] - log_factorial[items - chosen]

    is_possible = (found > 0) & (later >= found - 1)
    others = np.where(is_possible, found - 1, 0)
    return is_possible * np.exp(log_ways(later, others) - log_ways(size, found))
