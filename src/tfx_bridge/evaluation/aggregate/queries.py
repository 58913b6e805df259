"""Brings the rows of each query together, in arrays and not one row at a time."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.slicing import split_by
from tfx_bridge.examples.hashing import hashes

_MOST_ROWS = 2**16


class Piece(NamedTuple):
    """Some rows and their queries. Row `members[i]` is in the slice `keys[slices[i]]`."""

    batch: ScoredBatch
    queries: np.ndarray
    keys: list[tuple]
    members: np.ndarray
    slices: np.ndarray


def in_buckets(batch: ScoredBatch, query_key: str, buckets: int) -> Iterator[tuple[int, Piece]]:
    """Divides a batch so that a query's rows, from any batch, get the same number."""
    queries, slices = batch.features[query_key].reshape(-1), batch.slices
    keys = list(slices)
    members = np.concatenate([np.zeros(0, int), *slices.values()])
    slice_ids = np.repeat(np.arange(len(keys)), list(map(len, slices.values())))
    # The low bits draw a query's fold.
    bucket_of = ((hashes(queries) >> 32) % buckets).astype(int)
    in_slices = dict(split_by(bucket_of[members]))
    for bucket, rows in split_by(bucket_of):
        pairs = in_slices.get(bucket, members[:0])
        used, ids = np.unique(slice_ids[pairs], return_inverse=True)
        used_keys, places = [keys[each] for each in used], np.searchsorted(rows, members[pairs])
        yield bucket, Piece(batch.take(rows), queries[rows], used_keys, places, ids)


def whole_queries(pieces: Sequence[Piece]) -> Iterator[tuple[ScoredBatch, np.ndarray]]:
    """Yields batches of equally long queries, whose slices hold queries, with their draws.

    As in TFMA, a query's rows keep their order, and it is in every slice that one of them is in.
    """
    batch = ScoredBatch.concatenate([piece.batch for piece in pieces])
    values = np.concatenate([piece.queries for piece in pieces])
    query_of, distinct = pd.factorize(values, use_na_sentinel=False)
    keys, pairs = _memberships(pieces, query_of, len(distinct))
    slice_ids, members = np.divmod(pairs, len(distinct))
    order, lengths = np.argsort(query_of, kind="stable"), np.bincount(query_of)
    starts = np.cumsum(lengths) - lengths
    for length, alike in split_by(lengths):
        for chosen in np.array_split(alike, min(len(alike), -(-len(alike) * length // _MOST_ROWS))):
            rows = order[(starts[chosen, None] + np.arange(length)).ravel()]
            is_chosen = np.isin(members, chosen)
            places = np.searchsorted(chosen, members[is_chosen])
            slices = {keys[index]: places[each] for index, each in split_by(slice_ids[is_chosen])}
            queries = dataclasses.replace(batch.take(rows), query_rows=length, slices=slices)
            yield queries, hashes(distinct[chosen])


def _memberships(
    pieces: Sequence[Piece], query_of: np.ndarray, queries: int
) -> tuple[list[tuple], np.ndarray]:
    """Returns the slices' keys, and each distinct slice * queries + query."""
    known: dict[tuple, int] = {}
    pairs, first = [], 0
    for piece in pieces:
        ids = [known.setdefault(key, len(known)) for key in piece.keys]
        pairs.append(np.array(ids, int)[piece.slices] * queries + query_of[first + piece.members])
        first += len(piece.queries)
    return list(known), np.unique(np.concatenate(pairs))
