"""`check_metric`: holds any metric to what the Evaluator relies on, in a few milliseconds."""

import dataclasses
import functools
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfx_bridge.metrics.metric import Level, Metric, check_declarations
from tfx_bridge.metrics.outcomes import Need, Outcomes
from tfx_bridge.metrics.reductions import reduce_scores

_QUERIES, _ROWS_A_QUERY, _LONGEST_ROW = 12, 4, 5


def check_metric(metric: Metric, encoding: str = "one_hot", depth: int = 5, seed: int = 0) -> None:
    """Raises an AssertionError that names the first rule that `metric` breaks on made-up rows.

    An "identity" label is 0 or 1 here, with one score. The others have `depth` classes, which are
    named "O", "B-1", "I-1", "B-2" and so on.
    """
    check_declarations(metric)
    random, is_by_query = np.random.default_rng(seed), metric.level is Level.QUERY
    data = _made_up(random, encoding, depth, is_by_query).only(metric.needs_for(encoding))
    queries = [data.take(rows) for rows in np.split(np.arange(data.num_rows), _QUERIES)]

    def value(batches: Iterable[Outcomes], *, backwards: bool = False) -> Any:
        states = [metric.empty(), *(metric.from_batch(b, b.weights(True)) for b in batches)]
        merge = (lambda a, b: metric.merge(b, a)) if backwards else metric.merge
        result = metric.compute(functools.reduce(merge, states))
        # A table's numbers are compared as its text is, so they are rounded.
        table = None if metric.is_number else json.dumps(result.named(()))
        return json.loads(table, parse_float=lambda n: f"{float(n):.6g}") if table else result

    def require(rule: str, found: Any, expected: Any) -> None:
        close = metric.is_number and np.allclose(found, expected, 1e-6, 1e-9, equal_nan=True)
        if not (close or found == expected):
            raise AssertionError(f"{metric.name}: {rule}, but it gives {found} for {expected}.")

    def weighted(outcomes: Outcomes, factor: float) -> Outcomes:
        return dataclasses.replace(outcomes, example_weight=factor * outcomes.example_weight)

    whole, (first, *rest) = value(queries), queries
    value([])  # A slice may have nothing that counts.
    if metric.is_number and np.isnan(whole):
        raise AssertionError(f"{metric.name} is NaN on ordinary rows, so nothing can be checked.")
    shuffled = [queries[index] for index in random.permutation(_QUERIES)]
    require("the merge order must not matter", value(shuffled, backwards=True), whole)
    if not is_by_query:
        rows = [data.take(np.array([row])) for row in range(data.num_rows)]
        for batches in ([data], rows):
            require("the batch size must not matter", value(batches), whole)
    if metric.level is Level.POSITION:
        ones = np.ones(len(data.label), int)
        apart = dataclasses.replace(data, counted=ones, masked=0 * ones, skipped=0 * ones)
        require("at Level.POSITION, rows must not matter", value([apart]), whole)
    if metric.is_count:
        require("a count must add up", value(2 * queries), 2 * whole)
        return
    if not is_by_query:
        unmasked = data.take(np.flatnonzero(data.counted))
        require("a row that is wholly masked must not matter", value([unmasked]), whole)
    require("a weight of 0 must leave rows out", value([weighted(first, 0), *rest]), value(rest))
    twice = value([weighted(first, 2), *rest])
    require("a weight of 2 must count rows twice", twice, value([first, *queries]))


def _made_up(random: np.random.Generator, encoding: str, depth: int, is_by_query: bool) -> Outcomes:
    """Rows of any length from 0, with tied scores. The rows of a query have one position each."""
    rows, depth = _QUERIES * _ROWS_A_QUERY, 2 if encoding == "identity" else depth
    counted = np.ones(rows, int) if is_by_query else random.permutation(rows) % (_LONGEST_ROW + 1)
    positions = np.arange(counted.sum())
    ids = random.integers(depth, size=len(positions))
    label: np.ndarray = ids
    logits = random.choice([-2.0, 0.0, 1.0], (len(ids), depth)) + (ids[:, None] == np.arange(depth))
    columns, _ = reduce_scores(logits, positions, ids, Need.ONE_CLASS, from_logits=True)
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    if encoding == "identity":
        label, scores, logits = 1.0 * ids[:, None], scores[:, 1:], np.diff(logits)
    elif encoding == "multi_hot":
        label, columns = np.stack([ids, random.integers(-1, depth, len(ids))], axis=1), {}
    weights = np.repeat(np.repeat(random.choice([0.5, 1, 3], _QUERIES), _ROWS_A_QUERY), counted)
    columns |= {Need.SCORES: scores, Need.LOGITS: logits, Need.ORDER: logits}
    pair = np.stack([ids, scores.argmax(axis=1)], axis=1)
    columns |= {Need.PAIR: pair, Need.TEXT: np.char.add(pair.astype(str), " a b c").astype(object)}
    columns[Need.OFFSET] = np.concatenate(list(map(np.arange, counted)))
    names = ("O", *(f"{'IB'[each % 2]}-{(each + 1) // 2}" for each in range(1, depth)))
    masked, mask = counted.max() - counted, np.ones(len(ids))
    return Outcomes(
        counted, masked, np.arange(rows) % 2, mask, weights, label, columns, class_names=names
    )
