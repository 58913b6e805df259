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

    @staticmethod
    def of(batch: ScoredBatch, query_key: str) -> "Piece":
        slices, queries = batch.slices, batch.features[query_key].reshape(-1)
        members = np.concatenate([np.zeros(0, int), *slices.values()])
        ids = np.repeat(np.arange(len(slices)), list(map(len, slices.values())))
        return Piece(batch.take(np.arange(len(queries))), queries, list(slices), members, ids)

    @staticmethod
    def joined(pieces: Sequence["Piece"]) -> "Piece":
        known: dict[tuple, int] = {}
        members, slices, first = [], [], 0
        for piece in pieces:
            ids = [known.setdefault(key, len(known)) for key in piece.keys]
            slices.append(np.array(ids, int)[piece.slices])
            members.append(first + piece.members)
            first += len(piece.queries)
        batch = ScoredBatch.concatenate([piece.batch for piece in pieces])
        queries = np.concatenate([piece.queries for piece in pieces])
        return Piece(batch, queries, list(known), np.concatenate(members), np.concatenate(slices))


def in_buckets(piece: Piece, buckets: int) -> Iterator[tuple[int, Piece]]:
    """Divides a piece so that a query's rows, from any piece, get the same number."""
    batch, queries, keys, members, slice_ids = piece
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
    batch, values, keys, members, slice_ids = Piece.joined(pieces)
    query_of, distinct = pd.factorize(values, use_na_sentinel=False)
    pairs = np.unique(slice_ids * len(distinct) + query_of[members])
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
