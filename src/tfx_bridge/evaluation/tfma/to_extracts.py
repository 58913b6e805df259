"""Turns scored rows into the extracts that TFMA's evaluator takes."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import slice_key_array
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.plan.metrics.dense_path import dense_label
from tfx_bridge.evaluation.score.scored_rows import EXTRACTS_KEY, ScoredRows
from tfx_bridge.evaluation.score.slicing import Slices
from tfx_bridge.metrics import Need


def one_for_each_slice(scored: tuple[ScoredRows, Slices]) -> Iterator[dict[str, Any]]:
    rows, slices = scored
    for key, members in slices.items():
        yield {tfma.SLICE_KEY_TYPES_KEY: slice_key_array([key]), EXTRACTS_KEY: rows.take(members)}


def one_for_each_row(scored: tuple[ScoredRows, Slices], for_queries: bool) -> Iterator[dict]:
    rows, slices = scored
    keys = collections.defaultdict(list)
    for key, members in slices.items():
        for index in members.tolist():
            keys[index].append(key)
    for index, row_keys in keys.items():
        row = rows.take(np.array([index]))
        extracts = {tfma.SLICE_KEY_TYPES_KEY: slice_key_array(row_keys), EXTRACTS_KEY: row}
        yield {**extracts, **_standard_extracts(row)} if for_queries else extracts


def _standard_extracts(row: ScoredRows) -> dict[str, Any]:
    """TFMA merges the rows of a query itself, so it needs them in its own form."""
    if not all(each.counted[0] for heads in row.outcomes.values() for each in heads.values()):
        raise BridgeError("Metrics with a query_key need every row's label, but one is left out.")
    readers = {
        tfma.LABELS_KEY: lambda outcomes: dense_label(outcomes, 0),
        tfma.PREDICTIONS_KEY: lambda outcomes: outcomes.scores[0],
        tfma.EXAMPLE_WEIGHTS_KEY: lambda outcomes: outcomes.weights(True),
    }
    extracts = {tfma.FEATURES_KEY: row.row_extracts[0][tfma.FEATURES_KEY]}
    for key, read in readers.items():
        by_model = {}
        for model, heads in row.outcomes.items():
            by_output = {
                name: read(each) for name, each in heads.items() if Need.SCORES in each.columns
            }
            by_model[model] = by_output.get("", by_output)
        extracts[key] = by_model.get("", by_model)
    return extracts
