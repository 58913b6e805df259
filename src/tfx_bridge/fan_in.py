"""Merges on Beam in rounds, since some runners hold all of one key's values in memory."""

import functools
import secrets
from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam

# About how many values meet under one key.
FAN_IN = 8
# Without this, Beam infers coders from the annotations and fails on keys that are tuples.
KEYED = beam.typehints.Tuple[Any, Any]


@beam.ptransform_fn
def merged_by_key(pairs: Any, merge: Callable[[Any, Any], Any], most_values: int) -> Any:
    """Like `CombinePerKey`, for keys that have up to about `most_values` values.

    Beam's own fan-out has one round, so its keys still grow with the root of that number.
    """

    def total(key: Any, values: Iterable[Any]) -> tuple[Any, Any]:
        return key[0], functools.reduce(merge, values)

    while True:
        most_values = -(-most_values // FAN_IN)
        pairs = (
            pairs
            | f"Deal{most_values}" >> beam.Map(_dealt, most_values).with_output_types(KEYED)
            | f"Group{most_values}" >> beam.GroupByKey()
            | f"Merge{most_values}" >> beam.MapTuple(total).with_output_types(KEYED)
        )
        if most_values <= 1:
            return pairs


@beam.ptransform_fn
def merged(values: Any, merge: Callable[[Any, Any], Any], most_values: int) -> Any:
    """Likewise for all the values. With none, there is no result."""
    pairs = values | beam.Map(lambda value: (0, value)).with_output_types(KEYED)
    return pairs | merged_by_key(merge, most_values) | beam.Values()


def _dealt(pair: Any, hands: int) -> Any:
    return (pair[0], secrets.randbelow(max(1, hands))), pair[1]
