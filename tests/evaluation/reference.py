"""Values by brute force, where scikit-learn has none."""

import itertools

import numpy as np


def places_of(scores, ids):
    """For each position, every place from 1 that its label has in some order of the tied."""
    own = np.take_along_axis(scores, ids[:, None], axis=1)
    counts = zip((scores > own).sum(axis=1), (scores >= own).sum(axis=1), strict=True)
    return [np.arange(above + 1, last + 1) for above, last in counts]


def top_k(scores, ids, k, weights=None):
    return np.average([np.mean(each <= k) for each in places_of(scores, ids)], weights=weights)


def reciprocal_rank(scores, ids, weights=None):
    return np.average([np.mean(1 / each) for each in places_of(scores, ids)], weights=weights)


def orders_of(scores):
    """Every order of a short list, from its best score down."""
    ties = [np.flatnonzero(scores == each) for each in np.unique(scores)[::-1]]
    return [np.concatenate(each) for each in itertools.product(*map(itertools.permutations, ties))]


def first_relevant(scores, gains):
    """The place of the first relevant item in each order, or infinity."""
    found = (gains[order] > 0 for order in orders_of(scores))
    return np.array([1 + each.argmax() if each.any() else np.inf for each in found])
